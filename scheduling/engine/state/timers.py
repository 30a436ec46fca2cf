"""What changes with time alone."""

import heapq

from scheduling.engine.cycle.reservations import FOREIGN_GRACE_SECONDS
from scheduling.engine.hardware.nodes import Stage
from scheduling.engine.results import Phase
from scheduling.engine.state.claims import Claim, Foreign
from scheduling.engine.state.cluster_state import ClusterState


def advance(cluster: ClusterState, now: float) -> None:
    cluster.now = now
    if cluster.replan_at is not None and now >= cluster.replan_at:
        cluster.layout_stale = True
    due = False
    while cluster.timers and cluster.timers[0][0] <= now:
        id = heapq.heappop(cluster.timers)[1]
        if claim := cluster.claims.get(id):
            _check_duration(cluster, claim)
            due |= _may_open_a_way(cluster, claim)
        elif owner := cluster.foreign.get(id):
            _check_foreign(cluster, owner)
    if due:
        cluster.note_change_everywhere()


def next_time(cluster: ClusterState) -> float | None:
    timers = cluster.timers
    while timers and timers[0][1] not in cluster.claims and timers[0][1] not in cluster.foreign:
        heapq.heappop(timers)
    if not timers:
        return cluster.replan_at
    return timers[0][0] if cluster.replan_at is None else min(timers[0][0], cluster.replan_at)


def _may_open_a_way(cluster: ClusterState, claim: Claim) -> bool:
    """Every claim has a timer for when it may end overdue work, and mostly there is none."""
    if cluster.overdue or not claim.is_workload:
        return True
    return claim.started_at is not None and claim.queue.spec.min_run_seconds > 0


def _check_duration(cluster: ClusterState, claim: Claim) -> None:
    duration, started = claim.spec.duration, claim.started_at
    if claim.phase is not Phase.PLACED or duration is None or started is None:
        return
    if cluster.now >= started + duration and claim.is_workload:
        cluster.overdue[claim] = None


def _check_foreign(cluster: ClusterState, owner: Foreign) -> None:
    if owner not in cluster.leaving:
        return
    if owner.evicted_at is None:  # told of before the engine knew the time
        owner.evicted_at = cluster.now
        cluster.wake_at(cluster.now + FOREIGN_GRACE_SECONDS, owner.id)
    elif cluster.now >= owner.evicted_at + FOREIGN_GRACE_SECONDS:
        owner.evicted_at = None
        del cluster.leaving[owner]
        # Reservations that counted on these GPUs are overdrawn now, and the pass drops them.
        for booking in owner.bookings:
            booking.node.restage(booking, Stage.LIVE)
        cluster.note_change()
