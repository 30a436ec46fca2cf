"""Every example, and each of Kaiwo's own manifests, on a sandbox that has what it names."""

from contextlib import ExitStack

import pytest

from controlplane.sandbox import hardware
from tests.support import wait_for
from tests.support.installation import manifest
from tests.support.kuberay import kuberay
from tests.workloads.render.support import EXAMPLES, documents_in

SECRETS = {
    "azure": ["connection"],
    "gcs": ["key.json"],
    "hf-token": ["hf-token"],
    "licences": ["solver"],
    "minio-secret": ["access_key_id", "secret_key"],
    "s3": ["id", "secret"],
    "wandb": ["token"],
}
# By node: its product, and its resources. They have no kubelet, so they are cordoned.
RARE_HARDWARE = {
    "v100": ("Tesla-V100-SXM2-16GB", {}),
    "mig": ("NVIDIA-A100-SXM4-40GB", {"nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "7"}),
    "hami": ("NVIDIA-A10", {"nvidia.com/gpucores": "100", "nvidia.com/gpumem": "24576"}),
}
NEED_RARE_HARDWARE = {"unit-tests", "classify", "gpu-model-request-pass"}


def core(kind, name, **body):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body}


def add_rare_node(kube, name, product, resources):
    group = hardware.NodeGroup("a100", 1, 1, resources=resources)
    node = hardware.node_object(name, group, {"nvidia.com/gpu.product": product})
    kube.create(node | {"spec": {"unschedulable": True}})


@pytest.fixture(scope="module")
def with_kuberay(_installation):
    """Installed once, because Cellwright notices a removal only some seconds later."""
    with kuberay(_installation.kube):
        yield


@pytest.fixture
def equipped(cellwright, with_kuberay):
    kube, api = cellwright.kube, cellwright.api
    cellwright.resize("h100=8,mi300x=4,cpu=2")  # so that none has to wait for another
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    kube.create(core("PersistentVolumeClaim", "datasets", spec=claim))
    with ExitStack() as cleanup:
        cleanup.callback(kube.delete, "PersistentVolumeClaim", "datasets")
        kube.apply(hardware.storage_class("rwx-nfs", default=False))
        cleanup.callback(kube.delete, "StorageClass", "rwx-nfs")
        for name, keys in SECRETS.items():
            kube.apply(core("Secret", name, stringData=dict.fromkeys(keys, "x")))
            cleanup.callback(kube.delete, "Secret", name)
        for name, (product, resources) in RARE_HARDWARE.items():
            add_rare_node(kube, name, product, resources)
            cleanup.callback(kube.delete, "Node", name)
        wait_for(lambda: [api.get(f"nodes/{name}/") for name in RARE_HARDWARE], "the new nodes")
        ray_job = documents_in(EXAMPLES / "ray-job.yaml")[0]
        wait_for(lambda: api.post("apply/", ray_job, dryRun="true"), "KubeRay to be noticed")
        yield cellwright


def is_ray(document):
    return document["spec"].get("ray") or document["spec"].get("framework") == "ray"


def apply_and_follow(installation, documents):
    api = installation.api
    workloads = [each for each in api.apply(*documents) if each["kind"] == "Workload"]
    others = ("ResourceProfile", "Service", "ConfigMap")
    assert len(workloads) == sum(each["kind"] not in others for each in documents)

    def has_started(workload):
        current = api.refresh(workload)
        status, uid = current["status"], current["metadata"]["uid"]
        why = f"{current['metadata']['name']}: {status['message']}"
        if current["metadata"]["name"] in NEED_RARE_HARDWARE:
            assert status["phase"] == "PENDING", why
        elif is_ray(current):  # no operator runs, so its object is as far as it gets
            kind = "RayService" if current["spec"]["type"] == "service" else "RayJob"
            assert installation.kube.list(kind, labels=f"cellwright/workload={uid}"), why
        else:
            assert status["phase"] in ("RUNNING", "COMPLETE"), why
        return True

    wait_for(lambda: all(map(has_started, workloads)), "every workload to start", timeout=180)
    for workload in workloads:  # while KubeRay's kinds are still there
        api.delete(f"workloads/{workload['metadata']['uid']}/", volumes="true")
    wait_for(lambda: not api.items("workloads/"), "the workloads to go", timeout=120)


def test_the_examples_run(equipped):
    paths = sorted(EXAMPLES.glob("*.yaml"))
    apply_and_follow(equipped, [document for path in paths for document in documents_in(path)])


def test_kaiwos_own_manifests_run_unchanged(shared_data, equipped):
    api = equipped.api
    api.add_queue("workload-priority-class-test-queue", limits={"cpu": 4, "memory": "4Gi"})
    api.apply(manifest("PriorityClass", "high-priority", {"value": 1000}))
    paths = sorted((shared_data / "manifests" / "kaiwo").glob("*.yaml"))
    workloads = [documents_in(path)[0] for path in paths if "queueconfig" not in path.name]
    apply_and_follow(equipped, workloads)
