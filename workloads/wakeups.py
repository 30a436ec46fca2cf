from collections.abc import Iterable, Sequence
from uuid import UUID

from controlplane.foundation.batches import in_batches
from controlplane.foundation.prepared import Insert, prepared_change
from controlplane.foundation.reconciling import nudging
from controlplane.foundation.wakeups import Wakeup
from workloads.models import Workload

RECONCILE = Wakeup("workloads.reconcile")
ADOPT = Wakeup("workloads.adopt")
SWEEP = Wakeup("workloads.sweep", queue="slow")


def nudge(uids: Iterable[UUID | None]) -> None:
    """Have these workloads reconciled once the transaction commits."""
    wanted = [uid for uid in set(uids) if uid]
    if sum(map(_nudge, in_batches(wanted))):
        RECONCILE.send()


@prepared_change
def _nudge(uids: Sequence[UUID]) -> Insert:
    return nudging(Workload.objects.filter(uid__in=uids))
