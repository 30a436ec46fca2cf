"""Idle owners as victims: ours and foreign ones, for our waiters and for foreign pods."""

from datetime import timedelta

import pytest

from scheduling.idle import abandon_eviction, set_idle_candidates
from scheduling.models import Claim, IdleCandidate, Preemption
from tests.scheduling.world import fresh

UNSCHEDULABLE = {
    "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
}

ALWAYS = {"stop_message": "Its idle policy is Always."}


def candidate(world, owner, *, pods=(), **fields):
    defaults = {"since": world.now, "expires_at": world.now + timedelta(hours=1)}
    return IdleCandidate(
        owner=str(owner),
        title="others/notebook",
        pods=[pod.uid for pod in pods],
        evidence={"utilization": 0},
        **defaults | fields,
    )


def idle_claim(world, **fields):
    world.add_nodes(1)
    claim = world.submit(gpus=8)
    world.run()
    set_idle_candidates([candidate(world, claim.holder, **fields)])
    return claim


def test_an_idle_claim_is_ended_only_for_a_waiter(world):
    claim = idle_claim(world)
    world.run()
    assert fresh(claim).state == Claim.State.PLACED

    waiter = world.submit(gpus=8)
    world.run()
    record = fresh(claim).eviction
    assert (record.reason, record.requeue, record.evidence) == ("Idle", False, {"utilization": 0})
    world.stop_victims()
    world.run()
    assert fresh(waiter).state == Claim.State.PLACED


def test_a_withdrawn_candidate_evicts_nothing(world):
    idle_claim(world)
    world.run()
    set_idle_candidates([])
    world.submit(gpus=8)
    world.run()
    assert not Preemption.objects.exists()


def test_a_candidate_that_nobody_renews_lapses(world):
    idle_claim(world)
    world.run()
    world.later(hours=2)
    world.submit(gpus=8)
    world.run()
    assert not Preemption.objects.exists()


def test_a_later_attempt_inherits_no_idleness(world):
    idle_claim(world, since=world.now - timedelta(minutes=1))
    world.submit(gpus=8)
    world.run()
    assert not Preemption.objects.exists()


def test_report_only_records_once_and_stops_nothing(world):
    claim = idle_claim(world, report_only=True)
    world.submit(gpus=8)
    world.run()
    world.restart()
    world.run()
    record = Preemption.objects.get()
    assert record.report_only and record.finished_at
    assert fresh(claim).state == Claim.State.PLACED


def test_evictions_a_minute_are_capped(world):
    world.add_nodes(3)
    world.settings(idle={"maxEvictionsPerMinute": 2})
    claims = [world.submit(gpus=8) for _ in range(3)]
    world.run()
    set_idle_candidates([candidate(world, claim.holder) for claim in claims])
    for _ in claims:
        world.submit(gpus=8)
    world.run()
    assert Preemption.objects.count() == 2

    world.later(minutes=1)
    world.run()
    assert Preemption.objects.count() == 3


def test_always_and_on_pressure_share_the_cap_without_a_rebuild(world):
    world.add_nodes(3)
    world.settings(idle={"maxEvictionsPerMinute": 2})
    always, *claims = [world.submit(gpus=8) for _ in range(3)]
    world.run()
    session = world.scheduler.session
    on_pressure = [candidate(world, claim.holder) for claim in claims]
    set_idle_candidates([*on_pressure, candidate(world, always.holder, **ALWAYS)])
    world.submit(gpus=8), world.submit(gpus=8)
    world.run()
    assert Preemption.objects.count() == 2
    assert Preemption.objects.get(preemptor="").victim == str(always.holder)
    assert sorted(fresh(claim).state for claim in claims) == ["Evicting", "Placed"]
    assert world.scheduler.session is session


