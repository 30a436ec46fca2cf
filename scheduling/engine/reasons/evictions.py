"""The sentence that a victim's owner reads."""

from scheduling.engine.reasons.words import count_of, span_of
from scheduling.engine.results import Eviction, EvictionReason
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state.claims import WHOLE, Claim, Holder


def describe(victim: Holder, claim: Claim, reason: EvictionReason, now: float) -> Eviction:
    message = f"Stopped for {_title(claim)}: {_ground(victim, claim, reason, now)}."
    foreign = not isinstance(victim, Claim)
    return Eviction(victim.id, claim.id, reason, message, victim.gpus, foreign)


def _title(claim: Claim) -> str:
    if claim.spec.kind is ClaimKind.CERTIFICATION:
        return f"the certification {claim.name}"
    if claim.spec.kind is ClaimKind.DEMAND:
        return f"the pending pods of {claim.name}"
    return f"{claim.name} of queue {claim.queue.name}"


def _ground(victim: Holder, claim: Claim, reason: EvictionReason, now: float) -> str:
    if reason is EvictionReason.IDLE or not isinstance(victim, Claim):
        idle = span_of(now - (victim.idle_since or 0))
        return f"its {count_of(victim.gpus, 'GPU')} had been idle for {idle}"
    match reason:
        case EvictionReason.OVERDUE:
            ran, duration = now - (victim.started_at or 0), victim.spec.duration or 0
            return f"it had run for {span_of(ran)}, and its duration is {span_of(duration)}"
        case EvictionReason.PRIORITY:
            return f"priority {claim.priority} goes before its {victim.priority}"
        case EvictionReason.FAIR_SHARE:
            borrowed = count_of(victim.queue.borrowed[victim.model] / WHOLE, "GPU")
            return f"queue {victim.queue.name} was borrowing {borrowed}, more than its share"
        case EvictionReason.CERTIFICATION:
            return "it was told to take its nodes from any workload"
    if not victim.is_workload:
        return "certification gives way to a queue's quota"
    if not victim.gpus and victim.priority < 0:
        return "at priority -1 it runs only on what is spare"
    if not victim.gpus or victim.guaranteed:
        return "it was using CPU and memory that go with a node's GPUs"
    return f"it was borrowing {count_of(victim.amount / WHOLE, 'GPU')}"
