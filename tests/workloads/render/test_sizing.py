import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.foundation.errors import Invalid
from controlplane.foundation.quantities import GIB
from scheduling.engine import Taint
from tests.workloads.render.support import (
    AMD,
    NVIDIA,
    controller,
    environment,
    facts,
    inline,
    main,
    nodes,
    plan,
    pod,
    refusals,
    slots_on,
)


def size(planned):
    return planned.replicas, planned.gpus_per_replica


def limits(**amounts):
    return {"resources": {"limits": amounts}}


SIZES = {
    "nothing": ({}, (1, 0)),
    "replicas without GPUs": ({"replicas": 3}, (3, 0)),
    "part of a node": ({"gpus": 4}, (1, 4)),
    "14": ({"gpus": 14}, (2, 7)),
    "16 is not 8": ({"gpus": 16}, (2, 8)),
    "9 is not 8": ({"gpus": 9}, (3, 3)),
    "30 is not 28": ({"gpus": 30}, (5, 6)),
    "as text": ({"gpus": "8"}, (1, 8)),
    "as given": ({"replicas": 11, "gpusPerReplica": 1}, (11, 1)),
    "a total and replicas": ({"gpus": 8, "replicas": 4}, (4, 2)),
    "a total and a pod size": ({"gpus": 8, "gpusPerReplica": 2}, (4, 2)),
    "the larger of both forms": ({"gpus": 2, "replicas": 2, "gpusPerReplica": 4}, (2, 4)),
    "in resources": ({"replicas": 2, **limits(**{NVIDIA: 2})}, (2, 2)),
    "a total over those in resources": ({"gpus": 8, **limits(**{NVIDIA: 2})}, (4, 2)),
    "only as a request": ({"resources": {"requests": {AMD: 3}}}, (1, 3)),
}


@pytest.mark.parametrize(("spec", "expected"), SIZES.values(), ids=SIZES)
def test_the_job_gets_every_gpu_that_was_asked_for(spec, expected):
    planned = plan(**spec)
    job = controller(planned)["spec"]
    amounts = main(planned)["resources"]["limits"]
    each = int(amounts.get(NVIDIA) or amounts.get(AMD) or 0)
    assert (job["parallelism"], each) == size(planned) == expected
    assert job["completions"] * each == planned.gpus == planned.demand.gpus


REFUSED = {
    "a prime": ({"gpus": 11}, "spec.gpus", "10 (2×5) and 12 (2×6)"),
    "uneven replicas": ({"gpus": 7, "replicas": 2}, "spec.gpus", "6 (2×3) and 8 (2×4)"),
    "uneven pods": ({"gpus": 30, "gpusPerReplica": 8}, "spec.gpus", "24 (3×8) and 32 (4×8)"),
    "more than the replicas hold": (
        {"gpus": 9, "replicas": 2, "gpusPerReplica": 4},
        "spec.gpus",
        "make 8, not 9",
    ),
    "a pod larger than any node": ({"gpusPerReplica": 16}, "spec.gpusPerReplica", "16 (2×8)"),
    "one replica of two nodes": ({"gpus": 16, "replicas": 1}, "spec.gpus", "the largest has 8"),
    "two sizes": ({"gpusPerReplica": 1, **limits(**{AMD: 2})}, "spec.gpusPerReplica", "the 2"),
    "two vendors": (limits(**{AMD: 1, NVIDIA: 1}), "spec.resources", "one kind of GPU"),
    "the other vendor": ({"gpuVendor": "amd", **limits(**{NVIDIA: 1})}, "spec.gpuVendor", NVIDIA),
    "too many pods": ({"gpus": 800_000}, "spec.gpus", "10,000 replicas"),
}


@pytest.mark.parametrize(("spec", "path", "words"), REFUSED.values(), ids=REFUSED)
def test_a_size_that_cannot_be_delivered_is_refused(spec, path, words):
    assert words in refusals(plan, **spec)[path]


