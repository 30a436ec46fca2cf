"""Turns the engine's evictions, and drains that have come due, into Preemption records."""

import math
from datetime import datetime

from controlplane.cluster.models import NodeProblem
from scheduling.engine import ClaimKind, Eviction, EvictionReason
from scheduling.models import Claim, Preemption
from scheduling.scheduler.cache import Cache


def drain_due_nodes(cache: Cache, now: datetime) -> list[Preemption]:
    """Stop the work on nodes whose time is up. Certification is meant to run on Bad nodes.

    The engine is not told, so that a gang keeps its quota and its healthy nodes for the restart.
    """
    started = []
    while cache.drains and (cache.drains[0].drain_at or now) <= now:
        problem = cache.drains.pop(0)
        for id in (
            *cache.engine.claims_on(problem.node_id),
            *cache.delegated.on(problem.node_id),
        ):
            claim = cache.claims.get(id)
            if claim and not claim.eviction and claim.demand["kind"] != ClaimKind.CERTIFICATION:
                cache.unsaved.touched.add(id)
                claim.eviction = _drain_record(claim, problem, now)
                started.append(claim.eviction)
    return started


def evict(cache: Cache, eviction: Eviction, now: datetime) -> Preemption:
    preemption = _record(cache, eviction, now)
    if claim := cache.claims.get(eviction.victim):
        if claim.eviction:  # it was being drained
            cache.unsaved.finished.append(claim.eviction.pk)
        claim.eviction = preemption
        cache.unsaved.touched.add(eviction.victim)
    else:
        cache.watch(preemption)
    return preemption


def call_off(cache: Cache, resumed: list[str], now: datetime) -> list[Preemption]:
    records = []
    for claim in (cache.claims[id] for id in resumed):
        if record := claim.eviction:
            record.evidence["abandoned"] = "Its preemptor no longer needs the GPUs."
            record.finished_at, claim.eviction = now, None
            records.append(record)
    return records


def report(cache: Cache, evictions: list[Eviction], now: datetime) -> list[Preemption]:
    """Record what would have been stopped, once for each spell of idleness."""
    if not evictions:
        return []
    records = [_record(cache, eviction, now) for eviction in evictions]
    earlier = Preemption.objects.filter(report_only=True, victim__in=[r.victim for r in records])
    last_reported = dict(earlier.order_by("created_at").values_list("victim", "created_at"))
    new = []
    for record in records:
        offer, last = cache.offers.get(record.victim), last_reported.get(record.victim)
        if not (offer and last and last >= offer.since):
            record.report_only, record.finished_at = True, now
            new.append(record)
    return new


def _record(cache: Cache, eviction: Eviction, now: datetime) -> Preemption:
    victim, preemptor = cache.claims.get(eviction.victim), cache.claims.get(eviction.preemptor)
    offer = cache.offer_on.get(eviction.victim) if eviction.reason is EvictionReason.IDLE else None
    victim_id = offer.owner if offer else cache.holder_of(eviction.victim)
    title = cache.title_of(eviction.victim)
    grace = cache.settings.scheduling.borrower_grace_period.total_seconds()
    return Preemption(
        victim=victim_id,
        victim_title=title,
        victim_queue=victim.demand["queue"] if victim else "",
        foreign_pods=offer.pods if offer and not victim else [],
        preemptor=cache.holder_of(eviction.preemptor),
        preemptor_title=cache.title_of(eviction.preemptor),
        preemptor_queue=preemptor.demand["queue"] if preemptor else "",
        reason=eviction.reason.value,
        message=eviction.message.replace(eviction.victim, title),
        requeue=eviction.reason.requeues,
        grace_seconds=math.ceil(grace) if eviction.reason is EvictionReason.BORROWED else None,
        gpus=eviction.gpus,
        slots=victim.slots if victim else [],
        evidence=offer.evidence if offer else _standing(victim, preemptor, now),
        created_at=now,
    )


def _standing(victim: Claim | None, preemptor: Claim | None, now: datetime) -> dict[str, object]:
    if victim is None:
        return {}
    return {
        "victimPriority": victim.priority,
        "victimGuaranteed": victim.guaranteed,
        "victimRanSeconds": round((now - (victim.placed_at or now)).total_seconds()),
        "preemptorPriority": preemptor.priority if preemptor else None,
        "preemptorGpus": preemptor.gpus if preemptor else None,
    }


def _drain_record(claim: Claim, problem: NodeProblem, now: datetime) -> Preemption:
    fault = problem.reason == NodeProblem.Reason.HARDWARE_FAULT
    what = "has a hardware fault" if fault else "is being drained"
    why = f": {problem.message.rstrip('.')}" if problem.message else ""
    return Preemption(
        victim=str(claim.holder),
        victim_title=claim.title,
        victim_queue=claim.demand["queue"],
        reason=Preemption.Reason.HARDWARE_FAULT if fault else Preemption.Reason.DRAIN,
        message=f"Node {problem.node_id} {what}{why}. The workload restarts on healthy nodes.",
        gpus=claim.gpus,
        slots=claim.slots,
        evidence={"node": problem.node_id, "problem": problem.reason, "subject": problem.subject},
        created_at=now,
    )
