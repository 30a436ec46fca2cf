"""Every decision to stop something becomes a Preemption here, and joins the cycle's writes.

Nothing is stopped here. A workload's life cycle stops the pods of its evicted claim, and
`workloads.evictor` stops every other victim.
"""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from controlplane.cluster.models import NodeProblem
from scheduling.columns import Evidence
from scheduling.engine import ClaimKind, Eviction, EvictionReason
from scheduling.models import Claim, IdleCandidate, Preemption
from scheduling.scheduler.cache import Cache
from scheduling.scheduler.commit import CycleWrites

_CAP_WINDOW = timedelta(minutes=1)
CAP_RECHECK = _CAP_WINDOW / 4  # how soon to look again for victims that the cap held back


class Evictions:
    """Created for each scheduling cycle."""

    def __init__(self, cache: Cache, writes: CycleWrites) -> None:
        self._cache, self._writes, self._now = cache, writes, writes.now

    def idle_budget(self) -> int:
        """How many more may stop for idleness now, so that a bad exporter empties no cluster."""
        idle = Preemption.Reason.IDLE
        stored = Preemption.objects.filter(
            reason=idle, report_only=False, created_at__gt=self._now - _CAP_WINDOW
        )
        new = sum(
            each.reason == idle and not each.report_only for each in self._writes.new_preemptions
        )
        return max(self._cache.settings.idle.max_evictions_per_minute - stored.count() - new, 0)

    def preempt(self, eviction: Eviction, preemptor_title: str = "") -> None:
        """Evict a victim that was chosen to make room for a preemptor."""
        preemption = self._for_preemptor(eviction, preemptor_title)
        self._start(preemption, self._cache.claims.get(eviction.victim))

    def report(self, eviction: Eviction, preemptor_title: str = "") -> None:
        """Record that an idle victim would have been preempted."""
        self._report_once(self._for_preemptor(eviction, preemptor_title))

    def call_off(self, ids: Iterable[str]) -> None:
        for claim in (self._cache.claims[id] for id in ids):
            if preemption := claim.eviction:
                preemption.evidence["abandoned"] = "Its preemptor no longer needs the GPUs."
                preemption.finished_at, claim.eviction = self._now, None
                self._writes.called_off.append(preemption)

    def evict_idle(self) -> None:
        """Evict or report the idle owners that stop even if nobody waits for their GPUs.

        Those beyond the cap are dropped: the next measuring cycle names those that are still idle.
        """
        cache, idle = self._cache, self._cache.idle
        candidates, idle.unconditional = idle.unconditional, []
        budget = self.idle_budget() if candidates and not cache.pause else 0
        for candidate in candidates:
            preemption = self._for_idle(candidate)
            is_new = candidate.owner not in idle.handled and idle.victims_in(candidate)
            if candidate.report_only:
                self._report_once(preemption)
            elif budget and is_new and cache.owner_evictions.victim_exists(preemption):
                self._start(preemption, None)
                budget -= 1

    def drain_nodes(self) -> None:
        """Evict the work on nodes whose drain is due. Certification is meant to run on Bad nodes.

        The engine is not told, so that a gang keeps its quota and healthy nodes for the restart.
        """
        cache = self._cache
        while cache.drains and (cache.drains[0].drain_at or self._now) <= self._now:
            problem = cache.drains.pop(0)
            delegated = [id for each in cache.plugins for id in each.claims_on(problem.node_id)]
            for id in cache.engine.claims_on(problem.node_id) + delegated:
                claim = cache.claims.get(id)
                if claim and not claim.eviction and claim.demand["kind"] != ClaimKind.CERTIFICATION:
                    self._start(self._for_drain(claim, problem), claim)

    def _start(self, preemption: Preemption, claim: Claim | None) -> None:
        self._writes.new_preemptions.append(preemption)
        if claim is None:
            self._cache.owner_evictions.add(preemption)
            return
        if claim.eviction:  # it was being drained
            self._cache.unsaved.finished.append(claim.eviction.pk)
        claim.eviction = preemption
        self._cache.unsaved.touched.add(str(claim.uid))

    def _report_once(self, preemption: Preemption) -> None:
        """An owner is reported once each time that it turns idle."""
        if preemption.victim not in self._cache.idle.handled:
            self._cache.idle.handled.add(preemption.victim)
            preemption.report_only, preemption.finished_at = True, self._now
            self._writes.new_preemptions.append(preemption)

    def _for_preemptor(self, eviction: Eviction, preemptor_title: str) -> Preemption:
        cache, reason = self._cache, eviction.reason
        victim, preemptor = cache.claims.get(eviction.victim), cache.claims.get(eviction.preemptor)
        idle = cache.idle.by_victim.get(eviction.victim) if reason is EvictionReason.IDLE else None
        title = cache.title_of(eviction.victim)
        grace = cache.settings.scheduling.borrower_grace_period.total_seconds()
        return Preemption(
            victim=idle.owner if idle else cache.claims.holder_of(eviction.victim),
            victim_title=title,
            victim_queue=victim.demand["queue"] if victim else "",
            foreign_pods=idle.pods if idle and not victim else [],
            preemptor=cache.claims.holder_of(eviction.preemptor),
            preemptor_title=preemptor_title or cache.title_of(eviction.preemptor),
            preemptor_queue=preemptor.demand["queue"] if preemptor else "",
            reason=reason.value,
            message=eviction.message.replace(eviction.victim, title),
            requeue=reason.requeues,
            grace_seconds=math.ceil(grace) if reason is EvictionReason.BORROWED else None,
            gpus=eviction.gpus,
            slots=victim.slots if victim else [],
            evidence=idle.evidence if idle else _comparison(victim, preemptor, self._now),
            created_at=self._now,
        )

    def _for_idle(self, candidate: IdleCandidate) -> Preemption:
        return Preemption(
            victim=candidate.owner,
            victim_title=candidate.title,
            victim_queue=candidate.queue,
            foreign_pods=candidate.pods,
            reason=Preemption.Reason.IDLE,
            message=candidate.stop_message,
            requeue=False,
            gpus=candidate.gpus,
            evidence=candidate.evidence,
            created_at=self._now,
        )

    def _for_drain(self, claim: Claim, problem: NodeProblem) -> Preemption:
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
            evidence=Evidence(
                node=problem.node_id, problem=problem.reason, subject=problem.subject
            ),
            created_at=self._now,
        )


def _comparison(victim: Claim | None, preemptor: Claim | None, now: datetime) -> Evidence:
    if victim is None:
        return {}
    return {
        "victimPriority": victim.priority,
        "victimGuaranteed": victim.guaranteed,
        "victimRanSeconds": round((now - (victim.placed_at or now)).total_seconds()),
        "preemptorPriority": preemptor.priority if preemptor else None,
        "preemptorGpus": preemptor.gpus if preemptor else None,
    }
