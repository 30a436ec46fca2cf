"""ResourceQuotas: a gang starts only when all of its pods will be admitted."""

from dataclasses import replace

import pytest

from scheduling.engine import GpuPool, NamespaceSpec, Phase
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

TEAM = {"namespace": "team"}
GATED = {**TEAM, "pods_exist": True}


def test_the_second_gang_waits_whole_and_then_runs():
    cluster = Cluster(nodes(6))
    cluster.set_quota({GPUS: 24})
    cluster.fill("job", 2, pods(2, 8), **TEAM)
    cluster.submit("elsewhere", pods(2, 8), namespace="other")
    cluster.restart()
    wait = cluster.waits["job1"]
    assert (wait.reason, wait.blocked_by) == ("NamespaceQuota", ("job0",))
    assert wait.message == (
        f"Needs 16 of {GPUS}; the ResourceQuota compute of namespace team allows 24, "
        "with 16 in use."
    )
    assert cluster.runs("elsewhere")
    assert cluster.engine.preview_claim(gang("x", pods(2, 8), **TEAM), 9).wait == wait
    assert cluster.finish("job0").placed == ["job1"]


@pytest.mark.parametrize(
    ("entry", "each"),
    [("requests.cpu", 1000), ("limits.memory", GIB), ("pods", 1), ("requests.example.com/nic", 2)],
)
def test_each_kind_of_entry_counts_unmanaged_pods_too(entry, each):
    cluster = Cluster(nodes(1, allocatable={"example.com/nic": 8}))
    cluster.set_quota({entry: 3 * each}, others={entry: each})
    pair = pods(2, cpu=1, requests={"example.com/nic": 2}, limits={"memory": GIB})
    cluster.fill("job", 2, pair, **TEAM)
    assert cluster.runs("job0") and cluster.waits["job1"].reason == "NamespaceQuota"
    cluster.set_quota({entry: 4 * each}, others={entry: each})
    assert not cluster.runs("job1")
    assert cluster.set_quota({entry: 4 * each}).placed == ["job1"]


def test_a_claim_larger_than_the_quota_is_inadmissible_and_blocks_nobody():
    cluster = Cluster(nodes(4), queue("q", 32, strict_order=True))
    cluster.set_quota({GPUS: 8})
    cluster.submit("huge", pods(2, 8), queue="q", **TEAM)
    assert cluster.submit("small", queue="q", **TEAM).placed == ["small"]
    assert cluster.waits["huge"].message.endswith("allows only 8 in all.")
    assert cluster.set_namespace(NamespaceSpec("team")).placed == ["huge"]


def test_a_quota_counts_only_pods_in_its_scopes():
    cluster = Cluster(nodes(1))
    cluster.set_quota({"pods": 0}, scopes=(("PriorityClass", "In", ("high",)),))
    for name in ("high", "low"):
        cluster.submit(name, pods(quota_scopes={"PriorityClass": name}), **TEAM)
    assert cluster.in_phase(Phase.PLACED) == ["low"]


def test_pods_that_exist_are_not_counted_twice():
    cluster = Cluster(nodes(1))
    cluster.set_quota({GPUS: 8})
    assert cluster.submit("gated", pods(1, 4), **GATED).placed == ["gated"]
    assert cluster.submit("job", pods(1, 4), **TEAM).placed == ["job"]


def test_pods_that_exist_need_no_room_in_the_quota():
    cluster = Cluster(nodes(1))
    cluster.set_quota({GPUS: 8}, others={GPUS: 8})
    assert cluster.submit("gated", pods(1, 8), **GATED).placed == ["gated"]


def test_pods_that_exist_use_the_quota_while_they_wait():
    cluster = Cluster(nodes(1), queue("held", held=True))
    cluster.set_quota({GPUS: 8})
    cluster.submit("gated", queue="held", **GATED)
    cluster.submit("job", pods(1, 8), **TEAM)
    assert cluster.waits["job"].blocked_by == ("gated",)
    assert cluster.finish("gated").placed == ["job"]


def test_a_gang_takes_the_vendor_that_the_quota_has_room_for():
    amd = replace(node("amd"), gpus=(GpuPool("mi300x", 8, "", "amd", "amd.com/gpu"),))
    cluster = Cluster([*nodes(2), amd])
    cluster.set_quota({GPUS: 0, "requests.amd.com/gpu": 4})
    cluster.fill("job", 2, pods(1, 4), **TEAM)
    assert cluster.where("job0") == ["amd"] and cluster.waits["job1"].reason == "NamespaceQuota"


