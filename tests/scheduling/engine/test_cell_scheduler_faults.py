"""Mistakes that cell schedulers are known to make, each with the right behaviour."""

import random
from dataclasses import replace

import pytest

from scheduling.engine import (
    ForeignPod,
    Phase,
    QuotaLine,
    Taint,
    WaitReason,
    check_quotas,
    why_never,
)
from scheduling.engine.placement.tentative import Placement
from tests.scheduling.engine.support import (
    Cluster,
    gang,
    node,
    nodes,
    pods,
    queue,
    racks,
    victims,
)

RACK = QuotaLine(level="rack", count=1)


def test_reserving_and_evicting_are_one_decision():
    cluster = Cluster(nodes(1), queue("a", 8))
    cluster.submit("guest", pods(1, 8))
    decisions = cluster.submit("owner", queue="a")
    phases = {id: state.phase for id, state in decisions.states.items()}
    assert phases == {"guest": Phase.STOPPING, "owner": Phase.RESERVING}
    assert cluster.states["guest"].preemptor == "owner"


@pytest.mark.parametrize("name", ["rack owner", "node owner", "borrower"])
def test_a_gang_goes_in_the_smallest_cell_that_holds_it(name):
    quotas = queue("rack owner", 32), queue("node owner", 24), queue("borrower")
    cluster = Cluster(racks(4, 4, 4, 4), *quotas)
    cluster.set_foreign("x", *(ForeignPod(n, 1) for n in ("r0n0", "r0n1", "r1n0", "r1n1")))
    cluster.submit("gang", pods(3, 8), queue=name)
    assert len(cluster.places("gang")) == 1


def test_mixed_pod_sizes_go_largest_first():
    cluster = Cluster(nodes(2, 4))
    cluster.submit("gang", pods(2, 1, name="small"), pods(2, 3, name="large"))
    assert cluster.guaranteed("gang")


def test_a_healthy_rack_is_bound_before_one_with_a_bad_node():
    cluster = Cluster(racks(4, 4), queue("a", 0, RACK))
    cluster.set_health("r0n3", False)
    cluster.submit("small", queue="a")
    assert cluster.places("small") == {"r1": 1}


def test_a_rack_that_broke_is_bound_again_elsewhere():
    cluster = Cluster(racks(4, 4), queue("a", 0, RACK))
    cluster.submit("gang", pods(4, 8), queue="a", required_level="rack", borrow=False)
    before = cluster.places("gang")
    cluster.set_health(cluster.where("gang")[0], False)
    cluster.engine.requeue("gang", restart=True)
    cluster.schedule()
    assert cluster.guaranteed("gang") and not cluster.places("gang") & before


def test_the_shortfall_is_counted_over_all_queues_together():
    cluster = Cluster(nodes(2), queue("a", 8), queue("b", 8))
    cluster.set_health("n0", False)  # either queue alone could still be served
    assert [cluster.status(name).shortfall_gpus for name in "ab"] == [0, 8]
    assert [(cell.healthy, cell.nodes) for cell in cluster.status("b").cells] == [(False, ())]
    cluster.submit("job", queue="b", borrow=False)
    assert cluster.waits["job"].message.startswith("Needs 1 GPU; queue b is 8 GPUs short")
    assert cluster.set_health("n0", True).placed == ["job"]


def test_a_rebuild_puts_each_pod_in_its_own_slot():
    cluster = Cluster(nodes(3))
    cluster.submit("gang", pods(2, 8), pods(2, 3, name="small"))
    state = cluster.states["gang"]
    cluster.states["gang"] = replace(state, slots=state.slots[::-1])
    cluster.restart()
    assert set(cluster.engine.state("gang").slots) == set(state.slots)
    assert cluster.submit("three", pods(1, 3)).placed == []


def reserved_cluster():
    cluster = Cluster(nodes(1), queue("a", 8))
    cluster.submit("guest", pods(1, 8))
    cluster.submit("preemptor", pods(1, 8), queue="a", priority=1)
    return cluster


def test_taking_reserved_cells_requeues_their_preemptor_in_the_same_cycle():
    cluster = reserved_cluster()
    assert cluster.submit("equal", pods(1, 8), queue="a", priority=1).states == {}
    decisions = cluster.submit("higher", pods(1, 8), queue="a", priority=2)
    assert (decisions.states["preemptor"].phase, decisions.evictions) == (Phase.WAITING, [])
    assert cluster.victims_exit().placed == ["higher"]
    assert cluster.status("a").used_gpus == 8


def test_a_reservation_outlives_a_restart_and_news_of_other_nodes():
    cluster = reserved_cluster()
    before = cluster.states["preemptor"]
    cluster.restart()
    cluster.set_node(node("other", 4, "l4"))
    assert cluster.states["preemptor"] == before


def test_a_victim_whose_preemptor_is_cancelled_runs_again():
    cluster = reserved_cluster()
    cluster.finish("preemptor")
    assert cluster.victims_exit().placed == ["guest"]


