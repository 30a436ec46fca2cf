"""Idle owners as victims: ours and foreign ones, for our waiters and for foreign pods."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from scheduling.idle import abandon_eviction, offer_idle, record_eviction
from scheduling.models import Claim, IdleOffer, Preemption
from tests.scheduling.world import fresh

UNSCHEDULABLE = {
    "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
}


def offer(world, owner, *, pods=(), **fields):
    defaults = {"since": world.now, "expires_at": world.now + timedelta(hours=1)}
    return IdleOffer(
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
    offer_idle([offer(world, claim.holder, **fields)])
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


def test_a_withdrawn_offer_evicts_nothing(world):
    idle_claim(world)
    world.run()
    offer_idle([])
    world.submit(gpus=8)
    world.run()
    assert not Preemption.objects.exists()


def test_an_offer_that_nobody_renews_lapses(world):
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
    offer_idle([offer(world, claim.holder) for claim in claims])
    for _ in claims:
        world.submit(gpus=8)
    world.run()
    assert Preemption.objects.count() == 2

    world.later(minutes=1)
    world.run()
    assert Preemption.objects.count() == 3


def test_the_cap_counts_what_the_measuring_cycle_stops_during_a_pass(world):
    def stop_another_once_they_are_counted(execute, sql, *rest):
        result = execute(sql, *rest)
        if "COUNT" in sql and Preemption._meta.db_table in sql and rival.pk is None:
            rival.save()
        return result

    world.add_nodes(2)
    world.settings(idle={"maxEvictionsPerMinute": 2})
    claims = [world.submit(gpus=8), world.submit(gpus=8)]
    world.run()
    offer_idle([offer(world, claim.holder) for claim in claims])
    world.submit(gpus=8), world.submit(gpus=8)
    rival = Preemption(reason="Idle", created_at=world.now + timedelta(hours=1))
    with connection.execute_wrapper(stop_another_once_they_are_counted):
        world.run()
    assert Preemption.objects.count() == 2
    assert sorted(fresh(claim).state for claim in claims) == ["Evicting", "Placed"]


def test_a_foreign_owner_is_evicted_whole_and_its_cells_wait_for_its_pods(world):
    world.add_nodes(1)
    pods = [world.add_pod("n0", 4), world.add_pod("n0", 4)]
    offer_idle([offer(world, "owner-uid", pods=pods)])
    waiter = world.submit(gpus=8)
    world.run()
    record = Preemption.objects.get()
    assert (record.victim, record.victim_title, record.gpus) == ("owner-uid", "others/notebook", 8)
    assert record.foreign_pods == [pod.uid for pod in pods]

    offer_idle([])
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
    offer_idle([offer(world, "owner-uid", pods=[world.add_pod("n0", 4)])])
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


def test_an_eviction_with_no_waiter_is_closed_when_the_victim_is_gone(world):
    claim = idle_claim(world)
    record = Preemption(victim=str(claim.holder), reason="Idle", created_at=timezone.now())
    record_eviction(record)
    world.run()
    assert fresh(record).finished_at is None
    world.finish(claim)
    world.run()
    assert fresh(record).finished_at
