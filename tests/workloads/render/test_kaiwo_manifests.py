"""Manifests in Kaiwo's format, from reading to the objects that the API server accepts."""

from pathlib import Path

import pytest

from tests.support.installation import manifest
from tests.support.kuberay import kuberay, loose_definition
from tests.support.schemas import ANYTHING, FLAG, NUMBER, STRINGS, TEXT, fields, listed, with_fields
from tests.workloads.render.support import documents_in, plan_of
from tests.workloads.render.test_api_server import (
    EVERY_FIELD,
    complaints,
    example_plans,
    objects_of,
)
from workloads.models import Workload

MANIFESTS = {
    document["metadata"]["name"]: document
    for document in documents_in(Path(__file__).with_name("kaiwo_manifests.yaml"))
}
SIZES = {  # the controller, its replicas, and the GPUs of them all
    "no-gpus": ("Job", 1, 0),
    "inline-with-models": ("Job", 1, 2),
    "from-a-bucket": ("Job", 1, 0),
    "ray-by-total": ("RayJob", 2, 10),
    "ray-by-replica": ("RayJob", 3, 6),
    "ray-serve": ("RayService", 1, 0),
    "for-an-hour": ("Deployment", 1, 1),
    "inline-deployment": ("Deployment", 1, 0),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_each_is_sized_as_kaiwo_sizes_it(name):
    planned = plan_of(MANIFESTS[name])
    assert (planned.controller, planned.replicas, planned.gpus) == SIZES[name]


def test_each_is_stored_as_a_workload_with_its_queue_priority_and_annotations(api):
    assert api.post("apply/", manifest("Queue", "serving", {"quota": []})).status_code == 201
    assert (
        api.post("apply/", manifest("PriorityClass", "urgent", {"value": 900})).status_code == 201
    )
    for document in MANIFESTS.values():
        reply = api.post("apply/", document)
        assert reply.status_code == 201, reply.json()
    stored = {workload.name: workload for workload in Workload.objects.all()}
    assert stored.keys() == MANIFESTS.keys()
    serve = stored["ray-serve"]
    assert (serve.queue_name, serve.plan["demand"]["priority"]) == ("serving", 900)
    assert stored["no-gpus"].queue_name == "default"
    assert stored["inline-with-models"].annotations == {
        "kaiwo.silogen.ai/gpu-preemption.enabled": "true"
    }


def strict_definition(kind):
    """Our own outline of KubeRay's schema. Its templates are checked apart, as pods."""
    group = {"template": ANYTHING, "rayStartParams": STRINGS}
    counts = dict.fromkeys(["replicas", "minReplicas", "maxReplicas"], NUMBER)
    workers = fields("groupName", "template", *counts, groupName=TEXT, **counts, **group)
    cluster = fields(
        "headGroupSpec",
        rayVersion=TEXT,
        enableInTreeAutoscaling=FLAG,
        headGroupSpec=fields("template", **group),
        workerGroupSpecs=listed(workers),
    )
    job = fields(
        rayClusterSpec=cluster,
        entrypoint=TEXT,
        entrypointNumCpus={"type": "number"},
        jobId=TEXT,
        metadata=STRINGS,
        runtimeEnvYAML=TEXT,
        submissionMode=TEXT,
        submitterPodTemplate=ANYTHING,
        shutdownAfterJobFinishes=FLAG,
        backoffLimit=NUMBER,
        activeDeadlineSeconds=NUMBER,
    )
    service = fields(
        "rayClusterConfig",
        rayClusterConfig=cluster,
        serveConfigV2=TEXT,
        upgradeStrategy=fields(type=TEXT),
    )
    return with_fields(loose_definition(kind), spec=job if kind == "RayJob" else service)


def test_they_and_every_ray_object_are_accepted_under_strict_schemas(kube):
    plans = [*map(plan_of, MANIFESTS.values()), plan_of(EVERY_FIELD[-1])]
    plans += [planned for planned in example_plans() if planned.controller.startswith("Ray")]
    objects = [each for planned in plans for each in objects_of(planned)]
    ray_job = next(each for each in objects if each["kind"] == "RayJob")
    with kuberay(kube, strict_definition):
        assert complaints(kube, objects) == []
        assert "unknown field" in str(complaints(kube, [ray_job | {"spec": {"misspelt": 1}}]))