VICTIMS = {"a lower priority": {"queue": "owner"}, "a borrower": {"queue": "guest", "priority": 9}}


@pytest.mark.parametrize("options", VICTIMS.values(), ids=VICTIMS)
def test_room_is_made_in_the_quota_and_used_once_admission_has_seen_it(options):
    cluster = Cluster(nodes(4), queue("owner", 32), queue("guest"))
    cluster.set_quota({GPUS: 16})
    cluster.submit("victim", pods(2, 8), **options, **TEAM)
    assert victims(cluster.submit("job", pods(1, 8), queue="owner", priority=5, **TEAM)) == [
        "victim"
    ]
    assert cluster.waits["job"].blocked_by == ("victim",)
    cluster.set_quota({GPUS: 16}, unexplained={GPUS: 16})
    cluster.victims_exit()
    cluster.restart()
    assert cluster.states["job"].phase is Phase.RESERVING
    assert cluster.waits["job"].reason == "NamespaceQuota"
    assert cluster.set_quota({GPUS: 16}).placed == ["job"]


def test_nothing_is_evicted_in_vain_or_for_a_status_that_lags():
    cluster = Cluster(nodes(4))
    cluster.set_quota({GPUS: 16})
    cluster.submit("low", pods(1, 8), **TEAM)
    cluster.set_quota({GPUS: 16}, unexplained={GPUS: 8})
    assert not cluster.submit("job", pods(1, 8), priority=5, **TEAM).evictions
    assert not cluster.set_quota({GPUS: 16}, others={GPUS: 9}).evictions
    assert not cluster.runs("job")


def test_a_claim_that_is_stopping_still_counts():
    cluster = Cluster(nodes(2))
    cluster.set_quota({GPUS: 8})
    cluster.fill("job", 2, pods(1, 8), **TEAM)
    cluster.engine.stop("job0")
    assert not cluster.schedule().placed
    assert cluster.finish("job0").placed == ["job1"]


def test_small_claims_stop_overtaking_one_that_starves_for_the_quota():
    cluster = Cluster(nodes(8), starvation_seconds=60)
    cluster.set_quota({GPUS: 16})
    cluster.submit("running", **TEAM)
    cluster.submit("large", pods(2, 8), **TEAM)
    assert cluster.submit("early", **TEAM).placed == ["early"]
    cluster.schedule(after=60)
    cluster.submit("late", **TEAM)
    assert cluster.waits["late"].reason == "BehindOthers"
    assert cluster.finish("running", "early").placed == ["large"]


ORDERS = {
    "a backfill reservation": {},
    "strict order": {"strict_order": True},
    "a limit": {"limits": {"gpus": 16}},
}


@pytest.mark.parametrize("options", ORDERS.values(), ids=ORDERS)
def test_a_gated_pod_overtakes_the_claim_that_it_keeps_out_of_the_quota(options):
    cluster = Cluster(nodes(2), queue("q", 16, **options), starvation_seconds=60)
    cluster.set_quota({GPUS: 16})
    own = {"queue": "q", "borrow": False}
    cluster.submit("running", pods(1, 8), **own, **TEAM)
    cluster.submit("large", pods(2, 8), **own, **TEAM)
    cluster.schedule(after=60)
    cluster.submit("between", pods(3, 4), **own, **TEAM)
    cluster.submit("alike", **own, **TEAM)
    cluster.schedule(after=60)
    assert cluster.submit("gated", **own, **GATED).placed == ["gated"]
    assert cluster.finish("running", "gated").placed == ["large"]


def test_a_gated_pod_keeps_its_place_behind_a_claim_that_waits_only_for_gpus():
    cluster = Cluster(nodes(2), queue("q", 16, strict_order=True))
    cluster.set_quota({GPUS: 32})
    cluster.submit("running", pods(1, 8), queue="q", **TEAM)
    cluster.submit("large", pods(2, 8), queue="q", **TEAM)
    cluster.submit("gated", queue="q", **GATED)
    assert cluster.waits["gated"].reason == "BehindOthers"
    assert cluster.set_quota({GPUS: 16}).placed == ["gated"]


