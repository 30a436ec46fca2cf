"""Runs and Jobs are reconciled one by one, and each counts how often and for how long."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import Generic, TypeVar

from django.utils import timezone

from certification.controllers import POLL
from certification.models import Certification, Job
from controlplane.cluster.kube.errors import ClusterError
from controlplane.foundation.reconciling import Batch

logger = logging.getLogger(__name__)

# Written by others while a worker has the lease.
_NOT_OURS = {"id", "due_at", "lease_holder", "lease_expires_at", "cancelled_by"}

R = TypeVar("R", Certification, Job)


class Lease(Generic[R]):
    """The right to write one row of a batch."""

    def __init__(self, batch: Batch[R], row: R) -> None:
        self._batch: Batch[R] = batch
        self._row: R = row
        self._counted_to = time.monotonic()
        self.renewing = batch.renewing

    def save(self) -> None:
        """Raises LeaseLost, which rolls back the transaction around it."""
        row, now = self._row, time.monotonic()
        row.reconcile_seconds += now - self._counted_to
        self._counted_to = now
        names = {each.name for each in row._meta.concrete_fields if not each.is_relation}
        self._batch.update(row, **{name: getattr(row, name) for name in names - _NOT_OURS})


def reconcile_each(batch: Batch[R], reconcile: Callable[[R, Lease[R]], datetime | None]) -> None:
    """`reconcile` returns when the row is due again."""
    for row in batch.renewing(batch.rows().order_by("pk")):
        row.reconciles += 1
        with batch.isolate(row):
            try:
                due_at = reconcile(row, Lease(batch, row))
            except ClusterError as error:
                logger.warning("%s waits for the cluster: %s", row, error)
                due_at = timezone.now() + POLL
            if due_at:
                batch.due_at[row.pk] = due_at
