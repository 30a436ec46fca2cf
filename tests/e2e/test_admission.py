"""Adopted work meets a namespace's rules and kube-scheduler's, on the sandbox's 4 × 8 h100."""

from tests.e2e.test_adoption import H100, adopted
from tests.support import wait_for
from tests.support.admission import (
    HOSTNAME,
    anti_affinity,
    in_force,
    limit_range,
    resource_quota,
    runtime_class,
)
from tests.support.adoption import add_gated_pod, add_job, told

QUEUED = {"labels": {"cellwright/queue": "default"}, "annotations": H100}
GPUS = "requests.nvidia.com/gpu"


def pods_of(kube, job):
    return kube.list("Pod", labels=f"job-name={job}")


def nodes_of_first_attempt(cellwright, name):
    workload = adopted(cellwright.api, name, "RUNNING")
    assert workload["status"]["attempts"] == 1
    return [pod["spec"]["nodeName"] for pod in cellwright.kube.pods(workload["metadata"]["uid"])]


def waits(api, name, reason):
    def message():
        (workload,) = api.items("workloads/", name=name) or [{"status": {"waiting": None}}]
        waiting = workload["status"]["waiting"] or {}
        return waiting.get("reason") == reason and waiting["message"]

    return wait_for(message, f"{name} to wait with {reason}")


def test_a_job_with_anti_affinity_to_its_own_label_runs_on_two_nodes(cellwright):
    pod = {"affinity": anti_affinity({"job-name": "apart"})}
    add_job(cellwright.kube, "apart", gpus=2, parallelism=2, pod=pod, **QUEUED)
    assert len(set(nodes_of_first_attempt(cellwright, "apart"))) == 2


def test_a_gang_on_the_hosts_network_runs_on_two_nodes(cellwright):
    terms = {"gang": "ranks", "gang-size": 2, "gpu-model": "h100"}
    sshd = {"hostNetwork": True, "container": {"ports": [{"containerPort": 2222}]}}
    for rank in range(2):
        add_gated_pod(cellwright.kube, f"rank-{rank}", gpus=4, terms=terms, **sshd)
    assert len(set(nodes_of_first_attempt(cellwright, "ranks"))) == 2


def test_the_second_gang_waits_for_the_quota_with_no_pod_and_then_runs(cellwright):
    api, kube = cellwright.api, cellwright.kube
    with in_force(kube, resource_quota({GPUS: "24"})):
        add_job(kube, "first", parallelism=2, **QUEUED)
        adopted(api, "first", "RUNNING")
        second = add_job(kube, "second", parallelism=2, **QUEUED)
        assert "allows 24, with 16 in use" in waits(api, "second", "NamespaceQuota")
        assert not pods_of(kube, "second")

        add_gated_pod(kube, "last", terms={"gpu-model": "h100"})  # it fills the quota from birth
        nodes_of_first_attempt(cellwright, "last")

        kube.delete("Job", "first")
        assert len(nodes_of_first_attempt(cellwright, "second")) == 2
        events = kube.list("Event", fields=f"involvedObject.uid={second['metadata']['uid']}")
        assert "FailedCreate" not in {event["reason"] for event in events}


def test_a_job_is_sized_with_its_limit_ranges_defaults_or_waits_for_its_refusal(cellwright):
    api, kube = cellwright.api, cellwright.kube
    with in_force(kube, limit_range({"max": {"cpu": "100", "memory": "64Gi"}})):
        resources = {"limits": {"nvidia.com/gpu": "4", "memory": "128Gi"}}
        large = add_job(kube, "large", pod={"container": {"resources": resources}}, **QUEUED)
        assert "at most 64Gi, and it has 128Gi" in waits(api, "large", "RefusedByAdmission")
        wait_for(lambda: "RefusedByAdmission" in told(kube, large))
        assert api.get("queues/default/")["status"]["usedGpus"] == 0

        add_job(kube, "plain", gpus=4, parallelism=2, **QUEUED)  # 2 × 100 CPUs, and nodes have 192
        assert len(set(nodes_of_first_attempt(cellwright, "plain"))) == 2
    adopted(api, "large", "RUNNING")


def test_a_job_with_a_runtime_class_runs_on_its_first_attempt(cellwright):
    api, kube = cellwright.api, cellwright.kube
    add_job(kube, "boxed", gpus=1, pod={"runtimeClassName": "kata"}, **QUEUED)
    assert "no RuntimeClass kata" in waits(api, "boxed", "RefusedByAdmission")
    h100 = (node for node in api.items("nodes/") if node["status"]["gpuModel"] == "h100")
    last = max(node["metadata"]["name"] for node in h100)
    with in_force(kube, runtime_class({"cpu": "100"}, nodeSelector={HOSTNAME: last})):
        assert nodes_of_first_attempt(cellwright, "boxed") == [last]
        add_job(kube, "next", gpus=1, pod={"runtimeClassName": "kata"}, **QUEUED)
        assert "needs 100 CPUs" in waits(api, "next", "InsufficientResources")


def test_a_job_of_two_nodes_with_a_read_write_once_claim_waits_with_the_reason(cellwright):
    api, kube = cellwright.api, cellwright.kube
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    kube.create(kind | {"metadata": {"name": "data"}, "spec": spec})
    pod = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    add_job(kube, "wide", parallelism=2, pod=pod, **QUEUED)
    assert "ReadWriteOnce volume claim data" in waits(api, "wide", "Unschedulable")
    assert not pods_of(kube, "wide")