def test_two_strict_queues_do_not_block_each_others_gated_pods():
    cluster = Cluster(nodes(2), *(queue(name, 8, strict_order=True) for name in "ab"))
    for name, other in ("ab", "ba"):
        cluster.set_quota({GPUS: 8}, namespace=name)
        cluster.specs |= {
            f"large-{name}": gang(f"large-{name}", pods(1, 8), queue=name, namespace=name),
            name: gang(name, pods(), queue=name, namespace=other, pods_exist=True, queued_at=1),
        }
    for spec in list(cluster.specs.values()):
        cluster.add(spec)
    assert sorted(cluster.schedule().placed) == ["a", "b"]


BORROWERS = {
    "CPU only": (pods(1, 0, cpu=32), {"priority": -1}),
    "adopted": (pods(1, 8, cpu=32), {"pods_exist": True}),
    "overdue": (pods(1, 8, cpu=32), {"duration": 0.5}),
}


@pytest.mark.parametrize(("pod_set", "options"), BORROWERS.values(), ids=BORROWERS)
def test_any_borrower_that_fills_the_quota_gives_way(pod_set, options):
    cluster = Cluster(nodes(2), queue("owner", 8), queue("guest"))
    cluster.set_quota({"requests.cpu": 32_000})
    cluster.submit("borrower", pod_set, queue="guest", **options, **TEAM)
    cluster.restart()
    assert victims(cluster.submit("job", pods(1, 8, cpu=8), queue="owner", **TEAM)) == ["borrower"]
    assert cluster.states["job"].phase is Phase.RESERVING
    assert cluster.finish("borrower").placed == ["job"]


def test_a_gated_borrower_gives_way_only_once_stopping_it_frees_the_quota():
    cluster = Cluster(nodes(2), queue("owner", 8), queue("guest"))
    cluster.set_quota({GPUS: 8})
    cluster.add(gang("borrower", pods(1, 8), queue="guest", **GATED))
    assert cluster.submit("job", pods(1, 8), queue="owner", **TEAM).placed == ["borrower"]
    assert victims(cluster.schedule()) == ["borrower"]


def test_a_queues_own_cpu_only_work_is_not_evicted_for_the_quota_by_a_lower_priority():
    cluster = Cluster(nodes(2), queue("q", 8))
    cluster.set_quota({"requests.cpu": 32_000})
    cluster.submit("high", pods(1, 0, cpu=32), queue="q", priority=5, **TEAM)
    assert not cluster.submit("job", pods(1, 8, cpu=8), queue="q", **TEAM).evictions


def test_no_backfill_reservation_while_unmanaged_pods_fill_the_quota():
    cluster = Cluster(nodes(2), queue("q", 16), starvation_seconds=60)
    cluster.set_quota({GPUS: 16})
    own = {"queue": "q", "borrow": False, **TEAM}
    cluster.submit("running", **own)
    cluster.submit("large", pods(2, 8), **own)
    cluster.schedule(after=60)
    assert not cluster.submit("small", **own).placed
    assert cluster.set_quota({GPUS: 16}, others={GPUS: 8}).placed == ["small"]


@pytest.mark.parametrize("restart", [False, True])
def test_evicting_a_job_frees_the_quota_of_the_pod_that_waits_to_join_it(restart):
    cluster = Cluster(nodes(1), queue("q", 8))
    cluster.set_quota({GPUS: 16})
    job = {"queue": "q", "name": "team/low"}
    cluster.submit("low", pods(1, 8), **job, **TEAM)
    for id in ("second", "third"):
        cluster.submit(id, pods(1, 8), joins=True, **job, **GATED)
    assert victims(cluster.submit("high", pods(1, 8), queue="q", priority=9, **TEAM)) == ["low"]
    assert not (cluster.restart() if restart else cluster.schedule()).states
    assert cluster.states["high"].phase is Phase.RESERVING
    assert cluster.finish("low", "second", "third").placed == ["high"]


def test_a_change_of_usage_retries_nothing_unless_the_namespace_has_a_claim_waiting():
    cluster = Cluster(nodes(1))
    cluster.set_quota({"pods": 8})
    cluster.fill("job", 2, pods(1, 8), namespace="other")
    assert cluster.set_quota({"pods": 8}, others={"pods": 1}).attempts == 0
    cluster.submit("waiting", **TEAM)
    assert cluster.set_quota({"pods": 8}, others={"pods": 2}).attempts > 0
    cluster.finish("waiting")
    assert cluster.set_quota({"pods": 8}, others={"pods": 3}).attempts == 0
