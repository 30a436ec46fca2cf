"""A scheduler and a reconciler that a test turns by hand."""

from scheduling.models import Claim
from scheduling.scheduler.core import Scheduler
from tests.support import wait_for
from tests.workloads.test_workload_api import document
from workloads.lifecycle.workload import decide
from workloads.models import Workload
from workloads.reconciler.passes import reconcile_due
from workloads.reconciler.rows import Snapshot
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
            reconcile_due(10)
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

    def decide_and_hold(self):
        """As a worker would, up to its commit."""
        Workload.objects.mark_due()
        holder = Workload.objects.hold_due(10)
        snapshot = Snapshot(list(Workload.objects.filter(held_by=holder)))
        return [(c, decide(snapshot.observed(c), c.status())) for c in snapshot.cases], holder
