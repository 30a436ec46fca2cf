"""The phase and the sentence that users see. The worst of a workload's parts decides."""

from collections import Counter
from dataclasses import dataclass

from cellwright.common.durations import format_time
from controlplane.foundation.schema import Json
from workloads.lifecycle.attempts import may_retry
from workloads.lifecycle.bookings import wanted
from workloads.lifecycle.bundles import UNREACHABLE, controllers, refusal
from workloads.lifecycle.controllers import verdict_of
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import objection_to
from workloads.lifecycle.observed import ClaimView
from workloads.lifecycle.preparation import PREPARING, VOLUME_PENDING
from workloads.lifecycle.records import (
    AGAIN,
    BACK_OFF,
    NO_INVENTORY,
    AttemptResult,
    AttemptState,
    NextAction,
    Reason,
)
from workloads.phases import Phase

_WORST_FIRST = (
    *(Phase.TERMINATING, Phase.ERROR, Phase.DOWNLOADING),
    *(Phase.PENDING, Phase.STARTING, Phase.RUNNING),
)
_UNDER_WAY = ("Downloading", PREPARING, VOLUME_PENDING, UNREACHABLE, NO_INVENTORY)
_RECALLED = ("AdmissionChanged", "Updated")  # from Kueue's line, before it had started
QUEUED = Reason("Queued", "Waiting for the scheduler.")


@dataclass(frozen=True, slots=True)
class Part:
    phase: Phase
    reason: str = ""
    message: str = ""
    waits: bool = False
    blocked_by: tuple[str, ...] = ()


def summarize_live(decision: Decision, blocker: Reason | None) -> None:
    """For a workload that is not ending. `blocker` is what keeps it from claiming GPUs."""
    status = decision.status
    by_claim = {gang.progress.claim: gang for gang in status.open_gangs}
    parts = [_gang_part(decision, gang) for gang in by_claim.values()]
    for uid in status.progress.bookings.keys() - by_claim.keys():
        parts.append(_claim_part(decision.observed.claim(uid)))
    parts = [*_other_parts(decision, blocker), *parts]
    worst = min(parts, key=lambda part: (_WORST_FIRST.index(part.phase), part.reason))
    message = worst.message
    if decision.observed.blueprint.plan.gangs > 1 and status.open_gangs:
        ready = f"{status.ready_replicas} of {wanted(decision)} replicas are ready."
        message = f"{ready} {message}".strip()
    show(decision, worst.phase, worst.reason, message)
    if worst.waits:
        status.waiting = _waiting(worst)
    admitted = bool(by_claim) and len(by_claim) >= wanted(decision)
    admitted &= not any(part.phase is Phase.PENDING for part in parts)
    admitted &= not any(gang.waits_for_kueue for gang in by_claim.values())
    decision.set_condition(
        "Admitted",
        admitted,
        "Admitted" if admitted else "Pending",
        "It has its place." if admitted else "It has no place yet.",
    )


def show(decision: Decision, phase: Phase, reason: str, message: str) -> None:
    status = decision.status
    if phase is not status.phase:
        warning = phase in (Phase.ERROR, Phase.FAILED)
        decision.note(phase.title(), message or f"It is {phase.lower()}.", warning=warning)
    status.phase, status.reason, status.message, status.waiting = phase, reason, message, None


def summarize_placement(decision: Decision) -> None:
    """A finished workload goes on showing where it last ran."""
    status, gangs = decision.status, decision.status.open_gangs
    status.ready_replicas = sum(gang.progress.ready for gang in gangs)
    if status.started_at is None:
        status.started_at = next((g.running_at for g in status.gangs if g.running_at), None)
    if not gangs and status.progress.finale:
        return
    gpus: Counter[str] = Counter()
    for slot in (slot for gang in gangs for slot in gang.slots):
        gpus[slot["node"]] += slot["gpus"]
    status.placement = [{"node": node, "gpus": count} for node, count in gpus.items()]
    claims = [decision.observed.claim(gang.progress.claim) for gang in gangs]
    if all(gang.waits_for_kueue for gang in gangs):
        claims = []
    status.guaranteed = all(claim and claim.guaranteed for claim in claims) if claims else None


