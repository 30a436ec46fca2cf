from celery import shared_task
from django.db.models import F, Q

from controlplane.cluster.heartbeats import beat
from controlplane.foundation.wakeups import redis_client
from workloads.adoption.intake import take_in
from workloads.models import Workload
from workloads.phases import Phase
from workloads.reconciler.passes import reconcile_due
from workloads.unknown import report_unknown_objects
from workloads.volumes import sweep_volumes
from workloads.wakeups import ADOPT, RECONCILE, SWEEP

_TURN_SECONDS = 5  # then other tasks get the worker
RESYNC_SHARES = 60
WAITING_SHARES = 6 * RESYNC_SHARES  # a line can be long, and little can go amiss in it


@shared_task(name=RECONCILE.task)
def reconcile() -> None:
    RECONCILE.acknowledge()
    if not reconcile_due(_TURN_SECONDS):
        RECONCILE.send()
    beat("workers")


@shared_task(name=ADOPT.task)
def adopt() -> None:
    ADOPT.acknowledge()
    take_in()


@shared_task(name=SWEEP.task)
def sweep() -> None:
    SWEEP.acknowledge()
    Workload.objects.forget_orphaned_requests()
    sweep_volumes()
    report_unknown_objects()


@shared_task(name="workloads.resync")
def resync() -> None:
    """A safety net: every change nudges its workload, so this should find nothing to do.

    Each tick takes a share, because new work would wait behind all of them at once.
    """
    tick = redis_client().incr("cellwright:resync")  # by the clock, a late tick would skip a share
    shared_out = Workload.objects.unfinished().alias(
        share=F("pk") % RESYNC_SHARES, rare_share=F("pk") % WAITING_SHARES
    )
    has_its_turn = ~Q(phase=Phase.PENDING) | Q(rare_share=tick % WAITING_SHARES)
    shared_out.filter(has_its_turn, share=tick % RESYNC_SHARES).mark_due()
