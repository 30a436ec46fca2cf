"""Against real controllers, which are what would restart a pod."""

import json
import subprocess

import pytest

from controlplane.cluster import labels
from controlplane.cluster.detaching.deployments import PAUSED
from controlplane.cluster.detaching.detach import Detacher
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.transport import Transport
from controlplane.foundation.errors import Conflict
from tests.support import wait_for
from tests.support.installation import CELLWRIGHT, user_env
from tests.support.kube import pod_spec
from tests.support.kuberay import kuberay
from workloads.drivers import custom_resources

GATED = {"schedulingGates": [{"name": labels.GATE}]}


def controller(kind, name, *, gated=True, marks=(), **spec):
    is_batch = kind in ("Job", "CronJob")
    pod = pod_spec(restartPolicy="Never" if is_batch else "Always", **(GATED if gated else {}))
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": pod}
    if kind == "CronJob":
        spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": {"spec": spec}}
    elif not is_batch:
        spec["selector"] = {"matchLabels": {"app": name}}
    metadata = {"name": name, "namespace": "default", "labels": dict(marks)}
    version = "batch/v1" if is_batch else "apps/v1"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def gates(spec):
    return [gate["name"] for gate in spec.get("schedulingGates", [])]


def pods_of(kube, app):
    return kube.list("Pod", labels=f"app={app}")


def settled(kube, kind, name):
    def check():
        obj = kube.get(kind, name, "default")
        return obj["status"].get("observedGeneration") == obj["metadata"]["generation"] and obj

    return wait_for(check)


@pytest.fixture
def detach(kube, control_plane):
    def run(**options):
        client = Kube(Transport(str(control_plane.kubeconfig)))
        items = Detacher(client, custom_resources(with_children=True), **options).run()
        # Other tests' namespaces outlast them.
        return {(each.kind, each.name): each.outcome for each in items if each.namespace}

    return run


def test_a_deployment_loses_its_gate_and_keeps_its_pod(kube, detach):
    # The gate was added later, so an older ReplicaSet has just the template that is coming.
    kube.create(controller("Deployment", "web", gated=False, strategy={"type": "Recreate"}))
    wait_for(lambda: pods_of(kube, "web"))
    kube.patch("Deployment", "web", {"spec": {"template": {"spec": GATED}}}, "default")
    [pod] = wait_for(lambda: [p for p in pods_of(kube, "web") if gates(p["spec"])])

    done = detach()

    assert done == {("Deployment", "web"): "freed", ("Pod", pod["metadata"]["name"]): "freed"}
    after = settled(kube, "Deployment", "web")
    assert not gates(after["spec"]["template"]["spec"]) and not after["spec"].get("paused")
    wait_for(lambda: kube.get("Deployment", "web", "default")["status"].get("updatedReplicas"))
    assert [each["metadata"]["uid"] for each in pods_of(kube, "web")] == [pod["metadata"]["uid"]]
    assert detach() == {}
    kube.remove_pod(pod)
    [heir] = wait_for(lambda: pods_of(kube, "web"))
    assert not gates(heir["spec"])


def test_a_second_run_resumes_only_what_the_first_paused(kube, detach):
    interrupted = controller("Deployment", "interrupted", gated=False, paused=True, replicas=0)
    interrupted["metadata"]["annotations"] = {PAUSED: "true"}
    kube.create(interrupted), kube.create(controller("Deployment", "own", paused=True, replicas=0))

    detach()

    paused = {d["metadata"]["name"]: d["spec"].get("paused") for d in kube.list("Deployment")}
    assert (paused["interrupted"], paused["own"]) == (None, True)


def test_what_cannot_be_freed_safely_is_listed(kube, detach):
    ours, queued = {labels.INSTALLATION: "one"}, {labels.QUEUE: "research"}
    kube.create(controller("Job", "gang", marks=ours, backoffLimit=0))
    kube.create(controller("Job", "retrying", marks=queued))
    kube.create(controller("Job", "waiting", marks=queued, suspend=True))
    kube.create(controller("Job", "unrelated", gated=False, suspend=True))
    kube.create(controller("CronJob", "nightly"))
    kube.create(controller("StatefulSet", "store", replicas=0))
    kube.add_pod("two-gates", schedulingGates=[{"name": "example.com/hold"}, {"name": labels.GATE}])
    for name in ("gang", "retrying"):
        wait_for(lambda name=name: kube.get("Job", name, "default")["status"].get("active"))

    planned = detach(dry_run=True)
    assert len(gates(kube.get("Pod", "two-gates", "default")["spec"])) == 2
    assert detach() == planned

    assert {key: outcome for key, outcome in planned.items() if key[0] != "Pod"} == {
        ("Job", "gang"): "remains",
        ("Job", "retrying"): "blocked",
        ("Job", "waiting"): "blocked",
        ("CronJob", "nightly"): "freed",
        ("StatefulSet", "store"): "blocked",
    }
    assert sorted(gates(pod["spec"]) for pod in kube.list("Pod")) == [[], [], ["example.com/hold"]]
    again = detach(resume=True, allow_restarts=True)
    assert again["Job", "waiting"] == again["StatefulSet", "store"] == "freed"
    assert not gates(wait_for(lambda: pods_of(kube, "waiting"))[0]["spec"])
    assert kube.get("Job", "unrelated", "default")["spec"]["suspend"]


def test_ray_is_ungated_and_the_rest_is_listed(kube, detach):
    template = {"template": {"spec": pod_spec(**GATED)}}
    cluster = {"headGroupSpec": template, "workerGroupSpecs": [template, template]}
    head = {"namespace": "default", "labels": {labels.INSTALLATION: "one"}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kube.add_pod("hived", gpus=1, resource=labels.HIVED_ENABLE)
    with kuberay(kube):
        for version, kind, spec in (
            ("ray.io/v1", "RayJob", {"rayClusterSpec": cluster}),
            ("v1", "PersistentVolumeClaim", claim),
        ):
            metadata = {"name": "train", **head}
            kube.create({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})

        assert detach() == {
            ("RayJob", "train"): "freed",
            ("PersistentVolumeClaim", "train"): "remains",
            ("Pod", "hived"): "remains",
        }
        assert labels.GATE not in str(kube.get("RayJob", "train", "default")["spec"])


def test_the_command_needs_only_a_kubeconfig_and_spares_others(kube, control_plane, detach):
    for name in ("one", "two"):
        kube.add_pod(name, labels={labels.INSTALLATION: name}, **GATED)
    with pytest.raises(Conflict, match="name one: one, two"):
        detach()

    flags = [f"--kubeconfig={control_plane.kubeconfig}", "--installation=one", "-o", "json"]
    env = user_env() | {"DJANGO_SETTINGS_MODULE": "controlplane.production"}  # which would refuse
    result = subprocess.run([*CELLWRIGHT, "detach", *flags], env=env, capture_output=True)

    assert result.returncode == 0, result.stderr
    assert [
        each["name"] for each in json.loads(result.stdout)["items"] if each["kind"] == "Pod"
    ] == ["one"]
    assert gates(kube.get("Pod", "two", "default")["spec"]) == [labels.GATE]
