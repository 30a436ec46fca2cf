"""The preemptions that Kueue does not make: of idle and overdue work, and for certification."""

from dataclasses import replace
from datetime import datetime

from cellwright.common.durations import format_time
from scheduling.engine import ClaimKind, Eviction, EvictionReason
from scheduling.feasibility import NEVER_FITS
from scheduling.foreign import foreign_pods
from scheduling.kueue import usage_snapshot
from scheduling.kueue.delegation import DelegatedClaims
from scheduling.kueue.reclaim import GpuUser, Usage, Waiter
from scheduling.models import Claim, Preemption
from scheduling.scheduler.cache import Cache
from scheduling.scheduler.commit import CycleWrites
from scheduling.scheduler.evictions import CAP_RECHECK, Evictions

_MOST_SHAPES = 20  # of waiters that get no victims, after which a search gives up
_BORROWING = EvictionReason.BORROWED, "it was borrowing its GPUs"
_TOLD_TO = EvictionReason.CERTIFICATION, "it was told to take its nodes from any workload"


class Preemptor:
    """Created for each search for victims."""

    def __init__(
        self,
        cache: Cache,
        delegated: DelegatedClaims,
        quotas: usage_snapshot.Quotas,
        writes: CycleWrites,
    ) -> None:
        self._cache, self._delegated, self._quotas, self._now = cache, delegated, quotas, writes.now
        self._evictions = Evictions(cache, writes)
        self._threshold = cache.settings.scheduling.pending_threshold_for_preemption
        self._victims: set[str] = set()
        self._admitted = delegated.admitted()
        lacking = (cache.claims[id] for id, each in delegated.reports.items() if each.lacks)
        self._waiting = sorted(
            (claim for claim in lacking if claim.gpus and not claim.eviction),
            key=lambda claim: (-claim.priority, claim.queued_at, claim.uid),
        )

    def run(self) -> set[str]:
        """Returns the ids of the victims."""
        if waiters := self._waiters():
            self._make_room(waiters)
        for claim in self._cache.claims.values() if self._admitted else ():
            if claim.demand["kind"] == ClaimKind.CERTIFICATION and not claim.slots:
                self._for_certification(claim)
        return self._victims

    def next_search(self, earliest: datetime) -> datetime | None:
        """When there may be a victim even if nothing changes."""
        deadlines = [claim.overdue_at for claim in self._admitted if claim.overdue_at]
        times = [*deadlines, *(claim.queued_at + self._threshold for claim in self._waiting)]
        times = [moment for moment in times if deadlines and moment > self._now]
        if self._cache.idle.by_owner:
            times.append(self._now + CAP_RECHECK)
        return max(min(times), earliest) if self._waiting and times else None

    def _waiters(self) -> list[Waiter]:
        """Empty while there is nobody to stop. Others' Jobs take only idle GPUs."""
        cache, any_idle = self._cache, bool(self._cache.idle.by_owner)
        if not (any_idle or any(usage_snapshot.is_overdue(c, self._now) for c in self._admitted)):
            return []
        own = [
            usage_snapshot.own_waiter(cache, claim, self._delegated, self._now)
            for claim in self._waiting
        ]
        return [*own, *usage_snapshot.foreign_waiters(cache)] if any_idle else own

    def _make_room(self, waiters: list[Waiter]) -> None:
        cache, under_way = self._cache, list(Preemption.objects.under_way())
        preempting = {each.preemptor for each in under_way}
        users = [
            *usage_snapshot.own_users(cache, self._delegated, self._quotas, self._now),
            *usage_snapshot.foreign_users(cache, {each.victim for each in under_way}),
        ]
        queues = usage_snapshot.cluster_queues(cache, self._quotas)
        usage = Usage(cache.hardware.nodes.values(), queues, users)
        candidates = sorted((user for user in users if user.reason), key=self._cost)
        budget, failed_shapes = self._evictions.idle_budget(), set[str]()
        for waiter in waiters:
            shape = repr(replace(waiter, id="", title=""))
            if shape in failed_shapes or len(failed_shapes) >= _MOST_SHAPES:
                continue
            victims = self._choose(waiter, usage, candidates, budget)
            for victim in victims or ():
                usage.remove(victim)
                candidates.remove(victim)
                budget -= victim.reason is EvictionReason.IDLE
                self._preempt(self._eviction(victim, waiter), waiter.title)
            if victims or (victims == [] and cache.claims.holder_of(waiter.id) in preempting):
                usage.reserve(waiter)
            else:
                failed_shapes.add(shape)

    def _choose(
        self, waiter: Waiter, usage: Usage, candidates: list[GpuUser], budget: int
    ) -> list[GpuUser] | None:
        """The victims for one waiter, or None. Reports those that only `reportOnly` spares."""
        others = [user for user in candidates if user.id != waiter.id]
        idle = [user for user in others if user.reason is EvictionReason.IDLE]
        overdue = [u for u in others if u.reason is EvictionReason.OVERDUE and waiter.takes_overdue]
        stoppable = [user for user in idle if not self._is_report_only(user)]
        victims = usage.victims_for(waiter, stoppable + overdue)
        if victims and sum(user in stoppable for user in victims) > budget:
            return usage.victims_for(waiter, overdue)
        if victims is None and len(stoppable) < len(idle):
            for user in usage.victims_for(waiter, idle + overdue) or ():
                if self._is_report_only(user):
                    self._evictions.report(self._eviction(user, waiter), waiter.title)
        return victims

    def _for_certification(self, test: Claim) -> None:
        """It takes its nodes from borrowers, or from anyone if told to, if it then has them all."""
        nodes = {node for pods in test.demand["pod_sets"] for node in pods["nodes"]}
        there = {id: self._cache.claims[id] for node in nodes for id in self._delegated.on(node)}
        victims = {id: claim for id, claim in there.items() if claim.gpus and not claim.eviction}
        allowed = test.demand["evict_guaranteed"] or not any(c.guaranteed for c in victims.values())
        if not (victims and allowed) or self._is_blocked_by_others(test, nodes):
            return
        for id, claim in sorted(victims.items()):
            reason, why = _TOLD_TO if claim.guaranteed else _BORROWING
            message = f"Stopped for the certification {test.title}: {why}."
            self._preempt(Eviction(id, str(test.uid), reason, message, claim.gpus), test.title)

    def _is_blocked_by_others(self, test: Claim, nodes: set[str]) -> bool:
        """Whether it could not start even with all of Kueue's work gone."""
        return (
            (test.waiting is not None and test.waiting["reason"] in NEVER_FITS)
            or any(map(self._cache.engine.claims_on, nodes))
            or foreign_pods().filter(workload_uid=None, gpus__gt=0, node_name__in=nodes).exists()
        )

    def _preempt(self, eviction: Eviction, preemptor_title: str) -> None:
        self._evictions.preempt(eviction, preemptor_title)
        self._cache.engine.stop(eviction.victim)
        self._victims.add(eviction.victim)

    def _eviction(self, victim: GpuUser, waiter: Waiter) -> Eviction:
        reason, why = EvictionReason.OVERDUE, "it had run for longer than its duration"
        if since := self._idle_since(victim):
            reason, why = EvictionReason.IDLE, f"it had been idle since {format_time(since)}"
        message = f"Stopped for {waiter.title}: {why}."
        foreign = victim.id not in self._cache.claims
        return Eviction(victim.id, waiter.id, reason, message, victim.gpus, foreign)

    def _idle_since(self, user: GpuUser) -> datetime | None:
        is_idle = user.reason is EvictionReason.IDLE
        return self._cache.idle.by_victim[user.id].since if is_idle else None

    def _is_report_only(self, user: GpuUser) -> bool:
        is_idle = user.reason is EvictionReason.IDLE
        return is_idle and self._cache.idle.by_victim[user.id].report_only

    def _cost(self, user: GpuUser) -> tuple[datetime, int, str]:
        """The longest idle go first, and then the smallest."""
        return self._idle_since(user) or self._now, user.gpus, user.id
