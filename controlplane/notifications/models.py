import uuid
from typing import Self

from django.db import models
from django.utils import timezone

from controlplane.accounts.models import Team
from controlplane.foundation.columns import JsonColumn
from controlplane.foundation.models import Named
from controlplane.foundation.reconciling import Reconciled
from controlplane.foundation.schema import Json


class Channel(Named, Reconciled):
    # Deleted with its team: without one it would be told of everybody's workloads.
    team = models.ForeignKey(Team, models.CASCADE, null=True, blank=True, related_name="+")
    events = JsonColumn[list[str]](default=list)  # empty means every event that it may receive
    enabled = models.BooleanField(default=True)
    webhook_url = models.TextField(blank=True)  # a secret too; empty in an email channel
    webhook_secret = models.TextField(blank=True)
    email_to = JsonColumn[list[str]](default=list)
    email_owner = models.BooleanField(default=False)

    # Written by the dispatcher.
    paused_until = models.DateTimeField(default=timezone.now)
    delivered_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    error = models.TextField(blank=True)


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def pending(self) -> Self:
        return self.filter(state=Delivery.State.PENDING)


class Delivery(models.Model):
    """One notice on its way to one receiver, stored in the transaction of its event."""

    class State(models.TextChoices):
        PENDING = "Pending"
        DELIVERED = "Delivered"
        FAILED = "Failed"

    uid = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    # No constraint: deleting a channel must not fail the scheduler's commit. No cascade: the admin
    # would list every row, and refuse to delete a team for their sake. A receiver deletes them.
    channel = models.ForeignKey(
        Channel, models.DO_NOTHING, db_constraint=False, related_name="deliveries"
    )
    recipient = models.CharField(max_length=254, blank=True)  # of an email
    event = models.CharField(max_length=32)
    title = models.TextField()
    message = models.TextField(blank=True)
    path = models.TextField(blank=True)  # of the page that shows its subject
    data = JsonColumn[Json](default=dict)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    state = models.CharField(max_length=16, choices=State, default=State.PENDING)
    queued_at = models.DateTimeField(default=timezone.now)  # anew when an admin sends it again
    due_at = models.DateTimeField(default=timezone.now)
    attempts = models.PositiveIntegerField(default=0)
    attempted_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["channel", "state", "due_at"])]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return self.title
