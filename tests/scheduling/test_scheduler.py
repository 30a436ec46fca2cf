"""What a claim's holder sees of the scheduler."""

import uuid
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.cluster import labels
from controlplane.cluster.inventory import health
from controlplane.cluster.models import Node, NodeProblem
from scheduling.claims import requeue_claim, submit_claim, update_claim
from scheduling.feasibility import NEVER_FITS, check_feasible
from scheduling.models import Allocation, Change, Claim, Preemption, Queue
from scheduling.signals import claims_changed
from tests.scheduling.world import GPU, demand, fresh, nodes_of

WAITING, PLACED, EVICTING = Claim.State


@pytest.fixture
def announced():
    """The claims that `claims_changed` has named."""
    claims = []

    def note(sender, **sent):
        claims.extend(sent["claims"])

    claims_changed.connect(note)
    yield claims
    claims_changed.disconnect(note)


def test_a_gang_is_placed_whole_and_its_slots_say_what_to_render(world, announced):
    world.add_nodes(2)
    claim = world.submit(gpus=8, pods=2)
    world.run()

    assert (fresh(claim).state, claim.placements, claim.guaranteed) == (PLACED, 1, True)
    assert nodes_of(claim) == ["n0", "n1"]
    slot = claim.slots[0]
    assert (slot["gpus"], slot["model"], slot["resource"]) == (8, "h100", GPU)
    assert announced == [claim]
    assert not Change.objects.exists()


def test_a_waiter_says_why_and_starts_when_room_appears(world):
    world.add_nodes(3)
    first, second = world.submit(gpus=8, pods=2), world.submit(gpus=8, pods=2)
    world.run()
    assert fresh(second).state == WAITING
    assert "16" in second.waiting["message"]
    assert second.waiting["blockedBy"] == [str(first.holder)]
    assert (world.status("default")["usedGpus"], world.status("default")["pending"]) == (16, 1)

    world.finish(first)
    world.run()
    assert (fresh(second).state, second.waiting) == (PLACED, None)
    assert set(Allocation.objects.values_list("claim", flat=True)) == {second.uid}


def test_nothing_is_decided_before_the_first_list_ends(world):
    world.add_nodes(1, listed=False)
    claim = world.submit()
    world.run()
    assert fresh(claim).waiting["reason"] == "ClusterNotListed"
    assert world.status("default")["quotaGpus"] is None

    world.finish_listing()
    world.run()
    assert fresh(claim).state == PLACED


def test_observe_mode_neither_starts_nor_drains(world):
    (node,) = world.add_nodes(1)
    running = world.submit()
    world.run()
    world.settings(mode="observe")
    waiter = world.submit()
    health.quarantine(node, actor=None, drain_at=world.now)
    world.run()
    assert (fresh(running).state, fresh(waiter).waiting["reason"]) == (PLACED, "ObserveMode")

    health.release(node, actor=None)
    world.settings(mode="manage")
    world.run()
    assert (fresh(running).state, fresh(waiter).state) == (PLACED, PLACED)


def test_an_owner_takes_back_exactly_what_it_needs_and_the_victims_run_again(world):
    world.add_nodes(4)
    world.queue("a", 16)
    world.queue("b", 16)
    world.settings(scheduling={"borrowerGracePeriod": "45s"})
    for _ in range(32):
        world.submit("a")
    world.run()
    gang = world.submit("b", gpus=8, pods=2)
    world.run()

    assert (fresh(gang).state, gang.waiting["reason"]) == (WAITING, "Preempting")
    assert Allocation.objects.filter(claim=gang, reserved=True).count() == 2
    records = Preemption.objects.under_way()
    assert len(records) == 16
    told = {(p.reason, p.preemptor, p.victim_queue, p.requeue, p.grace_seconds) for p in records}
    assert told == {("Borrowed", str(gang.holder), "a", True, 45)}

    victims = world.stop_victims()
    world.run()
    assert (fresh(gang).state, gang.guaranteed) == (PLACED, True)
    assert {(fresh(v).state, v.eviction, v.placements) for v in victims} == {(WAITING, None, 1)}
    assert not Preemption.objects.under_way().exists()

    world.finish(gang)
    world.run()
    assert {(fresh(victim).state, victim.placements) for victim in victims} == {(PLACED, 2)}


