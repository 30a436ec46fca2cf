"""Cellwright's own workloads, under what a namespace and kube-scheduler demand."""

import pytest

from tests.support import holds_for, wait_for
from tests.support.kube import node_name_of

RUNTIME_CLASS = "node.k8s.io/v1/RuntimeClass"


@pytest.fixture
def make(cellwright):
    """Makes objects in the namespace `default`, and deletes them after the test."""
    made = []

    def create(kind, name, **body):
        version, _, short = kind.rpartition("/")
        made.append((kind, name))
        return cellwright.kube.create(
            {"apiVersion": version or "v1", "kind": short, "metadata": {"name": name}, **body}
        )

    yield create
    for kind, name in made:
        cellwright.kube.delete(kind, name)


def inline(container=(), **pod):
    containers = [{"name": "main", **dict(container)}]
    return {"spec": {"template": {"spec": {"containers": containers, **pod}}}}


def pods_of(cellwright, workload):
    return cellwright.kube.pods(workload["metadata"]["uid"])


def runs_at_once(cellwright, workload):
    """Its pods."""
    assert cellwright.api.wait_for_phase(workload, "RUNNING")["status"]["attempts"] == 1
    return pods_of(cellwright, workload)


def waits_for(api, workload, words):
    def explained():
        waiting = api.refresh(workload)["status"]["waiting"]
        assert words in f"{waiting['reason']} {waiting['message']}", waiting
        return True

    wait_for(explained)


def when_known(api, **spec):
    """Wait until the watcher has seen the rule for which this spec is refused."""
    document = {"apiVersion": "cellwright/v1", "kind": "Workload", "metadata": {"name": "trial"}}
    document["spec"] = {"image": "busybox", **spec}
    wait_for(lambda: api.http.post("apply/?dryRun=true", json=document).status_code == 400)


def test_pods_that_must_be_apart_are(cellwright):
    term = {"topologyKey": "kubernetes.io/hostname"}
    term["labelSelector"] = {"matchLabels": {"job-name": "apart"}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    job = cellwright.api.submit(
        "apart", replicas=2, gpusPerReplica=2, job=inline(affinity=affinity)
    )
    assert len(set(map(node_name_of, runs_at_once(cellwright, job)))) == 2


def test_mpi_on_the_hosts_network_takes_two_nodes(cellwright):
    cellwright.api.add_queue("default", open=True, allow={"hostNamespaces": True})
    spec = {"framework": "mpi", "replicas": 2, "gpusPerReplica": 4, "job": inline(hostNetwork=True)}
    job = cellwright.api.submit("mpi", **spec)
    assert len(set(map(node_name_of, runs_at_once(cellwright, job)))) == 2


def test_a_gang_beyond_the_resource_quota_waits_with_no_pod_and_then_runs(cellwright, make):
    api = cellwright.api
    make("ResourceQuota", "gpus", spec={"hard": {"requests.nvidia.com/gpu": "24"}})
    wait_for(lambda: cellwright.kube.get("ResourceQuota", "gpus")["status"].get("used"))
    first = api.submit("first", gpus=16, gpuModels=["h100"])
    runs_at_once(cellwright, first)
    second = api.submit("second", gpus=16, gpuModels=["h100"])
    waits_for(api, second, "NamespaceQuota")
    holds_for(lambda: not pods_of(cellwright, second), 2)
    api.post(f"workloads/{first['metadata']['uid']}/cancel/")
    assert len(runs_at_once(cellwright, second)) == 2


LIMITS = {"limits": [{"type": "Container", "max": {"cpu": "16", "memory": "64Gi"}}]}


def test_defaults_fit_a_limit_range(cellwright, make):
    make("LimitRange", "range", spec=LIMITS)
    when_known(cellwright.api, resources={"limits": {"cpu": 17}})
    (pod,) = runs_at_once(cellwright, cellwright.api.submit("train", gpus=4))
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "64Gi"


def test_they_fit_one_that_is_made_while_the_job_waits(cellwright, make):
    api = cellwright.api
    api.add_queue("default", open=True, hold=True)
    job = api.submit("train", gpus=4)
    make("LimitRange", "range", spec=LIMITS)
    api.add_queue("default", open=True)
    api.wait_for_phase(job, "RUNNING")


def test_a_runtime_class_is_followed_in_the_first_attempt(cellwright, make):
    make(
        RUNTIME_CLASS,
        "kata",
        handler="kata",
        overhead={"podFixed": {"cpu": "30", "memory": "1Gi"}},
        scheduling={"nodeSelector": {"kubernetes.io/hostname": "h100-0003"}},
    )
    elsewhere = {"kubernetes.io/hostname": "h100-0001"}
    when_known(cellwright.api, job=inline(runtimeClassName="kata", nodeSelector=elsewhere))
    spec = {"gpus": 8, "job": inline(runtimeClassName="kata")}
    job = wait_for(lambda: cellwright.api.submit("train", **spec))
    assert [node_name_of(pod) for pod in runs_at_once(cellwright, job)] == ["h100-0003"]


@pytest.fixture
def disk(make):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    make("PersistentVolumeClaim", "disk", spec=spec)
    return [{"claimName": "disk", "mountPath": "/disk"}]


def test_two_nodes_are_not_given_one_read_write_once_claim(cellwright, disk):
    job = cellwright.api.submit("train", gpus=16, mounts=disk)
    waits_for(cellwright.api, job, "ReadWriteOnce")
    assert cellwright.api.refresh(job)["status"]["attempts"] == 0


def test_a_second_user_of_such_a_claim_waits_for_room_on_its_node(cellwright, disk):
    first = cellwright.api.submit("first", gpus=8, mounts=disk)
    runs_at_once(cellwright, first)
    waits_for(cellwright.api, cellwright.api.submit("second", gpus=8, mounts=disk), "disk")


def test_default_cpus_shrink_to_what_other_pods_have_left(cellwright):
    api, kube = cellwright.api, cellwright.kube
    cellwright.resize("h100=1")
    cpus = int(kube.get("Node", "h100-0001")["status"]["allocatable"]["cpu"])
    most = {"resources": {"requests": {"cpu": f"{cpus * 1000 - 1500}m"}}}
    kube.add_pod("web", nodeName="h100-0001", container=most)
    wait_for(lambda: kube.get("Pod", "web")["status"]["phase"] == "Running")
    for name in ("first", "second"):
        runs_at_once(cellwright, api.submit(name, gpus=4))
