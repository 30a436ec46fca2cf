"""Defaults fit the namespace's rules, and shrink to what a slot grants."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.cluster.pod_rules.admission import (
    AdmissionRules,
    LimitRange,
    ResourceQuota,
    RuntimeClass,
)
from controlplane.foundation.quantities import GIB, parse_amount
from tests.workloads.render.support import (
    IDENTITY,
    facts,
    inline,
    main,
    plan,
    pod,
    refusals,
    slots_on,
)
from workloads.render import render_download
from workloads.render.resources import pod_requests

GIT = {"data": {"storageSize": "1Gi", "download": {"git": [{"repository": "https://a.test/b"}]}}}


def limit_range(kind="Container", **bounds):
    if kind == "Container" and "max" in bounds:  # as the API server fills it in
        bounds = {"default": bounds["max"], "defaultRequest": bounds["max"], **bounds}
    return AdmissionRules((LimitRange.read("range", {"limits": [{"type": kind, **bounds}]}),))


def quota(**hard):
    spec = {"hard": {name.replace("_", "."): amount for name, amount in hard.items()}}
    return AdmissionRules(quotas=(ResourceQuota.read("quota", spec, {}),))


def granting(**requests):
    return [{**slot, "requests": requests} for slot in slots_on("a")]


RULES = {
    "a maximum": limit_range(max={"cpu": "1", "memory": "1Gi"}),
    "a minimum": limit_range(min={"cpu": "20", "memory": "200Gi"}),
    "a ratio": limit_range(maxLimitRequestRatio={"cpu": "1", "memory": "1500m"}),
    "a pod's maximum": limit_range("Pod", max={"cpu": "1", "memory": "1Gi"}),
    "a pod's minimum": limit_range("Pod", min={"cpu": "20"}),
    "a quota on limits": quota(limits_cpu="3", limits_memory="3Gi"),
}


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("strategy", ["full", "halfMemory"])
@given(part=st.floats(0, 1))
def test_admission_takes_every_default_pod_at_any_grant(rules, strategy, part):
    planned = plan(facts(admission=rules, profile={"strategy": strategy}), gpus=4, storage=GIT)
    (pods,) = planned.demand.pod_sets
    granted = {
        name: least + int((pods.requests[name] - least) * part)
        for name, least in pods.least.items()
    }
    rendered = pod(planned, granting(**granted))
    assert rules.refusal(rendered) is None
    assert pod_requests(rendered).items() >= pods.requests_at(granted).items()
    assert rules.refusal(render_download(planned, IDENTITY)[0]["spec"]["template"]["spec"]) is None


def test_a_request_shrinks_and_its_limit_stays():
    resources = main(plan(gpus=4), granting(cpu=500, memory=GIB))["resources"]
    assert (resources["requests"]["cpu"], resources["requests"]["memory"]) == ("500m", "1Gi")
    assert (resources["limits"]["cpu"], resources["limits"]["memory"]) == ("16", "128Gi")


@pytest.mark.parametrize(("hard", "least"), [("100Gi", 16 * GIB), ("20Gi", 10 * GIB)])
def test_a_limit_that_a_quota_counts_shrinks_only_to_what_a_program_can_use(hard, least):
    planned = plan(facts(admission=quota(limits_memory=hard)), replicas=2, gpusPerReplica=4)
    (pods,) = planned.demand.pod_sets
    limit = main(planned, granting(**pods.least))["resources"]["limits"]["memory"]
    assert parse_amount("memory", limit) == pods.least_limits["memory"] == least


def test_what_was_written_never_shrinks():
    planned = plan(gpus=4, resources={"requests": {"cpu": 8}})
    assert planned.demand.pod_sets[0].least.keys() == {"memory"}
    rules = facts(admission=limit_range(max={"cpu": "4"}))
    refused = refusals(plan, rules, resources={"limits": {"cpu": 8}})
    assert "LimitRange range" in refused["spec.resources"]


def test_a_sidecar_gets_the_limit_ranges_default_and_a_runtime_its_overhead():
    runtime = RuntimeClass("kata", {"cpu": 250}, {"runtime": "kata"})
    rules = AdmissionRules(limit_range(max={"cpu": "2"}).limit_ranges, (), {"kata": runtime})
    planned = plan(facts(admission=rules), job=inline({}, {}, runtimeClassName="kata"))
    (pods,) = planned.demand.pod_sets
    assert (pods.requests["cpu"], pods.least["cpu"]) == (4250, 2260)
    assert pods.node_selector == {"runtime": "kata"}
    assert main(planned, granting(cpu=3250))["resources"]["requests"]["cpu"] == "1"


def anti_affinity(**term):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, **term}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def test_required_anti_affinity_reaches_the_engine_and_the_pod():
    planned = plan(affinity=anti_affinity())
    assert planned.demand.pod_sets[0].anti_affinity[0].topology_key == "kubernetes.io/hostname"
    assert "podAntiAffinity" in pod(planned, slots_on("a"))["affinity"]


@pytest.mark.parametrize("scope", [{"namespaces": ["other"]}, {"namespaceSelector": {}}])
def test_it_cannot_keep_other_namespaces_off_a_node(scope):
    (message,) = refusals(plan, affinity=anti_affinity(**scope)).values()
    assert "other queues' pods" in message