def _waiting(part: Part) -> Json:
    return {"reason": part.reason, "message": part.message, "blockedBy": list(part.blocked_by)}


def _wait(phase: Phase, cause: Reason) -> Part:
    return Part(phase, cause.reason, cause.message, waits=True)


def _other_parts(decision: Decision, blocker: Reason | None) -> list[Part]:
    progress, parts = decision.status.progress, []
    if blocker:
        preparing = (
            Phase.DOWNLOADING if decision.observed.blueprint.plan.download else Phase.PENDING
        )
        parts.append(_wait(preparing if blocker.reason in _UNDER_WAY else Phase.ERROR, blocker))
    if progress.setback:
        again = (
            f"{progress.setback.message} It queues again at {format_time(progress.paused_until)}."
        )
        phase = Phase.PENDING if progress.setback.reason == BACK_OFF else Phase.ERROR
        parts.append(_wait(phase, Reason(progress.setback.reason, again)))
    if error := refusal(progress.shared):
        parts.append(Part(Phase.ERROR, error.reason, error.message))
    if wanted(decision) == 0:
        parts.append(Part(Phase.PENDING, "ScaledToZero", "It has no replicas."))
    elif not parts and not progress.bookings:
        parts.append(_wait(Phase.PENDING, QUEUED))
    return parts


def _claim_part(claim: ClaimView | None) -> Part:
    if claim is None or claim.waiting is None:
        return _wait(Phase.PENDING, QUEUED)
    waiting, phase = claim.waiting, Phase.ERROR if claim.never_fits else Phase.PENDING
    blocked_by = tuple(waiting.get("blockedBy") or ())
    return Part(phase, waiting["reason"], waiting["message"], True, blocked_by)


def _gang_part(decision: Decision, gang: AttemptState) -> Part:
    progress = gang.progress
    if progress.ending:
        return _ending_part(decision, progress.ending)
    if progress.bundle.trouble:
        return _wait(Phase.ERROR, progress.bundle.trouble)
    if cause := gang.waits_for_kueue:
        return _wait(Phase.PENDING, cause)
    if down := [node for node in gang.nodes if node in decision.observed.down_nodes]:
        message = f"The node {', '.join(down)} is not ready. If that lasts, the gang restarts."
        return Part(Phase.RUNNING if progress.ready else Phase.STARTING, "NodeNotReady", message)
    if progress.ready:
        return Part(Phase.RUNNING)
    if progress.bundle.error:
        return _wait(Phase.STARTING, progress.bundle.error)
    if objection := objection_to(decision.observed.pods_of(gang.number)):
        return _wait(Phase.STARTING, Reason("NotBound", f"kube-scheduler says: {objection}"))
    for view in controllers(decision, progress.bundle):
        if delay := verdict_of(view).delay:
            return _wait(Phase.ERROR, delay)
    return Part(Phase.STARTING, "Starting", "Its pods are starting.")


def _ending_part(decision: Decision, ending: AttemptResult) -> Part:
    if ending.then in AGAIN or (ending.then is NextAction.FAIL and may_retry(decision)):
        message = f"{ending.message} It queues again when its pods have stopped."
        return _wait(Phase.PENDING, Reason(ending.reason, message))
    if ending.reason in _RECALLED:
        return _wait(Phase.PENDING, QUEUED)
    if ending.then is NextAction.FAIL:
        return Part(Phase.TERMINATING, ending.reason, ending.message)
    if ending.then is NextAction.GIVE_UP:
        return Part(Phase.ERROR, ending.reason, ending.message)
    phase = Phase.RUNNING if decision.status.started_at else Phase.STARTING
    return Part(phase, ending.reason, ending.message)
