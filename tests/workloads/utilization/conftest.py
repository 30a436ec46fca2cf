import uuid
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from controlplane.cluster import heartbeats
from controlplane.cluster.metrics.scraping import metrics_settings
from controlplane.cluster.models import Pod
from scheduling.claims import submit_claim
from scheduling.kueue.reports import Report
from scheduling.scheduler.core import Scheduler
from tests.scheduling.world import World, demand
from tests.support.inventory import add_node_row, dcgm
from workloads.evictor import evict_foreign, evict_managed
from workloads.models import Workload
from workloads.utilization.cycle import run_cycle
from workloads.utilization.models import GpuWorkload, UsageWatermark


def schedule_and_evict():
    """What the scheduler and the workers do once a measuring cycle has woken them."""
    scheduler = Scheduler()
    scheduler.step()
    scheduler.lease.release()
    evict_managed()
    evict_foreign()


class Bench:
    """Rows as the watcher and the reconciler leave them, on one node with a stand-in exporter."""

    def __init__(self, exporters):
        self.exporters = exporters
        add_node_row("n1")
        World().finish_listing()

    def run(self, name, *, pods=1, gpus=1, idle=None, **columns):
        """A running workload, whose pods are <name>-0 and so on."""
        columns = {
            "type": "job",
            "phase": "RUNNING",
            "guaranteed": True,
            "queue_name": "default",
        } | columns
        workload = Workload.objects.create(
            name=name,
            namespace="default",
            spec={"idle": idle} if idle else {},
            plan={},
            gpus=gpus * max(pods, 1),
            **columns,
        )
        admitted = Report(admitted_at=timezone.now() - timedelta(days=3))
        submit_claim(
            holder=workload.uid, title=name, queue=None, demand=demand(0), delegation=admitted
        )
        for index in range(pods):
            self.add_pod(f"{name}-{index}", gpus, workload_uid=workload.uid)
        return workload

    def add_pod(self, name, gpus=1, **columns):
        then = timezone.now() - timedelta(days=3)
        columns = {"phase": "Running", "node_name": "n1", "bound_at": then} | columns
        requests = {"nvidia.com/gpu": gpus}
        return Pod.objects.create(
            uid=str(uuid.uuid4()),
            namespace="default",
            name=name,
            requests=requests,
            gpus=gpus,
            created_at=then,
            **columns,
        )

    def read(self, *gpus):
        """Have the exporter say so: a (pod, utilisation) for each GPU."""
        self.exporters.publish(
            n1=dcgm(*({"pod": pod, "DEV_GPU_UTIL": value} for pod, value in gpus))
        )

    def cycle(self, *gpus):
        if gpus:
            self.read(*gpus)
        heartbeats.beat("watcher")
        run_cycle(metrics_settings())
        schedule_and_evict()

    def skip(self, **duration):
        """As if the last cycle's readings had held for that long."""
        earlier = timedelta(**duration)
        GpuWorkload.objects.update(
            idle_since=F("idle_since") - earlier, low_since=F("low_since") - earlier
        )

    def last_cycle_was(self, **ago):
        UsageWatermark.objects.update(until=timezone.now() - timedelta(**ago))

    def tracked(self, workload):
        return GpuWorkload.objects.get(uid=str(workload.uid))


@pytest.fixture
def bench(db, exporters):
    return Bench(exporters)
