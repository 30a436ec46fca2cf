"""What Kueue does not stop work for: idle GPUs, a duration that is over, and certification."""

from dataclasses import replace
from datetime import datetime

from cellwright.common.durations import format_time
from scheduling.engine import ClaimKind, Eviction, EvictionReason
from scheduling.feasibility import NEVER_FITS
from scheduling.foreign import foreign_pods
from scheduling.idle import RATE_WINDOW, count_idle_evictions, idle_evictions_left
from scheduling.kueue import usage_snapshot
from scheduling.kueue.reclaim import Tally, User, Waiter
from scheduling.models import Claim, Preemption
from scheduling.scheduler import evictions
from scheduling.scheduler.cache import Cache
from scheduling.scheduler.commit import Batch

_MOST_WAITERS = 20  # of different shapes, in one look
_BORROWING = EvictionReason.BORROWED, "it was borrowing its GPUs"
_TOLD_TO = EvictionReason.CERTIFICATION, "it was told to take its nodes from any workload"


class Evictor:
    """Lives for one look."""

    def __init__(self, cache: Cache, quotas: usage_snapshot.Quotas, batch: Batch) -> None:
        self._cache, self._quotas, self._batch, self._now = cache, quotas, batch, batch.now
        self._delegated = cache.delegated
        self._patience = cache.settings.scheduling.pending_threshold_for_preemption
        self._stopped: set[str] = set()
        self._admitted = self._delegated.admitted()
        lacking = (cache.claims[id] for id, each in self._delegated.reports.items() if each.lacks)
        self._waiting = sorted(
            (claim for claim in lacking if claim.gpus and not claim.eviction),
            key=lambda claim: (-claim.priority, claim.queued_at, claim.uid),
        )

    def run(self) -> set[str]:
        """Returns the ids of the victims."""
        self._for_waiters()
        for claim in self._cache.claims.values() if self._admitted else ():
            if claim.demand["kind"] == ClaimKind.CERTIFICATION and not claim.slots:
                self._for_certification(claim)
        return self._stopped

    def next_chance(self, earliest: datetime) -> datetime | None:
        """When time alone may bring a victim."""
        deadlines = [claim.overdue_at for claim in self._admitted if claim.overdue_at]
        chances = [*deadlines, *(claim.queued_at + self._patience for claim in self._waiting)]
        chances = [moment for moment in chances if deadlines and moment > self._now]
        if self._cache.offers:
            chances.append(self._now + RATE_WINDOW / 4)  # the cap on idle evictions eases
        return max(min(chances), earliest) if self._waiting and chances else None

    def _for_waiters(self) -> None:
        """Another's Job takes only idle GPUs, as its pod would if it had one."""
        cache = self._cache
        overdue = any(usage_snapshot.is_overdue(claim, self._now) for claim in self._admitted)
        waiters = [
            (usage_snapshot.own_waiter(cache, claim), self._now >= claim.queued_at + self._patience)
            for claim in (self._waiting if cache.offers or overdue else ())
        ]
        if cache.offers:
            waiters += [(waiter, False) for waiter in usage_snapshot.foreign_waiters(cache)]
        if waiters:
            self._make_room(waiters)

    def _make_room(self, waiters: list[tuple[Waiter, bool]]) -> None:
        """With each waiter comes whether it has waited long enough to end overdue work."""
        cache, under_way = self._cache, list(Preemption.objects.under_way())
        expecting = {each.preemptor for each in under_way}
        users = [
            *usage_snapshot.own_users(cache, self._quotas, self._now),
            *usage_snapshot.foreign_users(cache, {each.victim for each in under_way}),
        ]
        tally = Tally(cache.hardware.nodes.values(), usage_snapshot.shares(cache, self._quotas))
        for user in users:
            tally.add(user)
        candidates = sorted((user for user in users if user.reason), key=self._cost)
        spent = count_idle_evictions(self._batch.started)  # by the engine, in this very pass
        budget, tried = max(idle_evictions_left(self._now) - spent, 0), set[str]()
        for waiter, impatient in waiters:
            shape = repr((replace(waiter, id="", title=""), impatient))
            if shape in tried or len(tried) >= _MOST_WAITERS:
                continue
            allowed = [each for each in candidates if impatient or self._idle_since(each)]
            victims = self._choose(waiter, tally, allowed, budget)
            for victim in victims or ():
                tally.add(victim, -1)
                candidates.remove(victim)
                budget -= victim.reason is EvictionReason.IDLE
                self._stop(self._eviction(victim, waiter)).preemptor_title = waiter.title
            if victims or (victims is not None and cache.holder_of(waiter.id) in expecting):
                tally.keep_room(waiter)
            else:
                tried.add(shape)

    def _choose(
        self, waiter: Waiter, tally: Tally, candidates: list[User], budget: int
    ) -> list[User] | None:
        others = [user for user in candidates if user.id != waiter.id]
        overdue = [user for user in others if user.reason is EvictionReason.OVERDUE]
        idle = [user for user in others if user.reason is EvictionReason.IDLE]
        real = [user for user in idle if not self._is_report_only(user)]
        victims = tally.victims_for(waiter, real + overdue)
        if victims and sum(user in real for user in victims) > budget:
            return tally.victims_for(waiter, overdue)
        if victims is None and len(real) < len(idle):
            spared = filter(self._is_report_only, tally.victims_for(waiter, idle + overdue) or ())
            would = [self._eviction(user, waiter) for user in spared]
            for record in evictions.report(self._cache, would, self._now):
                record.preemptor_title = waiter.title
                self._batch.started.append(record)
        return victims

    def _for_certification(self, test: Claim) -> None:
        """It takes its nodes from borrowers, or from anyone if told to, if it then has them all."""
        nodes = {node for pods in test.demand["pod_sets"] for node in pods["nodes"]}
        there = {id: self._cache.claims[id] for node in nodes for id in self._delegated.on(node)}
        victims = {id: claim for id, claim in there.items() if claim.gpus and not claim.eviction}
        allowed = test.demand["evict_guaranteed"] or not any(c.guaranteed for c in victims.values())
        if not (victims and allowed) or self._is_kept_out(test, nodes):
            return
        for id, claim in sorted(victims.items()):
            reason, ground = _TOLD_TO if claim.guaranteed else _BORROWING
            message = f"Stopped for the certification {test.title}: {ground}."
            self._stop(Eviction(id, str(test.uid), reason, message, claim.gpus))

    def _is_kept_out(self, test: Claim, nodes: set[str]) -> bool:
        """By something else than Kueue's work."""
        return (
            (test.waiting or {}).get("reason") in NEVER_FITS
            or any(map(self._cache.engine.claims_on, nodes))
            or foreign_pods().filter(workload_uid=None, gpus__gt=0, node_name__in=nodes).exists()
        )

    def _stop(self, eviction: Eviction) -> Preemption:
        record = evictions.evict(self._cache, eviction, self._now)
        self._batch.started.append(record)
        self._cache.engine.stop(eviction.victim)
        self._stopped.add(eviction.victim)
        return record

    def _eviction(self, victim: User, waiter: Waiter) -> Eviction:
        reason, ground = EvictionReason.OVERDUE, "it had run for longer than its duration"
        if since := self._idle_since(victim):
            reason, ground = EvictionReason.IDLE, f"it had been idle since {format_time(since)}"
        message = f"Stopped for {waiter.title}: {ground}."
        foreign = victim.id not in self._cache.claims
        return Eviction(victim.id, waiter.id, reason, message, victim.gpus, foreign)

    def _idle_since(self, user: User) -> datetime | None:
        is_idle = user.reason is EvictionReason.IDLE
        return self._cache.offer_on[user.id].since if is_idle else None

    def _is_report_only(self, user: User) -> bool:
        return user.reason is EvictionReason.IDLE and self._cache.offer_on[user.id].report_only

    def _cost(self, user: User) -> tuple[datetime, int, str]:
        """The longest idle go first, and then the smallest."""
        return self._idle_since(user) or self._now, user.gpus, user.id
