"""What changes with time alone."""

import heapq

from scheduling.engine.cycle.reservations import FOREIGN_GRACE_SECONDS
from scheduling.engine.hardware.nodes import Stage
from scheduling.engine.results import Phase
from scheduling.engine.state.claims import Claim, Foreign
from scheduling.engine.state.ledger import Ledger


def advance(ledger: Ledger, now: float) -> None:
    ledger.now = now
    if ledger.replan_at is not None and now >= ledger.replan_at:
        ledger.layout_stale = True
    due = False
    while ledger.timers and ledger.timers[0][0] <= now:
        id = heapq.heappop(ledger.timers)[1]
        if claim := ledger.claims.get(id):
            _check_duration(ledger, claim)
            due |= _may_open_a_way(ledger, claim)
        elif owner := ledger.foreign.get(id):
            _check_foreign(ledger, owner)
    if due:
        ledger.note_change_everywhere()


def next_time(ledger: Ledger) -> float | None:
    timers = ledger.timers
    while timers and timers[0][1] not in ledger.claims and timers[0][1] not in ledger.foreign:
        heapq.heappop(timers)
    if not timers:
        return ledger.replan_at
    return timers[0][0] if ledger.replan_at is None else min(timers[0][0], ledger.replan_at)


def _may_open_a_way(ledger: Ledger, claim: Claim) -> bool:
    """Every claim has a timer for when it may end overdue work, and mostly there is none."""
    if ledger.overdue or not claim.is_workload:
        return True
    return claim.started_at is not None and claim.queue.spec.min_run_seconds > 0


def _check_duration(ledger: Ledger, claim: Claim) -> None:
    duration, started = claim.spec.duration, claim.started_at
    if claim.phase is not Phase.PLACED or duration is None or started is None:
        return
    if ledger.now >= started + duration and claim.is_workload:
        ledger.overdue[claim] = None


def _check_foreign(ledger: Ledger, owner: Foreign) -> None:
    if owner not in ledger.leaving:
        return
    if owner.evicted_at is None:  # told of before the engine knew the time
        owner.evicted_at = ledger.now
        ledger.wake_at(ledger.now + FOREIGN_GRACE_SECONDS, owner.id)
    elif ledger.now >= owner.evicted_at + FOREIGN_GRACE_SECONDS:
        owner.evicted_at = None
        del ledger.leaving[owner]
        # Reservations that counted on these GPUs are overdrawn now, and the pass drops them.
        for booking in owner.bookings:
            booking.node.restage(booking, Stage.LIVE)
        ledger.note_change()
