import uuid

from django.db import models

from controlplane.foundation.columns import JsonColumn
from controlplane.foundation.schema import Json
from scheduling.models import Claim


class HivedConfig(models.Model):
    """One row: the HiveD configuration in force."""

    spec = JsonColumn[Json]()  # HiveD's file, as validated
    token = models.UUIDField(default=uuid.uuid4)  # changes with the spec
    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return "cluster"


class AffinityGroup(models.Model):
    """A gang of HiveD pods, and the holder of its claim. It lives as long as one of them does."""

    # No constraint or cascade, which would slow the release of every other claim.
    claim = models.OneToOneField(
        Claim, models.DO_NOTHING, db_constraint=False, primary_key=True, related_name="+"
    )
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=317)
    virtual_cluster = models.CharField(max_length=253)
    terms = JsonColumn[Json]()  # what its pods must agree on
    chain = models.CharField(max_length=253, blank=True)  # where it was last placed
    # Set while it runs outside the quota that it asked for.
    lazy_preemptor = models.CharField(max_length=400, blank=True)
    lazily_preempted_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["namespace", "name"], name="one_group")]

    def __str__(self) -> str:
        return self.name


class Member(models.Model):
    """A pod of an affinity group."""

    uid = models.CharField(max_length=64, primary_key=True)
    group = models.ForeignKey(AffinityGroup, models.CASCADE, related_name="members")
    name = models.CharField(max_length=253)
    gpus = models.PositiveIntegerField()
    slot = models.PositiveIntegerField(null=True)  # among the pods of its size; null while it waits
    repeats = models.PositiveIntegerField(default=0)  # filter calls since it was given its slot
    bound = models.BooleanField(default=False)
    forced = models.BooleanField(default=False)  # bound before kube-scheduler asked for that
    asleep = models.BooleanField(default=False)  # told to wait, and not woken since

    class Meta:
        constraints = [models.UniqueConstraint(fields=["group", "gpus", "slot"], name="one_slot")]

    def __str__(self) -> str:
        return self.name
