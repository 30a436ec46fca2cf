"""Leases by name, which keep periodic work to one worker at a time."""

from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.foundation.models import ControllerLease
from controlplane.foundation.queries import prepared

# Beat looks once a second, and a period must not grow by a second because it looked a little early.
_JITTER = timedelta(milliseconds=250)


def acquire(name: str, duration: timedelta) -> UUID | None:
    """Returns the holder's id. If the lease is taken, asks its holder for another run instead."""
    holder, lease = uuid4(), ControllerLease.objects.filter(name=name)
    while True:  # the holder may release it between any two statements
        now = timezone.now()
        mine = {"holder": holder, "acquired_at": now, "expires_at": now + duration, "rerun": False}
        if lease.filter(Q(expires_at=None) | Q(expires_at__lte=now)).update(**mine):
            return holder
        if lease.filter(expires_at__gt=now).update(rerun=True):
            return None
        ControllerLease.objects.get_or_create(name=name)


def release(name: str, holder: UUID) -> bool:
    """Returns whether another run was asked for meanwhile."""
    lease = ControllerLease.objects.filter(name=name, holder=holder)
    if lease.filter(rerun=False).update(holder=None, expires_at=None):
        return False
    return bool(lease.update(holder=None, expires_at=None))


def is_free(name: str) -> bool:
    return not ControllerLease.objects.filter(name=name, expires_at__gt=timezone.now()).exists()


def has_elapsed(name: str, period: timedelta) -> bool:
    """Whether the lease was last acquired at least that long ago, or never."""
    now, last = timezone.now(), _acquired_at.first(name)
    return last is None or not now - period + _JITTER < last <= now  # the clock may be set back


def once_every(name: str, period: timedelta) -> bool:
    """True once a period, for a step that is too costly for every run of its controller."""
    if is_due := has_elapsed(name, period):
        ControllerLease.objects.update_or_create({"acquired_at": timezone.now()}, name=name)
    return is_due


@prepared
def _acquired_at(name: str) -> QuerySet[ControllerLease, datetime | None]:
    return ControllerLease.objects.filter(name=name).values_list("acquired_at", flat=True)
