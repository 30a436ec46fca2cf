"""HiveD's pods, through a real kube-scheduler that has the shipped configuration."""

from pathlib import Path

import httpx
import pytest
import yaml

from controlplane.sandbox import programs
from controlplane.sandbox.processes import Process
from scheduling.hived.gangs import annotations
from tests.scheduling.hived.support import add_hived_pod, config
from tests.support.kube import node_name_of
from tests.support.servers import running
from tests.support.waiting import wait_for

SHIPPED = Path(__file__).parents[2] / "deploy" / "hived" / "kube-scheduler.yaml"


@pytest.fixture
def hived_scheduler(cellwright, tmp_path, request):
    """The virtual cluster Vision has a rack of two 8-GPU nodes, and Guests has nothing."""
    document = config(["h100-0001", "h100-0002"], leaf="H100", Vision={"RACK": 1}, Guests={})
    document["physicalCluster"]["cellTypes"]["NODE"]["childCellNumber"] = 4
    cellwright.api.apply(document)
    request.addfinalizer(lambda: cellwright.api.apply({"physicalCluster": {}}))
    settings = yaml.safe_load(SHIPPED.read_text())
    settings["extenders"][0]["urlPrefix"] = f"{cellwright.extender_url}/v1/extender"
    settings["leaderElection"]["leaderElect"] = False
    settings["clientConnection"] = {"kubeconfig": str(cellwright.kubeconfig)}
    path = tmp_path / "kube-scheduler.yaml"
    path.write_text(yaml.safe_dump(settings))
    command = [programs.find("kube-scheduler"), f"--config={path}", "--secure-port=0"]
    with running(Process("kube-scheduler", command, tmp_path / "kube-scheduler.log", env={})):
        yield


def test_gangs_bind_whole_displace_borrowers_and_share_a_quota_with_workloads(
    cellwright, hived_scheduler
):
    api, kube = cellwright.api, cellwright.kube

    def bound(*names):
        pods = [kube.get("Pod", name, "default") for name in names]
        assert all(map(node_name_of, pods)), [pod["status"] for pod in pods]
        return pods

    def events():
        return {(e["involvedObject"].get("name"), e["reason"]) for e in kube.list("Event")}

    def groups():
        reply = httpx.get(f"{cellwright.extender_url}/v1/inspect/affinitygroups/", trust_env=False)
        return {group["metadata"]["name"]: group["status"] for group in reply.json()["items"]}

    for name in ("guest-0", "guest-1"):
        add_hived_pod(kube, name, "Guests", 8, -1, group=("guests", (2, 8)))
    add_hived_pod(kube, "malformed", text="leafCellNumber: [")
    guests = wait_for(lambda: bound("guest-0", "guest-1"))
    assert set(map(node_name_of, guests)) == {"h100-0001", "h100-0002"}

    for name in ("train-0", "train-1"):
        add_hived_pod(kube, name, "Vision", 3, 10, group=("train", (2, 3)))
    owners = wait_for(lambda: bound("train-0", "train-1"))
    [node] = set(map(node_name_of, owners))
    indices = [pod["metadata"]["annotations"][annotations.ISOLATION] for pod in owners]
    assert len(set(",".join(indices).split(","))) == 6
    wait_for(lambda: list(groups()) == ["train"])
    wait_for(lambda: not any(kube.get("Pod", name, "default") for name in ("guest-0", "guest-1")))
    wait_for(lambda: {("malformed", "InvalidSchedulingSpec"), ("guest-0", "Preempted")} <= events())

    # Two GPUs are free beside the gang, but the device plugin might give out the gang's.
    workload = api.submit("beside", queue="vision", gpus=2, borrow=False)
    workload = api.wait_for_phase(workload, "RUNNING")
    assert workload["status"]["placement"][0]["node"] != node
    add_hived_pod(kube, "late", "Vision", 4)
    wait_for(lambda: api.get("queues/vision/")["status"]["pending"] == 1)
    assert api.get("queues/vision/")["status"]["usedGpus"] == 8
    api.delete(f"workloads/{workload['metadata']['uid']}/")
    assert node_name_of(wait_for(lambda: bound("late"))[0]) != node
