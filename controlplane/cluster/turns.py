"""Periodic work whose period is a setting. Beat looks often, and one worker takes each turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.cluster.models import Turn
from controlplane.foundation.queries import prepared

_TICK_JITTER = timedelta(milliseconds=250)


def turn_is_due(name: str, *, every: timedelta, longest: timedelta) -> bool:
    """Whether `take_turn` would give one now."""
    now, last = timezone.now(), _turn.first(name)
    if last is None or last.began_at is None:
        return True
    return _has_come(last, every, now) and (not last.running or last.began_at < now - longest)


@contextmanager
def take_turn(
    name: str, *, every: timedelta, longest: timedelta = timedelta(minutes=1)
) -> Iterator[bool]:
    """True if the last turn began long enough ago and has ended.

    A turn that has lasted `longest` is taken to have died with its worker.
    """
    now = timezone.now()
    last = Turn.objects.get_or_create(name=name)[0]
    due = _has_come(last, every, now)
    # Conditional, because another worker may have read the same row.
    free = Turn.objects.filter(Q(running=False) | Q(began_at__lt=now - longest), name=name)
    if not (due and free.filter(began_at=last.began_at).update(began_at=now, running=True)):
        yield False
        return
    try:
        yield True
    finally:
        Turn.objects.filter(name=name, began_at=now).update(running=False)


def _has_come(last: Turn, every: timedelta, now: datetime) -> bool:
    return last.began_at is None or not now - every + _TICK_JITTER < last.began_at <= now


@prepared
def _turn(name: str) -> QuerySet[Turn]:
    return Turn.objects.filter(name=name)
