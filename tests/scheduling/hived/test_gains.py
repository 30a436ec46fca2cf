"""What HiveD's pods gain here: the dashboard, usage, idle reclaim and drains."""

from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.accounts.models import User
from controlplane.cluster import heartbeats
from controlplane.cluster.inventory import health
from controlplane.cluster.metrics.scraping import metrics_settings
from controlplane.cluster.models import Node
from scheduling.models import Claim, IdleCandidate, Preemption
from tests.scheduling.hived.support import NODE, config
from tests.support.inventory import dcgm
from workloads.utilization.cycle import run_cycle
from workloads.utilization.idle.policy import ANNOTATION_PREFIX
from workloads.utilization.models import GpuWorkload, TotalsSample


def test_the_pages_and_the_cells_show_groups_on_gpus_that_no_plugin_offers(hived, api, client):
    hived.configure(config(A={NODE: 1}))
    hived.remove_node("n1")
    hived.start("A", 2, -1, name="guest")
    hived.start("A", 1, -1, name="other")
    hived.filter(hived.pod("A", 2, name="owner"))
    [cell] = api.items("cells/")
    held = [(d["state"], d["planned"]) for d in cell["status"]["devices"]]
    assert held == [("Used", False), ("Used", False), ("Reserving", False), ("Reserved", True)]
    client.force_login(User.objects.get(username="root"))
    chosen = f"/map/?workload={Claim.objects.get(title='team/guest').holder}"
    for path in ("/", "/nodes/", "/queues/", "/queues/a/", "/admin/scheduling/queue/"):
        assert client.get(path).status_code == 200, path
    for path in ("/map/", chosen, "/nodes/n0/", "/preemptions/"):
        assert b"team/guest" in client.get(path).content, path


@pytest.mark.parametrize("policy", ["OnPressure", "Always"])
def test_a_pod_is_measured_by_its_indices_and_stopped_if_it_is_idle(kube, hived, exporters, policy):
    hived.configure(config(["n1"], A={NODE: 1}))
    opted_in = {f"{ANNOTATION_PREFIX}policy": policy, f"{ANNOTATION_PREFIX}grace-period": "0s"}
    row = {"annotations": opted_in, "phase": "Running", "bound_at": timezone.now()}
    busy, idle = (hived.start("A", 2, namespace="default", row=row) for _ in range(2))
    exporters.publish(n1=dcgm(*({"DEV_GPU_UTIL": value} for value in (90, 80, 0, 0))))
    heartbeats.beat("watcher")
    for _ in range(2):
        run_cycle(metrics_settings())
    readings = dict(GpuWorkload.objects.values_list("uid", "utilization"))
    assert readings == {busy.uid: 85, idle.uid: 0}
    sample = TotalsSample.objects.filter(queue="a").latest("at")
    assert (sample.allocated, sample.busy, sample.idle) == (4, 2, 2)

    IdleCandidate.objects.update(expires_at=hived.now + timedelta(hours=1))  # its clock runs fast
    waiter = hived.pod("A", 2)
    hived.filter(waiter)
    eviction = Preemption.objects.under_way().get()
    assert (eviction.reason, eviction.victim) == ("Idle", idle.uid)
    assert eviction.foreign_pods == ([idle.uid] if policy == "Always" else [])
    hived.end(idle)
    assert hived.place(waiter) == ("n1", [2, 3])
    assert not Preemption.objects.under_way().exists()


def test_a_drain_preempts_the_whole_group(hived):
    hived.configure(config(A={NODE: 2}))
    pod = hived.start("A", 4, group=("gang", (2, 4)))
    health.quarantine(Node.objects.get(name=pod.node_name), actor=None, drain_at=timezone.now())
    hived.run()
    assert hived.group("gang")["state"] == "BeingPreempted"
    assert Preemption.objects.get().reason == "Drain"
