from dataclasses import replace

import pytest

from scheduling.engine import (
    ForeignPod,
    GpuPool,
    GpuShare,
    NodeSpec,
    NodeTerm,
    Requirement,
    Taint,
    Toleration,
    WaitReason,
    why_never,
)
from tests.scheduling.engine.support import GIB, Cluster, gang, node, nodes, pods, queue, racks

# Guaranteed and borrowed claims take different paths to the same rules.
either_way = pytest.mark.parametrize("priority", [0, -1], ids=["guaranteed", "borrowed"])


@either_way
def test_small_pods_fill_used_nodes_first(priority):
    cluster = Cluster(nodes(3))
    cluster.fill("job", 9, priority=priority)
    assert len({cluster.where(f"job{n}")[0] for n in range(8)}) == 1
    assert cluster.submit("large", pods(1, 8), priority=priority).placed == ["large"]


@either_way
def test_a_pod_gets_gpus_that_are_close(priority):
    cluster = Cluster(nodes(1))
    for id, gpus in {"one": 1, "four": 4, "two": 2}.items():
        cluster.submit(id, pods(1, gpus), priority=priority)
    assert [state.slots[0].gpus for state in cluster.states.values()] == [
        (0,),
        (4, 5, 6, 7),
        (2, 3),
    ]


@either_way
def test_a_gang_stays_in_one_zone_unless_it_says_otherwise(priority):
    cluster = Cluster([node("a", zone="a"), node("b", zone="b")])
    cluster.submit("together", pods(2, 8), priority=priority)
    assert cluster.waits["together"].message == "Needs 2 pods of 8 GPUs; one zone can hold 1."
    cluster.submit("apart", pods(2, 8), priority=priority, one_zone=False)
    assert cluster.runs("apart")


@either_way
def test_a_gang_spans_node_sizes_but_not_models(priority):
    cluster = Cluster([node("big"), node("small", 4), node("other", 8, "l4")])
    cluster.submit("gang", pods(3, 4), priority=priority)
    assert sorted(cluster.where("gang")) == ["big", "big", "small"]


@either_way
@pytest.mark.parametrize("level", ["rack", "example.com/rack", "example.com/switch"])
def test_a_required_level_is_waited_for(priority, level):
    labelled = [replace(n, labels={"example.com/switch": n.name[:2]}) for n in racks(2, 2)]
    cluster = Cluster(labelled, level_labels={"example.com/rack": "rack"})
    cluster.set_foreign("x", ForeignPod("r0n0", 1))
    cluster.set_foreign("y", ForeignPod("r1n0", 1))
    cluster.submit("gang", pods(2, 8), priority=priority, required_level=level)
    assert f"30 are free, but not in one {level}." in cluster.waits["gang"].message
    cluster.set_foreign("y")
    assert cluster.places("gang") == {"r1": 2}


def test_a_preferred_level_is_worth_a_borrower_but_not_a_wait():
    cluster = Cluster(racks(2, 2))
    cluster.set_foreign("x", ForeignPod("r0n0", 1))
    cluster.submit("guest", pods(nodes=("r1n0",)), priority=-1)
    preferred = gang("gang", pods(2, 8), preferred_level="rack")
    assert [e.victim for e in cluster.engine.preview_claim(preferred, 9).evictions] == ["guest"]
    cluster.set_foreign("y", ForeignPod("r1n0", 1))
    assert cluster.submit("gang", pods(2, 8), preferred_level="rack").placed == ["gang"]


def affinity(*requirement):
    return {"affinity": (NodeTerm((Requirement(*requirement),)),)}


FILTERS = {
    "selector": ({"node_selector": {"disk": "ssd"}}, "ssd"),
    "In": (affinity("disk", "In", ("ssd", "nvme")), "ssd"),
    "NotIn": (affinity("disk", "NotIn", ("ssd",)), "plain"),
    "Exists": (affinity("disk", "Exists"), "ssd"),
    "Gt": (affinity("generation", "Gt", ("9",)), "ssd"),
    "field": (
        {"affinity": (NodeTerm((), (Requirement("metadata.name", "In", ("ssd",)),)),)},
        "ssd",
    ),
    "toleration": ({"tolerations": (Toleration("team", value="x"),), "cpu": 100}, "tainted"),
    "any other resource": ({"requests": {"rdma/hca": 1}}, "ssd"),
    "product in any case": ({"models": ("nvidia-l4-80gb",)}, "l4"),
}


@either_way
@pytest.mark.parametrize(("options", "name"), FILTERS.values(), ids=FILTERS)
def test_what_kube_scheduler_checks_is_checked(priority, options, name):
    cluster = Cluster(
        [
            node("tainted", cpu=128, taints=(Taint("team", "x"),)),
            node("plain", taints=(Taint("nvidia.com/gpu"), Taint("a", "", "PreferNoSchedule"))),
            node("ssd", labels={"disk": "ssd", "generation": "10"}, allocatable={"rdma/hca": 1}),
            node("l4", 4, "l4"),
        ]
    )
    cluster.submit("job", pods(**options), priority=priority, borrow=False)
    assert cluster.where("job") == [name]


def test_a_full_node_takes_no_more_pods():
    cluster = Cluster(nodes(1, allocatable={"pods": 3}))
    cluster.set_foreign("daemons", ForeignPod("n0", pods=2))
    cluster.fill("job", 2)
    assert cluster.waits["job1"].reason is WaitReason.INSUFFICIENT_RESOURCES


