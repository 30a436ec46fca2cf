"""What we expect of admission, against what the real API server does."""

from fractions import Fraction

import pytest

from controlplane.cluster.kube.client import connect
from controlplane.cluster.kube.errors import Rejected
from controlplane.cluster.models import Pod
from controlplane.cluster.pod_rules.admission import (
    AdmissionRules,
    Bounds,
    LimitRange,
    ResourceQuota,
)
from controlplane.cluster.pod_rules.admission_cache import admission_rules
from controlplane.cluster.pod_rules.pod_specs import footprint, pod_requests, read_spec
from controlplane.cluster.pod_rules.quota_usage import quota_usage
from controlplane.cluster.signals import admission_changed, namespaces_changed
from tests.controlplane.cluster.test_watcher import listening
from tests.support import wait_for
from tests.support.admission import (
    anti_affinity,
    in_force,
    limit_range,
    resource_quota,
    runtime_class,
)
from tests.support.kube import pod_spec


def sized(requests=(), limits=(), **spec):
    resources = {"requests": dict(requests), "limits": dict(limits)}
    return pod_spec(container={"resources": resources}, **spec)


def helper(name, **fields):
    return {"name": name, "image": "busybox", **fields}


KATA = {"runtimeClassName": "kata"}
SANDBOXED = runtime_class(
    {"cpu": "250m"}, nodeSelector={"vm": "yes"}, tolerations=[{"key": "vm", "operator": "Exists"}]
)
SIDECAR = {"initContainers": [helper("setup"), helper("proxy", restartPolicy="Always")]}
ONE_CPU = {"cpu": "1"}
# Each has its rules and its pods. A pod has words of its refusal, or None if it is admitted.
SITUATIONS = {
    "a maximum": (
        [limit_range({"max": {"cpu": "16", "memory": "64Gi"}})],
        [
            (pod_spec(**SIDECAR), None),
            (sized(limits=ONE_CPU), None),
            (sized(limits={"memory": "128Gi"}), "memory limit of at most 64Gi, and it has 128Gi"),
            (sized({"cpu": "17"}), "cpu limit of 16, which is below its request of 17"),
        ],
    ),
    "a minimum and a ratio": (
        [limit_range({"min": ONE_CPU, "maxLimitRequestRatio": {"cpu": "1.5"}})],
        [
            (sized({"cpu": "2"}, {"cpu": "3"}), None),
            (sized({"cpu": "2"}, {"cpu": "3001m"}), "at most 1.5 times the request"),
            (sized(limits={"cpu": "500m"}), "request of at least 1, and it has 500m"),
            (pod_spec(), "does not set both"),
        ],
    ),
    "a maximum for the pod": (
        [limit_range({"default": ONE_CPU}, {"type": "Pod", "max": {"cpu": "2"}}), SANDBOXED],
        [
            (pod_spec(**SIDECAR, **KATA), None),
            (sized(limits={"cpu": "1500m"}, **SIDECAR), "refuses the pod"),
        ],
    ),
    "a runtime": (
        [SANDBOXED],
        [
            (sized(ONE_CPU, nodeSelector={"disk": "ssd"}, **KATA), None),
            (pod_spec(runtimeClassName="katta"), "no RuntimeClass katta. Did you mean"),
            (pod_spec(nodeSelector={"vm": "no"}, **KATA), "vm=yes, not no"),
            (pod_spec(overhead=ONE_CPU, **KATA), "overhead"),
        ],
    ),
    "a quota on CPU": (
        [resource_quota({"cpu": "99", "limits.memory": "1Ti", "requests.nvidia.com/gpu": "8"})],
        [
            (sized(limits={"cpu": "1", "memory": "1Gi"}), None),
            (sized(ONE_CPU), "set limits.memory, and the container main does not"),
            (sized(limits={"cpu": "1", "memory": "1Gi"}, **SIDECAR), "container setup"),
            (pod_spec(resources={"requests": ONE_CPU}), None),
        ],
    ),
    "a quota with a scope": (
        [resource_quota({"cpu": "99"}, scopes=["NotTerminating"])],
        [(pod_spec(), "set requests.cpu"), (pod_spec(activeDeadlineSeconds=60), None)],
    ),
}


def outline(spec):
    pod = read_spec(spec)
    tolerated = [each["key"] for each in spec.get("tolerations", ()) if each["key"] == "vm"]
    return pod_requests(pod), footprint(pod, {}), spec.get("nodeSelector"), tolerated


