"""The whole decision about one workload."""

import hashlib
import json
from datetime import timedelta

from cellwright.common.durations import format_duration, format_time
from controlplane.foundation.conditions import find_condition
from workloads.lifecycle import bookings, bundles, summary, sweeping
from workloads.lifecycle.actions import SetDuration
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import ObservedState
from workloads.lifecycle.preparation import prepare
from workloads.lifecycle.records import (
    NO_INVENTORY,
    Bundle,
    NextAction,
    Reason,
    Status,
    TerminalStatus,
)
from workloads.phases import Phase

TERMINATED_EARLY = "WorkloadTerminatedEarly"
# Services are not watched, so one that is deleted or changed is put right by the resync.
_SHARED_TRUSTED_FOR = timedelta(minutes=5)
_EARLY_REASONS = {
    "Overdue": "DurationExceededWithActiveGpuDemand",
    "Idle": "GpuUtilizationLow",
    "GpuUtilizationLow": "GpuUtilizationLow",
}


def decide(observed: ObservedState, status: Status) -> Decision:
    """Updates `status` in place."""
    decision = Decision(observed, status)
    if status.finished_at is None:
        _live(decision)
    sweeping.sweep_leftovers(decision)
    sweeping.sweep_orphans(decision)
    is_clean = status.finished_at is not None and not status.progress.leftovers
    decision.forget = observed.deleted and is_clean and not decision.calls
    return decision


def _live(decision: Decision) -> None:
    observed, status, progress = decision.observed, decision.status, decision.status.progress
    edited = observed.generation != progress.generation
    if edited:  # an edit is a fresh start for replicas that were given up
        progress.generation, progress.retired, progress.pauses = observed.generation, 0, 0
        progress.paused_until = progress.setback = None
        progress.has_shell = True
        _forgive_retiring(decision)
    was_ready = {gang.number for gang in status.gangs if gang.progress.ready}
    for gang in status.open_gangs:
        bookings.advance(decision, gang)
    blocker = None
    if not (progress.finale or observed.stop):
        blocker = observed.refusal or prepare(decision)
        _keep_going(decision, blocker)
    summary.summarize_placement(decision)
    if end := coming_end(decision):
        finish(decision, end)
    else:
        judge_schedulable(decision)
        watch_duration(decision, set() if edited else was_ready)
        summary.summarize_live(decision, blocker)


def _forgive_retiring(decision: Decision) -> None:
    """A replica that is still stopping must not count against the size that an edit has set."""
    if decision.observed.blueprint.is_service and decision.status.phase is not Phase.TERMINATING:
        for ending in (gang.progress.ending for gang in decision.status.open_gangs):
            if ending and ending.then is NextAction.RETIRE:
                ending.then = NextAction.RELEASE


def _keep_going(decision: Decision, blocker: Reason | None) -> None:
    if blocker:
        if decision.observed.refusal:
            decision.may_repeat(None)
        for claim in bookings.idle_claims(decision):
            bookings.release(decision, claim.uid)
        return
    bookings.keep_in_step(decision)
    _keep_shared(decision)


def _keep_shared(decision: Decision) -> None:
    """Keep a service's Service as the spec has it."""
    progress, objects = decision.status.progress, decision.observed.blueprint.shared()
    digest = hashlib.sha256(json.dumps(objects).encode()).hexdigest()[:16] if objects else ""
    if digest != progress.shared_digest:
        if not objects and not bundles.remove(decision, progress.shared, None):
            return
        refs = progress.shared.refs if objects else []
        progress.shared, progress.shared_digest = Bundle(refs), digest
    made_at = progress.shared.created_at
    if made_at and decision.now - made_at > _SHARED_TRUSTED_FOR:
        progress.shared.created_at = None
    if objects:
        bundles.create(decision, progress.shared, lambda: objects, update=True)


def coming_end(decision: Decision) -> TerminalStatus | None:
    """How the workload ends, if that is settled, even though its pods may still be stopping."""
    status, stop = decision.status, decision.observed.stop
    if status.progress.finale:
        return status.progress.finale
    endings = [gang.progress.ending for gang in status.open_gangs if gang.progress.ending]
    if any(ending.then is NextAction.COMPLETE for ending in endings):
        return None
    if stop:
        status.progress.finale = TerminalStatus(Phase.TERMINATED, stop.reason, stop.message)
        return status.progress.finale
    retiring = [ending for ending in endings if ending.then is NextAction.RETIRE]
    if retiring and len(retiring) >= bookings.wanted(decision):
        return TerminalStatus(Phase.TERMINATED, retiring[0].reason, retiring[0].message)
    return None


def finish(decision: Decision, end: TerminalStatus, *, ready: bool = True) -> None:
    """A phase is final only once the workload holds nothing in the cluster."""
    status = decision.status
    holding = {gang.progress.claim for gang in status.open_gangs}
    for uid in {*status.progress.bookings, *(c.uid for c in bookings.idle_claims(decision))}:
        if uid not in holding:
            bookings.release(decision, uid)
    if any(gang.progress.ending is None for gang in status.open_gangs):
        decision.again_at = decision.now  # one replica has ended the service; stop the others
    done = sweeping.clear_surroundings(decision) and not status.open_gangs and ready
    if end.phase is Phase.TERMINATED:
        reason = _EARLY_REASONS.get(end.reason, "EarlyTermination")
        decision.set_condition(TERMINATED_EARLY, done, reason, end.message)
    summary.show(decision, end.phase if done else Phase.TERMINATING, end.reason, end.message)
    if done:
        status.finished_at = decision.now


def judge_schedulable(decision: Decision) -> None:
    waits = (c.waiting for c in decision.observed.claims if c.never_fits and c.waiting)
    cause = next((Reason(each["reason"], each["message"]) for each in waits), None)
    cause = decision.observed.refusal or cause
    if cause and cause.reason == NO_INVENTORY:
        return
    if cause:
        decision.set_condition("Schedulable", False, cause.reason, cause.message)
    else:
        decision.set_condition("Schedulable", True, "Schedulable", "The cluster can hold it.")


def watch_duration(decision: Decision, already_told: set[int]) -> None:
    """Past its duration a workload may be ended for a waiter. The scheduler decides whether."""
    status, duration = decision.status, decision.observed.blueprint.duration
    had_one = find_condition(status.conditions, "Preemptable") is not None
    if status.started_at is None or (duration is None and not had_one):
        return
    deadline = status.started_at + duration if duration is not None else None
    for gang in status.open_gangs:
        if gang.progress.ready and gang.number not in already_told:
            seconds = max((deadline - gang.placed_at).total_seconds(), 0) if deadline else None
            decision.claims.append(SetDuration(gang.progress.claim, seconds))
    if deadline and duration is not None and decision.reached(deadline):
        message = f"It is past its {format_duration(duration)}, and ends if that starts a waiter."
        decision.set_condition("Preemptable", True, "DurationExceeded", message)
    else:
        until = f"Its duration lasts until {format_time(deadline)}."
        message = until if deadline else "It has no duration."
        decision.set_condition("Preemptable", False, "DurationNotExceeded", message)