def test_a_preemption_under_way_survives_a_restart_and_is_not_repeated(world):
    world.add_nodes(1)
    low = world.submit(gpus=8)
    world.run()
    high = world.submit(gpus=8, priority=10)
    world.run()
    world.restart()
    world.run()
    assert (fresh(low).state, Preemption.objects.count()) == (EVICTING, 1)
    assert low.eviction.grace_seconds is None  # only a borrower's grace is capped

    world.restart()
    world.finish(low)
    world.run()
    assert fresh(high).state == PLACED
    assert Preemption.objects.get().finished_at is not None
    assert not Allocation.objects.exclude(claim=high).exists()


def test_a_repeated_requeue_cannot_take_away_the_next_placement(world):
    world.add_nodes(2)
    claim = world.submit(gpus=8)
    world.run()
    stale, (failed,) = Claim.objects.get(), nodes_of(claim)
    requeue_claim(claim, avoid_nodes=[failed])
    assert fresh(claim).state == WAITING
    world.run()
    requeue_claim(stale)
    world.run()

    assert (fresh(claim).state, claim.placements) == (PLACED, 2)
    assert nodes_of(claim) != [failed]


def test_lowering_a_quota_stops_nothing_and_raising_it_promotes_in_place(world):
    world.add_nodes(2)
    world.queue("a", 16)
    claims = [world.submit("a", gpus=8) for _ in range(2)]
    world.run()
    world.queue("a", 8)
    world.run()
    assert sorted(fresh(claim).guaranteed for claim in claims) == [False, True]
    assert (world.status("a")["usedGpus"], world.status("a")["borrowedGpus"]) == (8, 8)

    world.queue("a", 16)
    world.run()
    assert {(fresh(c).state, c.placements, c.guaranteed) for c in claims} == {(PLACED, 1, True)}
    assert not Preemption.objects.exists()


def test_a_queues_options_apply_to_claims_that_are_already_there(world):
    world.add_nodes(2)
    world.queue("a", 8)
    low = world.submit("a", gpus=8)
    world.run()
    world.queue("a", 8, hold=True, lazyPreemption=True)
    high = world.submit("a", gpus=8, priority=10, borrow=False)
    world.run()
    assert fresh(high).waiting["reason"] == "QueueHeld"

    world.queue("a", 8, lazyPreemption=True)
    world.run()
    assert (fresh(high).state, high.guaranteed) == (PLACED, True)
    assert (fresh(low).state, low.guaranteed) == (PLACED, False)


def test_an_overdue_claim_ends_only_for_a_waiter_that_has_waited_long_enough(world):
    world.add_nodes(1)
    claim = world.submit(gpus=8)
    world.run()
    update_claim(fresh(claim), duration=60.0)
    world.later(minutes=10)
    world.run()
    assert fresh(claim).state == PLACED
    assert abs(claim.overdue_at - claim.placed_at - timedelta(minutes=1)) < timedelta(seconds=1)

    world.submit(gpus=8)
    world.run()
    assert fresh(claim).state == PLACED
    world.later(minutes=5)
    world.run()
    assert (fresh(claim).eviction.reason, claim.eviction.requeue) == ("Overdue", False)


def test_quarantine_alone_moves_nothing_and_a_deadline_drains_when_it_comes(world):
    world.add_nodes(4, per_rack=4)
    gang = world.submit(gpus=8, pods=2)
    world.run()
    sick, well = nodes_of(gang)
    health.quarantine(Node.objects.get(name=sick), actor=None)
    world.run()
    assert fresh(gang).state == PLACED

    deadline = world.now + timedelta(hours=1)
    health.quarantine(Node.objects.get(name=sick), actor=None, message="Fan", drain_at=deadline)
    world.run()
    assert fresh(gang).state == PLACED
    world.later(hours=1)
    world.run()
    assert (fresh(gang).state, gang.eviction.reason) == (EVICTING, "Drain")
    assert f"Node {sick} is being drained: Fan." in gang.eviction.message

    world.stop_victims()
    world.run()
    assert well in nodes_of(gang) and sick not in nodes_of(gang)


