"""Rows that workers reconcile: marked due by anyone, and held by one worker at a time."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

from django.db import connection, models, transaction
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from controlplane.foundation import queries
from controlplane.foundation.models import ReconcileRequest
from controlplane.foundation.queries import (
    Delete,
    Insert,
    Update,
    insert,
    prepared,
    prepared_change,
)

HOLD = timedelta(seconds=20)

M = TypeVar("M", bound="Reconciled")


class ReconciledQuerySet(models.QuerySet[M]):
    def mark_due(self) -> int:
        """Have these rows reconciled now."""
        return enqueue_rows(self.model, list(self.values_list("pk", flat=True)))

    def due(self) -> Self:
        """Rows that were nudged, whose time has come, or whose worker died holding them."""
        return self.filter(_is_due(self.model, timezone.now()))

    def any_due(self) -> bool:
        return bool(_any_due(timezone.now(), model=self.model))

    def hold_due(self, limit: int, *, expected: bool = False) -> uuid.UUID | None:
        """Hold up to `limit` of the table's due rows, and return the value of their `held_by`.

        Unless some are `expected` it looks first, since on SQLite holding takes the write lock.
        """
        model, now = self.model, timezone.now()
        if not (expected or self.any_due()):
            return None
        holder = uuid.uuid4()
        with _bookkeeping():
            keys = _lock_due(now, model=model, limit=limit)
            # Before the rows are read, so that a later change leaves its nudge for the next pass.
            _drop_requests(keys, model=model)
            _hold(keys, holder, timezone.now() + HOLD, model=model)
        return holder if keys else None

    def renew(self, holder: uuid.UUID) -> int:
        return self.filter(held_by=holder).update(held_until=timezone.now() + HOLD)

    def let_go(self, holder: uuid.UUID, again_at: Mapping[int, datetime]) -> None:
        """Release the held rows. `again_at` gives, by primary key, those that have a timer."""
        keys_by_time = defaultdict(list)
        for key, moment in again_at.items():
            keys_by_time[moment].append(key)
        with _bookkeeping():
            for moment, keys in keys_by_time.items():
                _release_until(keys, holder, moment, model=self.model)
            _release(holder, model=self.model)

    def forget_orphaned_requests(self) -> None:
        """Drop the nudges of rows that have been deleted."""
        _requests(self.model).exclude(key__in=self.model._base_manager.values("pk")).delete()


class Reconciled(models.Model):
    """Needs an integer primary key."""

    due_at = models.DateTimeField(null=True, db_index=True, editable=False)
    held_by = models.UUIDField(null=True, db_index=True, editable=False)
    held_until = models.DateTimeField(null=True, db_index=True, editable=False)

    class Meta:
        abstract = True


def enqueue_rows(model: type[Reconciled], keys: Collection[int]) -> int:
    insert(ReconcileRequest(model=model._meta.label, key=key) for key in keys)
    return len(keys)


def enqueueing(rows: QuerySet[M]) -> Insert:
    """The same, as one statement for `prepared_change`."""
    return Insert(
        ReconcileRequest, ("model", "key"), rows.values_list(Value(rows.model._meta.label), "pk")
    )


@contextmanager
def _bookkeeping() -> Iterator[None]:
    """A transaction that does not wait for the disk.

    If a crash undoes it, the rows are due or held as before, just as if their worker had died.
    """
    is_own = not connection.in_atomic_block
    with transaction.atomic():
        if is_own and connection.vendor == "postgresql":
            queries.change("SET LOCAL synchronous_commit = off", ())
        yield


def _requests(model: type[Reconciled]) -> QuerySet[ReconcileRequest]:
    return ReconcileRequest.objects.filter(model=model._meta.label)


def _is_due(model: type[Reconciled], now: datetime) -> Q:
    rows = model._base_manager.order_by()
    # A union, because with OR a database reads the whole table and none of its indexes.
    timed = rows.filter(due_at__lte=now).values("pk")
    abandoned = rows.filter(held_until__lt=now).values("pk")
    keys = _requests(model).values("key").union(timed, abandoned, all=True)
    return (Q(held_until=None) | Q(held_until__lt=now)) & Q(pk__in=keys)


@prepared
def _any_due(now: datetime, *, model: type[Reconciled]) -> QuerySet[Any, int]:
    due = model._base_manager.filter(_is_due(model, now))
    return due.order_by().values_list("pk", flat=True)[:1]


@prepared
def _lock_due(now: datetime, *, model: type[Reconciled], limit: int) -> QuerySet[Any, int]:
    free = model._base_manager.filter(_is_due(model, now)).select_for_update(skip_locked=True)
    return free.order_by("pk").values_list("pk", flat=True)[:limit]


@prepared_change
def _drop_requests(keys: list[int], *, model: type[Reconciled]) -> Delete:
    return Delete(_requests(model).filter(key__in=keys))


@prepared_change
def _hold(
    keys: list[int], holder: uuid.UUID, until: datetime, *, model: type[Reconciled]
) -> Update:
    rows = model._base_manager.filter(pk__in=keys)
    return Update(rows, {"held_by": holder, "held_until": until, "due_at": None})


@prepared_change
def _release_until(
    keys: list[int], holder: uuid.UUID, moment: datetime, *, model: type[Reconciled]
) -> Update:
    rows = model._base_manager.filter(pk__in=keys, held_by=holder)
    soonest = Least(Coalesce("due_at", moment), moment)
    return Update(rows, {"due_at": soonest, "held_by": None, "held_until": None})


@prepared_change
def _release(holder: uuid.UUID, *, model: type[Reconciled]) -> Update:
    return Update(model._base_manager.filter(held_by=holder), {"held_by": None, "held_until": None})