def test_a_demotion_is_stored_with_its_cause_and_reversed():
    cluster = Cluster(nodes(2), queue("a", 8))
    cluster.submit("lazy", pods(1, 8), queue="a", lazy_preemption=True)
    decisions = cluster.submit("high", pods(1, 8), queue="a", priority=9)
    assert (decisions.placed, decisions.demoted, decisions.evictions) == (["high"], ["lazy"], [])
    cluster.restart()
    assert cluster.borrows("lazy") and cluster.guaranteed("high")
    assert cluster.finish("high").promoted == ["lazy"]


def test_victims_are_the_fewest_gpus_and_then_the_lowest_priority():
    cluster = Cluster(nodes(3))
    for id, gpus, priority in [("full", 8, 0), ("low", 5, 1), ("middle", 5, 2)]:
        cluster.submit(id, pods(1, gpus), priority=priority)
    assert victims(cluster.submit("high", pods(1, 8), priority=9)) == ["low"]


def test_a_pinned_cell_is_not_open_to_another_queue_that_names_it():
    cluster = Cluster(nodes(2), queue("a", 0, QuotaLine(pinned="n0")), queue("b", 8))
    cluster.submit("job", queue="b", pinned="n0")
    assert cluster.waits["job"].reason is WaitReason.NO_QUOTA


def test_a_node_pinned_twice_is_given_out_once_and_unowned_hardware_is_lent():
    pin = QuotaLine(pinned="n0")
    cluster = Cluster([node("n0"), node("l", 4, "l4")], queue("a", 0, pin, pin), queue("default"))
    assert cluster.status("a").quota_gpus == 8
    cluster.submit("job", pods(models=("l4",)))
    assert cluster.borrows("job")


def test_racks_need_not_be_the_size_of_the_first():
    hardware = racks(1, 4, 4, 9)
    assert check_quotas([queue("a", 16, replace(RACK, count=4))], hardware) == []
    assert check_quotas([queue("a", 0, replace(RACK, count=5))], hardware) != []


def test_topology_changes_apply_live():
    cluster = Cluster(nodes(4), queue("a", 32))
    cluster.submit("gang", pods(2, 8), queue="a")
    for name in list(cluster.nodes):
        cluster.set_node(node(name, rack="new"))
    assert cluster.guaranteed("gang") and cluster.cells("a") == [32]


def test_a_claim_outlives_its_node():
    cluster = Cluster(nodes(2))
    cluster.submit("gang", pods(2, 8))
    cluster.remove_node("n0")
    cluster.restart()
    assert cluster.engine.claims_on("n0") == ["gang"]
    cluster.set_node(node("n0"))
    assert cluster.submit("other").placed == []


def test_an_unknown_pod_is_foreign_use_even_beyond_what_the_node_has():
    cluster = Cluster(nodes(1))
    cluster.submit("job", pods(1, 6))
    cluster.set_foreign("unknown", ForeignPod("n0", 4), ForeignPod("unheard of", 1))
    cluster.submit("waiter", pods(1, 5))
    assert cluster.finish("job").placed == []


def test_a_named_node_overrides_neither_taints_nor_selectors_nor_cpu():
    cluster = Cluster([node("tainted", taints=(Taint("no"),)), node("plain")])
    cluster.submit("a", pods(nodes=("tainted",)))
    cluster.submit("b", pods(nodes=("plain",), node_selector={"disk": "ssd"}))
    cluster.submit("c", pods(nodes=("plain",), cpu=65))
    assert cluster.in_phase(Phase.WAITING) == ["a", "b", "c"]


def test_the_impossible_is_refused_and_a_blocked_queue_blocks_no_other():
    assert why_never(gang("huge", pods(3, 8)), nodes(2))
    cluster = Cluster(nodes(2), queue("a", 8, strict_order=True), queue("b", 8))
    cluster.submit("running", queue="a")
    cluster.submit("stuck", pods(2, 8), queue="a")
    cluster.schedule(after=10**6)
    assert cluster.submit("job", pods(1, 8), queue="b").placed == ["job"]


def test_the_order_in_which_nodes_are_seen_changes_nothing():
    def outcome(seed):
        hardware = [*racks(2, 3), *nodes(2, 4, "l4", prefix="l"), *nodes(2, 4, prefix="s")]
        random.Random(seed).shuffle(hardware)
        cluster = Cluster(hardware, queue("a", 0, QuotaLine("h100", 20)))
        for number in range(20):
            cluster.submit(f"job{number}", pods(1 + number % 2, 1 + number % 3), queue="a")
        return cluster.states

    assert outcome(1) == outcome(2) == outcome(3)


@pytest.mark.parametrize("name", ["a", "default"])
def test_a_decision_does_not_look_at_every_node(monkeypatch, name):
    hardware = [node(f"n{n}", rack=f"r{n // 4}", block=f"b{n // 32}") for n in range(2048)]
    cluster = Cluster(hardware, queue("a", 8192))
    cluster.fill("job", 20, pods(3, 8), queue=name)
    looked_at, allows = set(), Placement.allows

    def counting(placement, pod_set, node, pool):
        looked_at.add(node)
        return allows(placement, pod_set, node, pool)

    monkeypatch.setattr(Placement, "allows", counting)
    assert cluster.submit("gang", pods(8, 8), queue=name).placed == ["gang"]
    assert 8 <= len(looked_at) <= 64
