"""Defaulted CPU and memory shrink to what is there, and a running claim can give slots back."""

from dataclasses import replace

import pytest

from scheduling.engine import ForeignPod, why_never
from tests.scheduling.engine.support import (
    GIB,
    GPUS,
    Cluster,
    gang,
    node,
    nodes,
    pods,
    queue,
    victims,
)


def defaulted(count=1, gpus=1, **more):
    """4 CPUs for each GPU, and it can do with a hundredth of one."""
    return pods(count, gpus, cpu=4 * (gpus or 1), least={"cpu": 10}, **more)


RESERVE = 80  # the least of eight further pods


def small_nodes(count):
    cluster = Cluster(nodes(count, cpu=2))
    foreign = (ForeignPod(name, requests={"cpu": 500}) for name in cluster.nodes)
    cluster.set_foreign("deployment", *foreign)
    return cluster


def test_a_default_is_met_in_full_or_shrinks_to_what_is_free():
    plenty, scarce = Cluster(nodes(2)), small_nodes(2)
    for cluster in (plenty, scarce):
        cluster.submit("job", defaulted(2, 8))
    assert (plenty.assigned("job"), scarce.assigned("job")) == (32_000, 1500 - RESERVE)


def test_only_the_least_request_decides_whether_it_can_ever_fit():
    assert why_never(gang("job", defaulted(1, 8)), nodes(1, cpu=0.01)) is None
    assert "Needs 0.01 CPUs" in why_never(gang("job", defaulted(1, 8)), nodes(1, cpu=0.005))


def test_jobs_share_a_node_by_gpus_and_fill_it_before_the_next():
    cluster = small_nodes(2)
    for number, gpus in enumerate([4, 1, 1, 1, 1]):
        cluster.submit(f"job{number}", defaulted(1, gpus))
        cluster.restart()
    assert [cluster.assigned(id) for id in cluster.specs] == [690, 175, 178, 183, 194]
    assert cluster.submit("whole", defaulted(1, 8)).placed == ["whole"]


def test_the_share_that_a_neighbour_does_not_use_is_kept_for_the_next_pod():
    cluster = Cluster(nodes(1, cpu=8))
    cluster.submit("frugal", pods(1, 4))
    cluster.submit("job", defaulted(1, 4))
    cluster.finish("frugal")
    assert cluster.submit("next", pods(1, 4, cpu=4)).placed == ["next"]


def test_all_pods_of_a_set_get_what_the_tightest_node_has_in_whole_mebibytes():
    cluster = Cluster(nodes(2, memory=100))
    cluster.set_foreign("daemon", ForeignPod("n1", requests={"memory": 40 * GIB - 1}))
    cluster.submit("job", pods(2, 8, requests={"memory": 256 * GIB}, least={"memory": GIB}))
    assert cluster.assigned("job", "memory") == (60 - 8) * GIB  # less the reserve


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_pod_avoids_a_node_where_it_would_get_too_little(gpus):
    cluster = Cluster(nodes(2, 8 * gpus))
    cluster.set_foreign("hog", ForeignPod("n0", gpus, requests={"cpu": 63_800}))
    cluster.submit("job", defaulted(1, gpus), priority=-1)
    assert (cluster.where("job"), cluster.assigned("job")) == (["n1"], 4000)


def test_a_pod_without_gpus_leaves_free_gpus_half_of_their_share():
    cluster = Cluster([node("n0", cpu=4)])
    cluster.submit("head", defaulted(1, 0))
    assert cluster.assigned("head") == 2000 - 2 * RESERVE  # it also has eight free GPUs


def test_nothing_is_evicted_for_more_than_the_least():
    cluster = Cluster(nodes(1, cpu=8), queue("owner", 8))
    cluster.submit("borrower", pods(cpu=7))
    assert cluster.submit("job", defaulted(1, 7), queue="owner").placed == ["job"]
    assert cluster.assigned("job") == 1000 - RESERVE and cluster.runs("borrower")


def test_a_preemptor_gets_what_its_victim_frees():
    cluster = Cluster(nodes(1, cpu=8), queue("owner", 8))
    cluster.submit("borrower", defaulted(1, 8))
    assert victims(cluster.submit("job", defaulted(1, 8), queue="owner")) == ["borrower"]
    cluster.victims_exit()
    assert cluster.assigned("job") == 8000 - RESERVE


# Each gets a quarter, less its part of a reserve that shrinks as the GPUs are given out.
CAPS = {
    "the queue's limit, over its quota": ({"cpu": 8000}, {}, [1840, 1866, 1907, 1987]),
    "requests, over the quota's GPUs": (
        {},
        {"requests.cpu": 8000, GPUS: 32},
        [1920, 1946, 1987, 2000],
    ),
    "limits at twice the request": ({}, {"limits.cpu": 8000, GPUS: 32}, [919, 946, 987, 999]),
}


