"""Keeping a workload's claims in step with it: one for a job, one for each replica of a service."""

import uuid
from datetime import timedelta

from workloads.lifecycle import attempts
from workloads.lifecycle.actions import Release, Requeue, Submit
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import NO_SHELL
from workloads.lifecycle.kueue import attempts as kueue_attempts
from workloads.lifecycle.observed import ClaimView
from workloads.lifecycle.records import (
    BACK_OFF,
    AttemptResult,
    AttemptState,
    Booking,
    NextAction,
    Reason,
    TerminalStatus,
    VolumeReport,
)
from workloads.phases import Phase
from workloads.render import Plan

_LONGEST_PAUSE = timedelta(hours=1)
_LONGEST_BACKOFF = timedelta(minutes=6)  # as a Job's
_QUICK = timedelta(minutes=10)  # an attempt that restarts sooner counts towards a back-off
_FREE_RESTARTS = 3
_MOST_AVOIDED = 32
_UPDATED = "Updated"


def demand_revision(plan: Plan, volumes: VolumeReport | None) -> str:
    """Changes whenever a placement made for the old demand might not suit the new one."""
    limits = 0
    if volumes:
        limits = len([*volumes.node_terms, *volumes.read_write_once, *volumes.read_write_once_pod])
    return f"{plan.revision}/{limits}"


def _revision(decision: Decision) -> str:
    plan = decision.observed.blueprint.plan
    return demand_revision(plan, decision.status.progress.volume_report)


def advance(decision: Decision, gang: AttemptState) -> None:
    """Even a new attempt can be over at once: its claim may be evicted before it is seen placed."""
    step = kueue_attempts.advance if gang.progress.delegation else attempts.advance
    step(decision, gang)
    if gang.ended_at and gang.progress.ending:
        follow_up(decision, gang, gang.progress.ending)


def follow_up(decision: Decision, gang: AttemptState, ending: AttemptResult) -> None:
    """Do what follows an attempt whose pods are gone."""
    progress, cause = decision.status.progress, Reason(ending.reason, ending.message)
    then, tries = ending.then, 0
    avoided = dict.fromkeys([*progress.avoid_nodes, *ending.avoid_nodes])
    progress.avoid_nodes = list(avoided)[-_MOST_AVOIDED:]
    if then is NextAction.FAIL and attempts.may_retry(decision):
        progress.failures += 1
        retries = decision.observed.blueprint.plan.retries
        decision.note("Retrying", f"Retry {progress.failures} of {retries}.")
        then, tries = NextAction.REQUEUE, progress.failures
    elif then is NextAction.RESTART and ending.reason not in (_UPDATED, NO_SHELL):
        tries = _count_restart(decision, gang) - _FREE_RESTARTS
    if tries > 0 and decision.observed.settings.retry_backoff:
        _back_off(decision, gang, ending, tries)
        return
    # A claim is the engine's or Kueue's for life, and Kueue's serves one attempt.
    reusable = not (gang.progress.delegation or decision.observed.delegates)
    requeues = reusable and then in (NextAction.RESTART, NextAction.REQUEUE)
    if requeues and decision.observed.claim(gang.progress.claim):
        booking = progress.bookings[gang.progress.claim]
        booking.revision = _revision(decision)
        keep_nodes = then is NextAction.RESTART
        decision.claims.append(Requeue(gang.progress.claim, keep_nodes, ending.avoid_nodes))
    else:
        release(decision, gang.progress.claim)
        _conclude(decision, then, cause)


def _count_restart(decision: Decision, gang: AttemptState) -> int:
    """How many quick ones have come in a row. Replicas that are lost together count once."""
    progress = decision.status.progress
    if decision.now - gang.placed_at >= _QUICK:
        progress.quick_restarts = 0
    elif progress.restarted_at is None or gang.placed_at >= progress.restarted_at:
        progress.quick_restarts += 1
        progress.restarted_at = decision.now
    return progress.quick_restarts


def _back_off(decision: Decision, gang: AttemptState, ending: AttemptResult, tries: int) -> None:
    """Give the GPUs back meanwhile. Its next claim has the same turn."""
    progress, first = decision.status.progress, decision.observed.settings.retry_backoff
    release(decision, gang.progress.claim)
    pause = min(first * 2 ** min(tries - 1, 10), max(_LONGEST_BACKOFF, first))
    progress.setback, progress.paused_until = Reason(BACK_OFF, ending.message), decision.now + pause


def release(decision: Decision, claim: str) -> None:
    decision.status.progress.bookings.pop(claim, None)
    decision.claims.append(Release(claim))


