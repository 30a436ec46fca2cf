"""Warns idle owners. A grace period begins only once the warning has been delivered."""

import random
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from controlplane.cluster import labels
from controlplane.cluster.installation import installation_id
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import ClusterError, Unreachable
from controlplane.cluster.kube.events import event_about
from controlplane.cluster.models import Event
from workloads.signals import idle_warned
from workloads.utilization.models import GpuWorkload

MOST_WARNINGS = 50  # to foreign owners in one cycle, as each is a request; the rest wait
_WARN_AGAIN_AFTER = timedelta(minutes=5)


def warn(kube: Kube, rows: Iterable[GpuWorkload], now: datetime) -> list[GpuWorkload]:
    """Warn the owners that need it, and set their `warned_at`. Returns those that were warned.

    A foreign owner gets a Kubernetes Event. Our own workloads are told by `record_warnings`.
    """
    due = [row for row in rows if _needs_warning(row, now)]
    for row in due:
        row.warned_at = None
    foreign = [row for row in due if not row.workload_uid]
    warned = [row for row in due if row.workload_uid] + _send_events(kube, foreign)
    for row in warned:
        row.warned_at = now
    return warned


def record_warnings(rows: Sequence[GpuWorkload]) -> None:
    """Call in the transaction that stores their `warned_at`."""
    Event.objects.bulk_create(
        Event(subject=row.uid, type=Event.Type.WARNING, reason="GpusIdle", message=row.message)
        for row in rows
    )
    if rows:
        idle_warned.send(sender=GpuWorkload, rows=rows)


def _needs_warning(row: GpuWorkload, now: datetime) -> bool:
    """An owner that pauses between steps is not warned at every pause."""
    if not (row.deadline and row.idle_since):
        return False
    last = row.warned_at
    return last is None or (last < row.idle_since and now - last > _WARN_AGAIN_AFTER)


def _send_events(kube: Kube, rows: Sequence[GpuWorkload]) -> list[GpuWorkload]:
    """Returns the rows that now count as warned."""
    warned = []
    # At random, or owners that can never be warned would keep the others waiting.
    for row in random.sample(rows, min(len(rows), MOST_WARNINGS)):
        metadata = {
            "generateName": "cellwright-idle-",
            "labels": {labels.INSTALLATION: installation_id()},
        }
        root = {**row.root, "namespace": row.namespace}
        try:
            kube.create(event_about(root, metadata, "GpusIdle", row.message))
        except Unreachable:
            break
        except ClusterError as error:
            if not row.policy["reportOnly"]:  # a report stops nothing, so it need not wait
                row.message = f"It is idle, but stays until its owner can be warned: {error}"
                continue
        warned.append(row)
    return warned