def test_a_foreign_owner_is_evicted_whole_and_its_cells_wait_for_its_pods(world):
    world.add_nodes(1)
    pods = [world.add_pod("n0", 4), world.add_pod("n0", 4)]
    set_idle_candidates([candidate(world, "owner-uid", pods=pods)])
    waiter = world.submit(gpus=8)
    world.run()
    record = Preemption.objects.get()
    assert (record.victim, record.victim_title, record.gpus) == ("owner-uid", "others/notebook", 8)
    assert record.foreign_pods == [pod.uid for pod in pods]

    set_idle_candidates([])
    world.remove_pod(pods[0])
    world.restart()
    world.run()
    assert (fresh(waiter).waiting["reason"], fresh(record).finished_at) == ("Preempting", None)

    world.remove_pod(pods[1])
    world.run()
    assert fresh(waiter).state == Claim.State.PLACED
    assert Preemption.objects.get().finished_at


@pytest.mark.parametrize("foreign_waiter", [False, True])
def test_a_waiter_lets_go_of_a_foreign_victim_that_cannot_be_stopped(world, foreign_waiter):
    world.add_nodes(1)
    set_idle_candidates([candidate(world, "owner-uid", pods=[world.add_pod("n0", 4)])])
    if foreign_waiter:
        world.add_pod("", 8, status=UNSCHEDULABLE)
    else:
        world.submit(gpus=8)
    world.run()
    abandon_eviction(Preemption.objects.get(), "Forbidden")
    small = world.submit(gpus=4)
    world.run()
    assert fresh(small).state == Claim.State.PLACED


def test_an_unschedulable_foreign_pod_is_demand_where_it_could_run(world):
    claim = idle_claim(world)
    world.add_pod("", 8)  # kube-scheduler has not yet tried it
    world.add_pod("", 8, status=UNSCHEDULABLE, constraints={"nodeSelector": {"pool": "other"}})
    world.run()
    assert not Preemption.objects.exists()

    pod = world.add_pod("", 8, status=UNSCHEDULABLE)
    world.run()
    record = fresh(claim).eviction
    assert (record.preemptor, record.preemptor_title) == (pod.uid, str(pod))


def test_an_eviction_with_no_waiter_is_made_once_and_closed_when_the_victim_is_gone(world):
    claim = idle_claim(world, **ALWAYS)
    world.run()
    world.restart()
    world.run()
    record = Preemption.objects.get()
    assert (record.message, record.finished_at) == (ALWAYS["stop_message"], None)
    world.finish(claim)
    world.run()
    assert fresh(record).finished_at


def test_an_owner_that_has_gone_meanwhile_is_not_evicted(world):
    claim = idle_claim(world)
    pod = world.add_pod("n0", 0)
    owners = {claim.holder: [], "owner-uid": [pod]}
    set_idle_candidates([candidate(world, uid, pods=owners[uid], **ALWAYS) for uid in owners])
    world.finish(claim), world.remove_pod(pod)
    world.run()
    assert not Preemption.objects.exists()


def test_a_waiter_counts_on_the_gpus_of_a_foreign_owner_that_stops_anyway(world):
    world.add_nodes(2)
    pods = [world.add_pod("n0", 8), world.add_pod("n1", 8)]
    spared = candidate(world, "spared", pods=pods[:1])
    set_idle_candidates([spared, candidate(world, "always", pods=pods[1:], **ALWAYS)])
    waiter = world.submit(gpus=8)
    world.run()
    assert Preemption.objects.get().victim == "always"
    world.remove_pod(pods[1])
    world.run()
    assert fresh(waiter).state == Claim.State.PLACED


def test_observe_mode_only_reports_and_looks_for_victims_once_a_minute(world):
    world.add_nodes(3)
    world.settings(mode="observe")
    first, second, stale = ([world.add_pod(f"n{index}", 8)] for index in range(3))
    candidates = [candidate(world, "stale", pods=stale, **ALWAYS)]
    world.submit(gpus=8)

    def reported_with(owner, pods):
        set_idle_candidates([*candidates, candidate(world, owner, pods=pods, report_only=True)])
        world.run()
        return sorted(Preemption.objects.values_list("victim", "report_only"))

    assert reported_with("first", first) == reported_with("second", second) == [("first", True)]
    world.later(minutes=1)
    assert reported_with("second", second) == [("first", True), ("second", True)]