@given(total=st.integers(1, 96), node_gpus=st.sampled_from([1, 2, 4, 6, 8, 16]))
def test_a_total_is_delivered_whole_or_the_sizes_named_instead_are(total, node_gpus):
    cluster = facts(nodes(128, gpus=node_gpus))
    try:
        totals = [total]
        plan(cluster, gpus=total)
    except Invalid as error:
        totals = [int(each) for each in re.findall(r"(\d+) \(\d+×\d+\)", str(error))]
        assert totals[0] < total < totals[1]
    for each in totals:
        replicas, gpus = size(plan(cluster, gpus=each))
        assert replicas * gpus == each and gpus <= node_gpus


MIXED = [*nodes(2), *nodes(4, "l40s", 4, labels={"pool": "small"})]
SMALL_QUOTA = {"quota": [{"gpuModel": "L40S", "gpus": 16}]}
TAINTED = [*nodes(2, taints=(Taint("reserved"),)), *nodes(4, "l40s", 4)]
TWO_QUOTAS = {"quota": [{"gpuModel": "h100", "gpus": 8}, *SMALL_QUOTA["quota"]]}
ZONED = [*nodes(1, zone="a"), *nodes(1, zone="b"), *nodes(4, "l40s", 4, zone="a")]


def in_rack(block, *args):
    """Each block calls its rack r0."""
    return nodes(*args, topology=(("block", block), ("rack", "r0")), labels={"dc/rack": "r0"})


RACKED = facts(
    [*in_rack("a", 1), *in_rack("b", 1), *in_rack("c", 4, "l40s", 4), *nodes(2, "h200")],
    level_labels={"dc/rack": "rack"},
)
ONE_RACK = {"requiredTopologyLabel": "rack"}
NODE_CASES = {
    "the fewest pods": (facts(MIXED), {}, (2, 8)),
    "gpuModels": (facts(MIXED), {"gpuModels": ["NVIDIA-L40S"]}, (4, 4)),
    "a node selector": (facts(MIXED), {"nodeSelector": {"pool": "small"}}, (4, 4)),
    "a taint": (facts(TAINTED), {}, (4, 4)),
    "its toleration": (facts(TAINTED), {"tolerations": [{"key": "reserved"}]}, (2, 8)),
    "the queue's own model": (facts(MIXED, queue=SMALL_QUOTA), {}, (4, 4)),
    "the model whose quota holds it": (facts(MIXED, queue=TWO_QUOTAS), {}, (4, 4)),
    "large nodes in different zones": (facts(ZONED), {}, (4, 4)),
    "which multiZone may span": (facts(ZONED), {"multiZone": True}, (2, 8)),
    "as a service's replicas may": (facts(ZONED), {"type": "service"}, (2, 8)),
    "large nodes in different racks, or in none": (RACKED, ONE_RACK, (4, 4)),
    "the rack by its label": (RACKED, {"requiredTopologyLabel": "dc/rack"}, (4, 4)),
    "a rack that is only preferred": (RACKED, {"preferredTopologyLabel": "rack"}, (2, 8)),
    "a rack for each replica of a service": (RACKED, {**ONE_RACK, "type": "service"}, (2, 8)),
    "too few large nodes": (facts([*nodes(1), *nodes(2, gpus=6)]), {}, (4, 4)),
    "memory that only small nodes have": (
        facts([*nodes(2, memory="100Gi"), *nodes(4, "l40s", 4)]),
        limits(memory="500Gi"),
        (4, 4),
    ),
}


@pytest.mark.parametrize(("cluster", "spec", "expected"), NODE_CASES.values(), ids=NODE_CASES)
def test_a_total_is_split_over_the_nodes_that_can_take_it(cluster, spec, expected):
    assert size(plan(cluster, gpus=16, **spec)) == expected


def test_with_no_knowledge_of_the_nodes_the_plan_is_provisional():
    planned = plan(facts(None, has_operator=False), gpus=16, framework="ray", entrypoint="x")
    assert planned.provisional and size(planned) == (2, 8)
    assert not plan(gpus=16).provisional


def test_sidecars_get_no_gpus_but_their_own_are_counted():
    job = inline(
        {}, {}, limits(**{NVIDIA: 1}), initContainers=[{"name": "i", **limits(**{NVIDIA: 2})}]
    )
    planned = plan(job=job, replicas=2, gpusPerReplica=4, **limits(cpu=8))
    first, plain, own = pod(planned)["containers"]
    assert first["resources"]["limits"][NVIDIA] == "4"
    assert "resources" not in plain
    assert own["resources"] == {"limits": {NVIDIA: "1"}}
    assert planned.gpus == 10
    assert planned.demand.pod_sets[0].gpu_resource == NVIDIA


