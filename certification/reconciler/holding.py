"""Reconciles due rows one by one, and lets a worker write only those that it still holds."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db.models import Model
from django.utils import timezone

from certification.models import Certification, Job
from controlplane.cluster.kube.errors import ClusterError
from controlplane.foundation.reconciling import HOLD

logger = logging.getLogger(__name__)

POLL = timedelta(seconds=15)
_BATCH = 20
_TURN_SECONDS = 5  # then other tasks get the worker
# Written by others while a worker holds the row.
_NOT_OURS = {"id", "due_at", "held_by", "held_until", "cancelled_by"}

R = TypeVar("R", Certification, Job)
T = TypeVar("T")


class HoldLost(Exception):
    """Another worker took the row over while this one stalled."""


class Hold(Generic[R]):
    def __init__(self, model: type[R], holder: UUID) -> None:
        self._rows: Any = model.objects
        self._holder = holder
        self._renewed_at = self.began_at = time.monotonic()

    def save(self, row: R) -> None:
        """Raises HoldLost, which rolls back the transaction around it."""
        now = time.monotonic()
        row.reconcile_seconds += now - self.began_at
        self.began_at = now
        if not self._rows.filter(pk=row.pk, held_by=self._holder).update(**_changeable(row)):
            raise HoldLost

    def renew(self) -> None:
        if time.monotonic() - self._renewed_at > HOLD.total_seconds() / 5:
            self._rows.renew(self._holder)
            self._renewed_at = time.monotonic()

    def during(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.renew()
            yield item


def _changeable(row: Model) -> dict[str, Any]:
    fields = (field for field in row._meta.concrete_fields if not field.is_relation)
    return {f.name: getattr(row, f.name) for f in fields if f.name not in _NOT_OURS}


def reconcile_due(model: type[R], reconcile: Callable[[R, Hold[R]], datetime | None]) -> bool:
    """`reconcile` returns when the row is due again. True if everything due was handled."""
    deadline = time.monotonic() + _TURN_SECONDS
    while holder := model.objects.hold_due(_BATCH):
        hold, again_at = Hold(model, holder), {}
        for row in hold.during(model.objects.filter(held_by=holder)):
            row.reconciles += 1
            hold.began_at = time.monotonic()
            again_at[row.pk] = _attempt(reconcile, row, hold)
        model.objects.let_go(holder, {key: at for key, at in again_at.items() if at})
        if time.monotonic() > deadline:
            return False
    return True


def _attempt(
    reconcile: Callable[[R, Hold[R]], datetime | None], row: R, hold: Hold[R]
) -> datetime | None:
    try:
        return reconcile(row, hold)
    except HoldLost:
        return None
    except ClusterError as error:
        logger.warning("%s waits for the cluster: %s", row, error)
    except Exception:  # one row must not hold up the others
        logger.exception("Could not reconcile %s", row)
    return timezone.now() + POLL