def _conclude(decision: Decision, then: NextAction, cause: Reason) -> None:
    progress = decision.status.progress
    phase = None
    if then is NextAction.COMPLETE:
        phase = Phase.COMPLETE
    elif then in (NextAction.FAIL, NextAction.GIVE_UP):
        phase = Phase.FAILED
    elif then is NextAction.RETIRE:
        progress.retired += 1
        phase = Phase.TERMINATED if wanted(decision) == 0 else None
    elif then is NextAction.PAUSE:
        pause = decision.observed.settings.bind_timeout * 2 ** min(progress.pauses, 10)
        progress.setback, progress.pauses = cause, progress.pauses + 1
        progress.paused_until = decision.now + min(pause, _LONGEST_PAUSE)
        progress.companions.created_at = None  # one that was deleted may be the cause
    if phase and progress.finale is None:
        progress.finale = TerminalStatus(phase, cause.reason, cause.message)


def wanted(decision: Decision) -> int:
    return max(decision.observed.blueprint.plan.gangs - decision.status.progress.retired, 0)


def idle_claims(decision: Decision) -> list[ClaimView]:
    """Its claims that have no attempt, and that this decision has not changed."""
    busy = {gang.progress.claim for gang in decision.status.gangs}
    busy.update(action.uid for action in decision.claims)
    return [claim for claim in decision.observed.claims if claim.uid not in busy]


def keep_in_step(decision: Decision) -> None:
    _drop_surplus(decision)
    for claim in idle_claims(decision):
        _tend(decision, claim)
    progress = decision.status.progress
    ready = sum(gang.progress.ready for gang in decision.status.open_gangs)
    progress.most_ready = min(max(progress.most_ready, ready), wanted(decision))
    if ready >= wanted(decision):
        progress.pauses = 0
    _roll(decision)
    if progress.paused_until and not decision.reached(progress.paused_until):
        return
    progress.paused_until = progress.setback = None
    for _ in range(wanted(decision) - len(progress.bookings)):
        _submit(decision)


def _submit(decision: Decision) -> None:
    uid = str(uuid.uuid4())
    decision.status.progress.bookings[uid] = Booking(_revision(decision))
    if decision.observed.delegates:
        kueue_attempts.open_attempt(decision, uid)
    else:
        decision.claims.append(Submit(uid))


def _tend(decision: Decision, claim: ClaimView) -> None:
    booking = decision.status.progress.bookings.get(claim.uid)
    if booking is None or booking.revision != _revision(decision) or decision.observed.delegates:
        # Replaced and not edited, because the scheduler may be placing the old demand just now.
        release(decision, claim.uid)
    elif claim.slots and claim.placements > booking.placements:
        booking.placements = claim.placements
        advance(decision, attempts.new_attempt(decision, claim))


def _drop_surplus(decision: Decision) -> None:
    """Scale down: replicas that wait go first, then those that are not ready, then the newest."""
    progress, gangs = decision.status.progress, decision.status.open_gangs
    known = {claim.uid for claim in decision.observed.claims}
    for uid in set(progress.bookings) - known - {gang.progress.claim for gang in gangs}:
        del progress.bookings[uid]
    going = (NextAction.RELEASE, NextAction.RETIRE)
    leaving = sum(bool(g.progress.ending and g.progress.ending.then in going) for g in gangs)
    surplus = len(progress.bookings) - leaving - wanted(decision)
    for claim in idle_claims(decision)[: max(surplus, 0)]:
        release(decision, claim.uid)
    # One that is stopping to queue again is dropped once it waits, and not one that serves.
    staying = [gang for gang in gangs if gang.progress.ending is None]
    staying.sort(key=lambda gang: (gang.progress.ready, -gang.number))
    for gang in staying[: max(len(staying) - wanted(decision), 0)]:
        _end_now(
            decision, gang, AttemptResult(NextAction.RELEASE, "ScaledDown", "It was scaled down.")
        )


def _roll(decision: Decision) -> None:
    """Replace outdated replicas one at a time, with no surge and at most one unavailable."""
    revision, gangs = decision.observed.blueprint.plan.revision, decision.status.open_gangs
    outdated = [g for g in gangs if g.progress.revision != revision and not g.progress.ending]
    replaced = [gang for gang in outdated if not gang.progress.ready]
    if not replaced and _is_steady(decision):
        replaced = outdated[:1]
    for gang in replaced:
        _end_now(decision, gang, AttemptResult(NextAction.RESTART, _UPDATED, "It was edited."))


def _is_steady(decision: Decision) -> bool:
    """A replica that has never served does not hold up the update of those that do."""
    gangs = [gang for gang in decision.status.open_gangs if not gang.waits_for_kueue]
    ready = sum(gang.progress.ready for gang in gangs)
    return ready == len(gangs) and ready >= decision.status.progress.most_ready


def _end_now(decision: Decision, gang: AttemptState, ending: AttemptResult) -> None:
    attempts.end(decision, gang, ending)
    decision.again_at = decision.now