def test_the_demand_is_what_kube_scheduler_will_count():
    steps = [
        {"name": "proxy", "restartPolicy": "Always", **limits(cpu=1, memory="1Gi")},
        {"name": "unpack", **limits(cpu=1, memory="10Gi")},
    ]
    job = inline(limits(cpu=2, memory="4Gi"), limits(**{"rdma/hca": 1}), initContainers=steps)
    wanted = {"cpu": 3000, "memory": 11 * GIB, "rdma/hca": 1}
    assert plan(job=job).demand.pod_sets[0].requests == wanted


@pytest.mark.parametrize("resource", [NVIDIA, AMD, "nvidia.com/mig-1g.5gb", "amd.com/cpx_nps4"])
def test_the_gpu_resource_is_that_of_the_slots(resource):
    rendered = pod(plan(gpus=1), slots_on("a", resource=resource))
    amounts = rendered["containers"][0]["resources"]
    assert amounts["requests"] == amounts["limits"] == {"cpu": "4", "memory": "32Gi", resource: "1"}
    vendor_key = f"{resource.partition('/')[0]}/gpu"
    assert {each["key"] for each in rendered["tolerations"]} == {resource, vendor_key}


def test_slices_and_partitions_are_models_of_their_own():
    slices = nodes(1, "a100-mig-1g.5gb", 56, resource="nvidia.com/mig-1g.5gb", cpu=112)
    planned = plan(facts([*nodes(1, "a100"), *slices]), gpus=1, gpuModels=["a100-mig-1g.5gb"])
    wanted = {"cpu": "1800m", "memory": "32Gi", "nvidia.com/mig-1g.5gb": "1"}
    assert main(planned)["resources"]["limits"] == wanted


MIG = "nvidia.com/mig-1g.5gb"
SLICES = nodes(1, "a100-mig-1g.5gb", 56, resource=MIG, labels={"pool": "mig"})
PARTS = [
    *SLICES,
    *nodes(1, "h100-mig-1g.10gb", 56),
    *nodes(1, "t4-shared", 16),
    *nodes(1, "mi300x-cpx-nps4", 64),
]
CARDS = [*nodes(2, "a100"), *PARTS]
SLICE_QUOTA = {"quota": [{"gpuModel": "a100-mig-1g.5gb", "gpus": 14}]}
WHOLE = {
    "beside parts": (facts(CARDS), {}, ("a100",)),
    "by the name that slices may have too": (facts(CARDS), limits(**{NVIDIA: 1}), ("a100",)),
    "no parts to keep off": (facts(), {}, ()),
    "nothing but parts": (facts(PARTS), {}, ()),
    "a quota of slices": (facts(CARDS, queue=SLICE_QUOTA), {}, ()),
    "a selector of slices": (facts(CARDS), {"nodeSelector": {"pool": "mig"}}, ()),
    "a certification": (facts(CARDS, queue=None), {}, ()),
    "a slice's resource": (facts(CARDS), limits(**{MIG: 1}), ()),
}


@pytest.mark.parametrize(("cluster", "spec", "models"), WHOLE.values(), ids=WHOLE)
def test_a_gpu_of_no_named_model_is_a_whole_card_if_there_are_any(cluster, spec, models):
    assert plan(cluster, gpus=1, **spec).demand.pod_sets[0].models == models


def test_slices_sway_neither_the_split_nor_the_defaults_of_whole_cards():
    planned = plan(facts(CARDS), gpus=16)
    assert size(planned) == (2, 8)
    assert main(planned)["resources"]["limits"] == {"cpu": "32", "memory": "256Gi", NVIDIA: "8"}