@pytest.mark.parametrize(("spread", "used"), [(False, 1), (True, 2)])
def test_cpu_only_pods_pack_or_spread_and_keep_off_gpu_nodes(spread, used):
    cluster = Cluster([node("gpu"), *nodes(2, 0, prefix="cpu", cpu=16)])
    cluster.submit("first", pods(2, 0, cpu=8, spread=spread))
    assert len(set(cluster.where("first")) - {"gpu"}) == used and cluster.guaranteed("first")
    cluster.submit("second", pods(3, 0, cpu=8))
    assert cluster.where("second").count("gpu") == 1 and cluster.borrows("second")


def test_a_head_pod_may_leave_the_gangs_zone():
    cluster = Cluster([node("gpu", zone="a"), node("cpu", 0, zone="b")])
    cluster.submit("near", pods(1, 4), pods(1, 0, name="head", cpu=1))
    cluster.submit("far", pods(1, 4), pods(1, 0, name="head", cpu=1, anywhere=True))
    assert (cluster.where("near"), cluster.where("far")) == (["gpu", "gpu"], ["gpu", "cpu"])


@either_way
def test_shares_pack_on_a_card_by_percent_and_by_memory(priority):
    cluster = Cluster(nodes(2))
    for id, share in {"a": (50, 10), "b": (40, 60), "c": (10, 20), "d": (10, 10)}.items():
        cluster.submit(id, pods(share=GpuShare(*share)), priority=priority)
    cards = [(state.slots[0].node, *state.slots[0].gpus) for state in cluster.states.values()]
    assert cards[0] == cards[1] == cards[3] != cards[2]


def test_a_shared_card_costs_one_gpu_of_quota():
    cluster = Cluster(nodes(1), queue("a", 1))
    cluster.fill("job", 5, pods(share=GpuShare(25)), queue="a", borrow=False)
    assert cluster.engine.pending("a") == ["job4"] and cluster.status("a").used_gpus == 1


def test_mig_slices_are_a_model_of_their_own():
    pools = GpuPool("a100", 2), GpuPool("a100-1g.10gb", 14, resource="nvidia.com/mig-1g.10gb")
    cluster = Cluster([NodeSpec("n", pools)])
    cluster.submit("slice", pods(models=("A100-1g.10gb",)))
    cluster.submit("whole", pods(1, 2, models=("a100",)))
    assert [state.slots[0].gpus for state in cluster.states.values()] == [(2,), (0, 1)]


def test_a_node_is_avoided_unless_there_is_no_other():
    cluster = Cluster(nodes(2))
    cluster.submit("picky", pods(1, 8), avoid_nodes=("n0",))
    cluster.submit("patient", pods(1, 8), avoid_nodes=("n0",))
    assert cluster.where("picky") == ["n1"] and not cluster.runs("patient")
    cluster.remove_node("n1")
    assert cluster.where("patient") == ["n0"]


NEVER = {
    "too many GPUs for a node": (
        gang("x", pods(1, 16)),
        "Needs 16 GPUs on one node; those that suit it have at most 8 GPUs.",
    ),
    "too much memory": (
        gang("x", pods(requests={"memory": 600 * GIB})),
        "Needs 600 GiB of memory on one node; those that suit it have at most 512 GiB of memory.",
    ),
    "too many pods": (gang("x", pods(4, 8)), "Needs 4 pods of 8 GPUs; the cluster can hold 3."),
    "too many for a rack": (
        gang("x", pods(3, 8), required_level="rack"),
        "Needs 3 pods of 8 GPUs; one rack can hold 2.",
    ),
    "too many together": (
        gang("x", pods(3, 8), pods(1, 1, name="extra")),
        "Needs 25 GPUs; the cluster has at most 24.",
    ),
    "an unknown level": (
        gang("x", pods(2, 8), required_level="row"),
        "Must run within one row, and no node that suits it is in one.",
    ),
    "an unknown model": (
        gang("x", pods(models=("b200",))),
        "The cluster has no b200 GPUs; it has h100.",
    ),
    "a selector": (
        gang("x", pods(node_selector={"a": "b"})),
        "No node with such GPUs matches its node selector and affinity.",
    ),
    "a volume's zone": (
        gang("x", pods(1, 0), zones=("mars",)),
        "No node is in zone mars, where its volumes are.",
    ),
    "a missing node": (gang("x", pods(nodes=("gone",))), "The cluster has no node gone."),
    "the whole cluster, though Bad": (gang("x", pods(3, 8)), None),
}


@pytest.mark.parametrize(("claim", "message"), NEVER.values(), ids=NEVER)
def test_why_never(claim, message):
    assert why_never(claim, racks(2, 1, healthy=False)) == message


@pytest.mark.parametrize("priority", [0, -1])
@pytest.mark.parametrize(
    "pod_sets",
    [
        [pods(1, 4), pods(2, 3, name="b"), pods(3, 2, name="c")],
        [pods(2, 2, cpu=20), pods(2, 1, name="b", cpu=40)],
    ],
)
def test_mixed_sizes_that_best_fit_would_strand_are_spread(priority, pod_sets):
    assert Cluster(nodes(2)).submit("gang", *pod_sets, priority=priority).placed == ["gang"]


def test_a_level_that_no_node_is_in_is_refused_for_one_pod_too():
    assert why_never(gang("x", pods(), required_level="rack"), racks(1)) is None
    message = why_never(gang("x", pods(), required_level="rak"), racks(1))
    assert message == "Must run within one rak, and no node that suits it is in one."
