"""A scheduler and a reconciler that a test turns by hand."""

from controlplane.foundation.reconciling import Batch
from scheduling.models import Claim
from scheduling.scheduler.core import Scheduler
from tests.support import wait_for
from tests.workloads.test_workload_api import document
from workloads.controllers import RECONCILE
from workloads.lifecycle.workload import decide
from workloads.models import Workload
from workloads.reconciler.snapshot import Snapshot
from workloads.services import submit_workload


class Plant:
    def __init__(self):
        self.scheduler = Scheduler()

    def submit(self, *arguments, **spec):
        return submit_workload(document(*arguments, **spec), actor=None).workload

    def until(self, check):
        def turned():
            self.scheduler.step()
            Workload.objects.mark_due()
            RECONCILE.run()
            return check()

        return wait_for(turned)

    def until_phase(self, workload, phase):
        self.until(lambda: Workload.objects.filter(pk=workload.pk, phase=phase).exists())
        workload.refresh_from_db()

    def place(self):
        def placed():
            self.scheduler.step()
            return Claim.objects.filter(state=Claim.State.PLACED).exists()

        wait_for(placed)

    def lease_and_decide(self):
        """As a worker would, up to its commit."""
        Workload.objects.mark_due()
        holder = Batch.lease(Workload, 10).holder
        snapshot = Snapshot(list(Workload.objects.filter(lease_holder=holder)))
        return [(r, decide(snapshot.observed(r), r.status())) for r in snapshot.rows], holder