SMALL = nodes(1, "l4", 2, cpu=8, memory="20Gi")
DEFAULTS = {
    "per GPU": (facts(), {"gpus": 8}, ("32", "256Gi")),
    "without GPUs": (facts(), {}, ("2", "16Gi")),
    "the share of the smallest node": (facts([*nodes(1), *SMALL]), {"gpus": 1}, ("3600m", "9Gi")),
    "not of one it cannot fit": (facts([*nodes(1), *SMALL]), {"gpus": 4}, ("16", "128Gi")),
    "nor of one it cannot have": (
        facts([*nodes(1), *SMALL], queue={"quota": [{"gpuModel": "h100", "gpus": 8}]}),
        {"gpus": 1, "borrow": False},
        ("4", "32Gi"),
    ),
    "beside DaemonSets": (
        facts(SMALL, daemons={"l4-2-0": {"cpu": 2000}}),
        {"gpus": 2},
        ("6", "18Gi"),
    ),
    "beside a sidecar": (
        facts(SMALL),
        {"gpus": 2, "job": inline({}, limits(cpu=1, memory="2Gi"))},
        ("6200m", "16Gi"),
    ),
    "a small node without GPUs, not a large one with": (
        facts([*nodes(1), *nodes(1, "cpu", 0, cpu=2, memory="10Gi")]),
        {},
        ("1800m", "9Gi"),
    ),
}


@pytest.mark.parametrize(("cluster", "spec", "expected"), DEFAULTS.values(), ids=DEFAULTS)
def test_default_cpu_and_memory(cluster, spec, expected):
    amounts = main(plan(cluster, **spec))["resources"]
    assert amounts["requests"] == amounts["limits"]
    assert (amounts["limits"]["cpu"], amounts["limits"]["memory"]) == expected


node_kinds = st.tuples(st.sampled_from([1, 2, 4, 8]), st.integers(1, 200), st.integers(1, 3000))


@given(kinds=st.lists(node_kinds, min_size=1, max_size=4), gpus=st.sampled_from([1, 2, 4, 8]))
def test_defaults_never_exceed_the_gpus_share_of_any_node(kinds, gpus):
    cluster = [
        node
        for at, (count, cpu, memory) in enumerate(kinds)
        for node in nodes(8, f"x{at}", count, cpu=cpu, memory=f"{memory}Gi")
    ]
    (pods,) = plan(facts(cluster), gpus=gpus).demand.pod_sets
    for node in cluster:
        if (count := node.gpus[0].count) >= pods.gpus:
            for name in ("cpu", "memory"):
                assert 0 < pods.requests[name] * count <= node.allocatable[name] * pods.gpus


MEMORY = {
    "a request above the default": ({"requests": "64Gi"}, {}, ("64Gi", "64Gi")),
    "a request below it": ({"requests": "1Gi"}, {}, ("1Gi", "16Gi")),
    "a limit below the default": ({"limits": "1Gi"}, {}, ("1Gi", "1Gi")),
    "inline wins key by key": (
        {"requests": "1Gi", "limits": "8Gi"},
        {"limits": "4Gi"},
        ("1Gi", "4Gi"),
    ),
    "an inline limit below the request": ({"requests": "8Gi"}, {"limits": "4Gi"}, ("4Gi", "4Gi")),
    "an inline request above the limit": (
        {"limits": "1Gi"},
        {"requests": "32Gi"},
        ("32Gi", "32Gi"),
    ),
}


@pytest.mark.parametrize(("outer", "own", "expected"), MEMORY.values(), ids=MEMORY)
def test_a_request_is_never_above_its_limit(outer, own, expected):
    def resources(sides):
        return {"resources": {side: {"memory": amount} for side, amount in sides.items()}}

    amounts = main(plan(job=inline(resources(own)), **resources(outer)))["resources"]
    assert (amounts["requests"]["memory"], amounts["limits"]["memory"]) == expected


def test_the_sizes_are_in_the_environment():
    wanted = {"NUM_GPUS": "14", "NUM_REPLICAS": "2", "NUM_GPUS_PER_REPLICA": "7"}
    assert environment(main(plan(gpus=14))).items() >= wanted.items()


def test_a_preferred_level_that_no_node_is_in_is_warned_of():
    (warning,) = plan(gpus=16, preferredTopologyLabel="example.com/row").warnings
    assert warning.startswith("spec.preferredTopologyLabel has no effect")
    assert plan(gpus=16, preferredTopologyLabel="kubernetes.io/hostname").warnings == ()