def cached(count):
    rules = admission_rules("default")
    known = len(rules.limit_ranges) + len(rules.quotas) + len(rules.runtime_classes or ())
    return known == count and rules


@pytest.mark.parametrize(("objects", "pods"), SITUATIONS.values(), ids=SITUATIONS)
def test_a_pod_is_completed_or_refused_as_the_api_server_does_it(kube, watcher, objects, pods):
    def agrees(spec, words):
        metadata = {"name": "pod", "namespace": "default"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        try:
            admitted = connect().create(pod, dry_run=True)["spec"]
        except Rejected as error:
            assert words, error
        else:
            assert not words and outline(admitted) == outline(rules.complete(spec))
        return True

    with in_force(kube, *objects):
        rules = wait_for(lambda: cached(len(objects)))
        for spec, words in pods:
            wait_for(lambda spec=spec, words=words: agrees(spec, words))  # its own cache may lag
            refusal = rules.refusal(spec)
            assert words in refusal if words else refusal is None
            assert rules.refusal(rules.complete(spec)) == refusal


def test_a_pods_usage_is_what_its_quota_counts(kube, watcher):
    entries = ["cpu", "limits.cpu", "requests.nvidia.com/gpu", "pods", "count/pods", "services"]
    rules = (
        limit_range({"default": ONE_CPU}),
        SANDBOXED,
        resource_quota(dict.fromkeys(entries, "9")),
    )
    with in_force(kube, *rules):
        kube.add_pod("pod", gpus=2, **SIDECAR, **KATA)
        pod = wait_for(Pod.objects.first)
        usage = quota_usage(pod.requests, pod.footprint["limits"])
        del usage["limits.nvidia.com/gpu"]  # no quota can name it
        wait_for(lambda: [quota.used for quota in admission_rules("default").quotas] == [usage])
    assert usage["limits.cpu"] == 2250


def test_rules_are_announced_but_a_quotas_usage_is_no_rule(kube, watcher):
    def told(heard, key):
        return {name for news in heard for name in news[key]}

    with in_force(kube, resource_quota({"pods": "9"})):
        wait_for(lambda: cached(1) and cached(1).quotas[0].used)
        with listening(admission_changed) as rules, listening(namespaces_changed) as usage:
            kube.add_pod("pod")
            wait_for(lambda: told(usage, "names") == {"default"})
            assert not rules
            with in_force(kube, limit_range({"default": ONE_CPU})):
                wait_for(lambda: told(rules, "namespaces") == {"default"})
            with in_force(kube, SANDBOXED):
                wait_for(lambda: "kube-system" in told(rules, "namespaces"))


def test_several_limit_ranges_give_the_tightest_bounds():
    def ranged(low, high, ratio):
        item = {"min": {"cpu": low}, "max": {"cpu": high}, "maxLimitRequestRatio": {"cpu": ratio}}
        return LimitRange.read("sizes", limit_range(item)["spec"])

    rules = AdmissionRules((ranged("1", "4", "3"), ranged("2", "8", "2.5")))
    assert rules.container_bounds == Bounds({"cpu": 2000}, {"cpu": 4000}, {"cpu": Fraction(5, 2)})


SCOPES = {
    "in": ("PriorityClass", "In", ["high"], {"priorityClassName": "high"}, True),
    "in another": ("PriorityClass", "In", ["high"], {"priorityClassName": "low"}, False),
    "not in, with none": ("PriorityClass", "NotIn", ["high"], {}, True),
    "best effort": ("BestEffort", "Exists", [], {}, True),
    "not best effort": ("NotBestEffort", "Exists", [], {}, False),
    "own namespace": (
        "CrossNamespacePodAffinity",
        "Exists",
        [],
        {"affinity": anti_affinity({})},
        False,
    ),
    "other namespaces": (
        "CrossNamespacePodAffinity",
        "Exists",
        [],
        {"affinity": anti_affinity({}, namespaceSelector={})},
        True,
    ),
}


@pytest.mark.parametrize(
    ("scope", "operator", "values", "spec", "covered"), SCOPES.values(), ids=SCOPES
)
def test_scopes(scope, operator, values, spec, covered):
    rule = {"scopeName": scope, "operator": operator, "values": values}
    quota = ResourceQuota.read("q", {"scopeSelector": {"matchExpressions": [rule]}}, {})
    assert quota.covers(footprint(read_spec(pod_spec(**spec)), {}).get("scopes", {})) == covered