def test_two_faults_under_one_gang_evict_it_once(world):
    world.add_nodes(2)
    world.queue("a", 16)
    gang = world.submit("a", gpus=8, pods=2)
    world.run()
    for node in ("n0", "n1"):
        health.raise_problem(node, NodeProblem.Reason.HARDWARE_FAULT, "XID 79", subject="0")
    world.run()
    assert Preemption.objects.get().reason == "HardwareFault"

    world.stop_victims()
    world.run()
    assert fresh(gang).state == WAITING
    assert world.status("a")["shortfallGpus"] == 16


def test_a_taint_that_kubernetes_lifts_by_itself_only_delays_work(world):
    world.add_nodes(1)
    world.change_node(
        "n0", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    )
    assert check_feasible(None, demand(8)) is None
    claim = world.submit(gpus=8)
    world.run()
    assert fresh(claim).waiting["reason"] not in NEVER_FITS

    world.change_node("n0", taints=[])
    world.run()
    assert fresh(claim).state == PLACED


def test_a_waiter_learns_when_the_cluster_can_no_longer_hold_it(world):
    world.add_nodes(2)
    world.submit(gpus=1)
    gang = world.submit(gpus=8, pods=2)
    world.run()
    world.change_node("n1", managed=False)
    world.run()
    assert fresh(gang).waiting["reason"] == "InsufficientGPUs"
    world.remove_node("n0")
    world.run()
    assert fresh(gang).waiting["reason"] == "NoGPUs"


def test_what_can_never_run_is_told_from_what_must_wait(world):
    assert check_feasible(None, demand(8)) is None  # nothing is known yet
    world.finish_listing()
    assert check_feasible(None, demand(8))[0] == "NoGPUs"
    world.add_nodes(1)
    world.add_pod("n0", 8)
    assert check_feasible(None, demand(8)) is None
    assert check_feasible(None, demand(9))[0] == "InsufficientGPUs"
    assert check_feasible(None, demand(8, pods=2))[0] == "InsufficientGPUs"
    world.add_nodes(1)
    assert check_feasible(None, demand(8, pods=2)) is None


def test_a_pinned_cell_that_the_queue_lacks_is_refused(world):
    world.add_nodes(2)
    queue = world.queue("a", quota=[{"pinned": {"name": "n0"}}])
    assert check_feasible(queue, demand(8, pinned="n0")) is None
    assert "it has n0" in check_feasible(queue, demand(8, pinned="n1"))[1]


def test_a_starving_gang_starts_although_small_claims_keep_coming(world):
    world.add_nodes(1)
    world.queue("a", 8, starvationTimeout="10m")
    running = [world.submit("a", gpus=4)]
    world.run()
    gang = world.submit("a", gpus=8)
    for _ in range(6):
        running.append(world.submit("a", gpus=4))
        world.run()
        world.finish(running.pop(0))
        world.later(minutes=4)
        world.run()
        world.stop_victims()
        world.run()
    assert fresh(gang).state == PLACED
    assert gang.placed_at - gang.queued_at > timedelta(minutes=10)


def test_a_foreign_pod_occupies_its_gpus_until_it_goes(world):
    world.add_nodes(1)
    pod = world.add_pod("n0", 1)
    claim = world.submit(gpus=8)
    world.run()
    assert fresh(claim).state == WAITING
    assert world.status("default")["shortfallGpus"] > 0

    world.remove_pod(pod)
    world.run()
    assert fresh(claim).state == PLACED


