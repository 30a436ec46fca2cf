from collections.abc import Iterable, Sequence
from uuid import UUID

from controlplane.foundation.queries import Insert, in_batches, prepared_change
from controlplane.foundation.reconciling import enqueueing
from controlplane.foundation.wakeups import Wakeup
from workloads.models import Workload

RECONCILE = Wakeup("workloads.reconcile")
ADOPT = Wakeup("workloads.adopt")
SWEEP = Wakeup("workloads.sweep", queue="slow")


def enqueue(uids: Iterable[UUID | None]) -> None:
    """Have these workloads reconciled once the transaction commits."""
    wanted = [uid for uid in set(uids) if uid]
    if sum(map(_enqueue, in_batches(wanted))):
        RECONCILE.send()


@prepared_change
def _enqueue(uids: Sequence[UUID]) -> Insert:
    return enqueueing(Workload.objects.filter(uid__in=uids))