@pytest.mark.parametrize(("limits", "hard", "amounts"), CAPS.values(), ids=CAPS)
def test_a_limit_is_divided_among_the_gpus_that_it_covers(limits, hard, amounts):
    cluster = Cluster(nodes(8), queue("q", 32 if limits else 64, limits=limits))
    cluster.set_quota(hard)
    for number in range(4):
        job = defaulted(1, 8, limits={"cpu": 64_000})
        cluster.submit(f"job{number}", job, queue="q", namespace="team")
        cluster.restart()
    assert [cluster.assigned(id) for id in cluster.specs] == amounts


def test_a_pods_limit_shrinks_with_its_request():
    pod = pods(cpu=4, least={"cpu": 1000}, limits={"cpu": 10_000})
    assert pod.limits_at({"cpu": 2000}) == {"cpu": 5000}
    assert replace(pod, least_limits={"cpu": 4000}).limits_at({"cpu": 2000}) == {"cpu": 6000}


@pytest.mark.parametrize("restart", [False, True])
def test_slots_that_are_given_back_serve_the_next_claim(restart):
    cluster = Cluster(nodes(4), queue("q", 32, limits={"gpus": 32}))
    cluster.set_quota({GPUS: 32})
    options = {"queue": "q", "namespace": "team"}
    cluster.submit("job", pods(4, 8), **options)
    cluster.submit("next", pods(3, 8), **options)
    kept = cluster.states["job"].slots[2]
    cluster.add(replace(cluster.specs["job"], pod_sets=(pods(4, 8, given_back=(0, 1, 3)),)))
    assert (cluster.restart() if restart else cluster.schedule()).placed == ["next"]
    cluster.restart()
    assert cluster.states["job"].slots == (kept,) and cluster.guaranteed("job")
    assert cluster.status("q").used_gpus == 32


def test_a_pod_that_joins_a_borrower_does_not_evict_it():
    cluster = Cluster(nodes(2), queue("q", 8))
    cluster.submit("job", pods(2, 8), queue="q", name="team/job")
    assert not cluster.submit("more", pods(1, 8), queue="q", name="team/job", joins=True).evictions
    assert victims(cluster.submit("other", pods(1, 8), queue="q")) == ["job"]


def test_a_grown_gang_costs_all_of_its_gpus_as_a_victim():
    cluster = Cluster(nodes(4), queue("a", 16), queue("b", 16), queue("c"))
    cluster.submit("job", pods(2, 8), queue="a", name="team/job")
    cluster.submit("plain", pods(1, 8), queue="c")
    cluster.schedule(after=100)
    cluster.submit("more", pods(1, 8), queue="a", name="team/job", joins=True)
    assert victims(cluster.submit("owner", pods(1, 8), queue="b")) == ["plain"]


def test_a_grown_gangs_cost_counts_once_however_many_of_its_claims_are_evicted():
    cluster = Cluster(nodes(2), queue("owner", 16), queue("guest"))
    cluster.submit("job", pods(1, 3), queue="guest", name="team/job")
    cluster.submit("more", pods(1, 3), queue="guest", name="team/job", joins=True)
    cluster.submit("plain", pods(1, 8), queue="guest")
    assert victims(cluster.submit("whole", pods(1, 8), queue="owner")) == ["job", "more"]


def greedy(gpus):
    return pods(1, gpus, cpu=64, least={"cpu": 10})


def test_the_queues_of_a_namespace_share_its_quota():
    cluster = Cluster(nodes(4), *(queue(name, 8, namespaces=("team",)) for name in "ab"))
    cluster.set_quota({"requests.cpu": 32_000})
    for name in "ab":
        cluster.submit(name, greedy(8), queue=name, namespace="team")
    assert [cluster.assigned(id) for id in "ab"] == pytest.approx([16_000] * 2, rel=0.02)


NEXT = {"a higher priority": (8, 5), "a borrower": (8, 0), "a pod without GPUs": (0, 0)}


@pytest.mark.parametrize("cap", ["quota", "limit"])
@pytest.mark.parametrize(("gpus", "priority"), NEXT.values(), ids=NEXT)
def test_a_reserve_is_kept_under_a_limit_for_the_next_pod(cap, gpus, priority):
    cluster = Cluster(nodes(3), queue("q", 8, limits={"cpu": 32_000} if cap == "limit" else {}))
    cluster.set_quota({"requests.cpu": 32_000} if cap == "quota" else {})
    options = {"queue": "q", "namespace": "team"}
    cluster.submit("first", greedy(8), **options)
    assert cluster.assigned("first") > 31_000
    decisions = cluster.submit("next", greedy(gpus), priority=priority, **options)
    assert (decisions.placed, decisions.evictions) == (["next"], [])


@pytest.mark.parametrize("gpus", [0, 8])
def test_a_reserve_is_kept_on_a_node_for_eight_pods_without_gpus(gpus):
    cluster = Cluster(nodes(1, gpus, cpu=2))
    cluster.submit("first", greedy(gpus))
    cluster.fill("next", 8, greedy(0))
    assert [cluster.assigned(id) for id in cluster.specs] == [2000 - RESERVE] + [10] * 8


def test_nothing_is_kept_on_a_node_that_can_take_no_further_pod():
    cluster = Cluster(nodes(1, cpu=2, allocatable={"pods": 1}))
    cluster.submit("only", greedy(8))
    assert cluster.assigned("only") == 2000