def test_our_own_pod_counts_once_while_claimed_and_as_foreign_afterwards(world):
    world.add_nodes(1)
    first = world.submit(gpus=4)
    world.run()
    pod = world.add_pod("n0", 4, workload_uid=first.holder, labels={labels.POD_SET: "worker"})
    assert not Change.objects.exists()
    second = world.submit(gpus=4)
    world.run()
    assert fresh(second).state == PLACED

    world.finish(first)
    third = world.submit(gpus=4)
    world.run()
    assert fresh(third).state == WAITING
    world.remove_pod(pod)
    world.run()
    assert fresh(third).state == PLACED


def test_a_pod_that_outlives_its_attempt_keeps_its_gpus(world):
    world.add_nodes(2)
    claim = world.submit(gpus=8)
    world.run()
    (node,) = nodes_of(claim)
    world.add_pod(node, 8, workload_uid=claim.holder, labels={labels.POD_SET: "worker"})
    requeue_claim(claim, keep_nodes=True)
    world.run()
    assert (fresh(claim).placements, node in nodes_of(claim)) == (2, False)


def test_positions_follow_priority_and_age_within_each_queue(world, django_assert_num_queries):
    world.queue("a")
    old, young, urgent = world.submit(), world.submit(), world.submit(priority=5)
    other, replica = world.submit("a"), world.submit(holder=old.holder)
    wanted = [old.holder, young.holder, urgent.holder, other.holder, replica.holder, uuid.uuid4()]
    with django_assert_num_queries(1):
        positions = Claim.objects.positions(wanted)
    assert positions == {urgent.holder: 1, old.holder: 2, young.holder: 3, other.holder: 1}
    alone = [Claim.objects.positions([holder]).get(holder) for holder in wanted]
    assert alone == [positions.get(holder) for holder in wanted]


def test_a_queue_that_moves_up_is_not_rewritten(world, announced):
    world.add_nodes(1)
    claims = [world.submit(gpus=8) for _ in range(300)]
    world.run()
    announced.clear()
    world.finish(claims[0])
    world.run()
    assert fresh(claims[1]).state == PLACED
    assert len(announced) < 100
    assert Claim.objects.positions([claims[-1].holder]) == {claims[-1].holder: 298}


def test_a_cycle_makes_as_many_queries_for_sixty_claims_as_for_two(world):
    world.add_nodes(8)
    world.run()

    def queries_to_place(count):
        for _ in range(count):
            world.submit()
        world.later(minutes=1)
        with CaptureQueriesContext(connection) as queries:
            world.scheduler.step(world.now)
        assert not Claim.objects.waiting().exists()
        return sum("scheduling_lease" not in query["sql"] for query in queries)

    assert queries_to_place(60) == queries_to_place(2)


def test_timers_that_are_close_share_a_cycle_when_there_are_many_claims(world):
    world.add_nodes(1)
    world.run()
    start, queue = world.now, Queue.objects.get()
    for number in range(100):
        queued_at = start + timedelta(milliseconds=number)
        submit_claim(
            holder=uuid.uuid4(), title="t", queue=queue, demand=demand(8), queued_at=queued_at
        )
    world.run()
    passes, now = 0, start + timedelta(minutes=4)
    while world.scheduler.session.due_at:
        now = max(now, world.scheduler.session.due_at)
        passes += world.scheduler.step(now)
    assert 5 <= passes <= 8, "100 ms of timers, a pass every 20 ms"


def test_with_nothing_changing_it_writes_nothing_not_even_after_a_restart(world, announced):
    world.add_nodes(1)
    world.submit(gpus=8)
    world.submit(gpus=8)
    world.run()
    announced.clear()
    assert not world.scheduler.step(world.now)
    world.restart()
    world.run()
    assert announced == []


def test_on_a_large_cluster_a_queues_figures_follow_a_placement_by_one_cycle(world):
    world.add_nodes(500, per_rack=20)
    world.run()
    used = []
    for _ in range(2):  # placements without a break must not put them off for ever
        claim = world.submit(gpus=8)
        world.later(minutes=10)
        world.scheduler.step(world.now)
        assert fresh(claim).state == PLACED
        used.append(Queue.objects.get(name="default").status["usedGpus"])
    assert used == [0, 16]
