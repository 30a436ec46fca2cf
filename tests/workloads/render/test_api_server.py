"""A real API server judges what is rendered, under strict field validation."""

import os
import random
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from controlplane.cluster import labels
from controlplane.foundation.errors import Invalid
from controlplane.sandbox.kube import KubeError
from tests.support import wait_for
from tests.support.kuberay import kuberay, real_definition
from tests.workloads.render.support import (
    EXAMPLES,
    IDENTITY,
    controller,
    documents_in,
    facts,
    inline,
    plan,
    plan_of,
    slots_on,
    workloads_in,
)
from tests.workloads.render.test_pods import affinity
from tests.workloads.render.test_security import BEYOND_BASELINE
from workloads.render import (
    pin_patch,
    render_attempt,
    render_download,
    render_shared,
    render_volumes,
)

EVERY_FIELD = documents_in(Path(__file__).with_name("every_field.yaml"))
TRUSTED = facts(queue=None)
BASELINE = "baseline"  # a namespace that enforces that level
ODD_VALUES = {
    str: ["", "A b", "a.b", "../a", "/", "a" * 300, "3"],
    int: [-1, 0, 3, 70_000, 2**40],
    float: [-1],
    bool: [True, False],
    list: [[]],
    dict: [{}],
}


def pods_in(value):
    """A Job's template is checked less than a pod is, and a RayJob's hardly at all."""
    if isinstance(value, dict) and "containers" in value.get("spec", ()):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from pods_in(each)


def objects_of(planned, namespace="default", slots=()):
    identity = replace(IDENTITY, namespace=namespace)
    objects = [
        *render_volumes(planned, identity),
        *render_download(planned, identity),
        *render_shared(planned, identity),
        *render_attempt(planned, identity, 1, slots),
    ]
    for template in list(pods_in(objects)):
        metadata = {**template["metadata"], "name": "pod", "namespace": namespace}
        objects.append({**template, "apiVersion": "v1", "kind": "Pod", "metadata": metadata})
    return objects


def complaints(kube, objects):
    found = []
    for each in objects:
        try:
            kube.create(each, dry_run=True)
        except KubeError as error:
            found.append(f"{each['kind']}: {error}")
    return found


def without_ray(objects):
    return [each for each in objects if not each["kind"].startswith("Ray")]


@pytest.fixture
def server(kube):
    enforced = {"pod-security.kubernetes.io/enforce": BASELINE}
    metadata = {"name": BASELINE, "labels": enforced}
    kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    wait_for(lambda: kube.get("ServiceAccount", "default", BASELINE), "its service account")
    return kube


def example_plans():
    for path in sorted(EXAMPLES.glob("*.yaml")):
        profile = None
        for document in workloads_in(path):
            if document["kind"] == "ResourceProfile":
                profile = document["spec"]
            else:
                yield plan_of(document, facts(profile=profile))


def test_the_examples_are_accepted_at_the_baseline_level(server):
    for planned in example_plans():
        for slots in ([], slots_on("a"), slots_on("a", "b")):
            assert complaints(server, without_ray(objects_of(planned, BASELINE, slots))) == []


@pytest.mark.long
def test_kaiwos_manifests_and_ray_are_accepted_with_kuberays_schemas(server, shared_data):
    paths = (shared_data / "manifests" / "kaiwo").glob("*.yaml")
    documents = [documents_in(path)[0] for path in paths if "queueconfig" not in path.name]
    plans = [*map(plan_of, documents), *example_plans(), plan_of(EVERY_FIELD[-1])]
    objects = [each for planned in plans for each in objects_of(planned, BASELINE)]
    assert len(documents) == 9 and {"RayJob", "RayService"} < {each["kind"] for each in objects}
    with kuberay(server, partial(real_definition, shared_data)):
        assert complaints(server, objects) == []


def test_the_longest_name_is_accepted(server):
    identity = replace(IDENTITY, name="n" * 63)
    storage = {"data": {"storageSize": "1", "download": {"git": [{"repository": "r"}]}}}
    job = plan(framework="mpi", entrypoint="x", replicas=2000, storage=storage)
    objects = [
        *render_attempt(job, identity, 1000),
        *render_volumes(job, identity),
        *render_download(job, identity),
        *render_shared(plan(type="service", ports=[80]), identity),
    ]
    assert complaints(server, objects) == []


def test_kubernetes_agrees_on_what_is_beyond_the_baseline(server):
    for fields, path, _ in BEYOND_BASELINE:
        pod = {"containers": [{"name": "c"}], **fields}
        planned = plan(TRUSTED, job={"spec": {"template": {"spec": pod}}})
        found = complaints(server, objects_of(planned, BASELINE)[-1:])
        assert "violates PodSecurity" in str(found), path


def test_a_gated_pod_takes_its_pin_and_lands_on_that_node(kube):
    for name in ("a", "b"):
        kube.add_node(name, labels={name: "yes"})
    kube.create(controller(plan(job=inline(affinity=affinity("a", "b")), replicas=2, gpus=2)))
    pods = wait_for(lambda: len(found := kube.pods(IDENTITY.uid)) == 2 and found, "two pods")
    for pod in pods:
        kube.patch("Pod", pod["metadata"]["name"], pin_patch(pod["spec"], "b", [labels.GATE]))
    assert [pod["spec"]["nodeName"] for pod in kube.wait_for_bound_pods(IDENTITY.uid, 2)] == [
        "b",
        "b",
    ]


def odd_cases(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            odd = ODD_VALUES.get(type(value[key]), ODD_VALUES[int])
            yield from (((*path, key), each) for each in [None, *odd])
            yield from odd_cases(value[key], (*path, key))


def changed(document, place, value):
    parent = copy = deepcopy(document)
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    return copy


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("document", EVERY_FIELD, ids=lambda each: each["metadata"]["name"])
def test_whatever_is_accepted_at_submit_kubernetes_accepts_too(kube, document):
    """One value at a time is made odd. TEST_EVERY_CASE=1 tries them all, in about a minute."""
    judged = without_ray(objects_of(plan_of(document, TRUSTED)))
    assert complaints(kube, judged) == []
    cases = list(odd_cases(document))
    if not os.environ.get("TEST_EVERY_CASE"):
        cases = random.Random(0).sample(cases, 120)
    missed = []
    for place, value in cases:
        try:
            objects = without_ray(objects_of(plan_of(changed(document, place, value), TRUSTED)))
        except Invalid:
            continue
        found = complaints(kube, [each for each in objects if each not in judged])
        # Only the cluster can know which accounts it has.
        missed += [(place, value, each) for each in found[:1] if "service account" not in each]
    assert not missed, "\n".join(map(str, missed))
