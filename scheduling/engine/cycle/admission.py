"""Trying one waiting claim: the cheapest way in first, and booking whatever works."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from scheduling.engine.cycle.backfill import Holds
from scheduling.engine.cycle.reservations import FOREIGN_GRACE_SECONDS, start, try_to_start
from scheduling.engine.hardware.nodes import Stage
from scheduling.engine.placement.limits import room_under_limits
from scheduling.engine.placement.search import Fixed, Search
from scheduling.engine.placement.trial import Trial
from scheduling.engine.placement.victims import Right, VictimRules
from scheduling.engine.quotas.charging import adopt, finish_charging
from scheduling.engine.reasons.evictions import describe
from scheduling.engine.results import Decisions, EvictionReason, Phase
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state.claims import Claim, Foreign
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.namespaces import Quotas, When
from scheduling.engine.state.pending import Source


class Refusal(NamedTuple):
    particular: bool = False  # another claim for the same GPUs might fare better
    local: bool = True  # nothing outside its queue stood in its way
    repelled: bool = False  # another pod's traits kept it off a node


class Admission:
    """Lives for one pass."""

    def __init__(
        self, cluster: ClusterState, holds: Holds, out: Decisions, idle_budget: float
    ) -> None:
        self.cluster = cluster
        self.holds = holds
        self.out = out
        self.idle_budget = idle_budget
        self._refusal = Refusal()

    def attempt(self, claim: Claim, source: Source, fixed: Fixed | None = None) -> Refusal | None:
        """Start the claim or reserve room for it; else say what kind of thing stopped it."""
        fixed = _named_nodes(claim) if fixed is None else fixed
        if self.cluster.quotas and (quotas := self.cluster.quotas_over(claim)):
            return self._within_namespace(claim, source, fixed, quotas)
        return self._within_queue(claim, source, fixed)

    def _within_namespace(
        self, claim: Claim, source: Source, fixed: Fixed, quotas: Quotas
    ) -> Refusal | None:
        """A ResourceQuota may have room for one vendor's GPUs and not for another's."""
        cluster, refusal = self.cluster, Refusal(particular=True, local=False)
        if self.holds.quota_held_for(claim):
            return refusal
        usages = {name: quotas.usage(claim, name) for name in cluster.gpu_resources(claim)}
        full = {name: bool(quotas.excess(usage, When.LATER)) for name, usage in usages.items()}
        if not any(full.values()):
            return self._within_queue(claim, source, fixed)
        for name in sorted(full, key=full.__getitem__):
            if full[name] and not quotas.excess(usages[name], When.AT_BEST):
                continue  # the quota's status may only be lagging
            claim.gpu_resource = name
            outcome = self._within_queue(claim, source, fixed, over_quota=full[name])
            claim.gpu_resource = ""
            if outcome is None:
                return None
            refusal = refusal._replace(repelled=refusal.repelled or outcome.repelled)
        return refusal

    def _within_queue(
        self, claim: Claim, source: Source, fixed: Fixed, *, over_quota: bool = False
    ) -> Refusal | None:
        queue = claim.queue
        capped = claim.is_workload and queue.spec.limits
        over_limit = Refusal(particular=bool(queue.spec.limits.keys() - {"gpus"}))
        if capped and self.holds.limit_held_for(claim):
            return over_limit
        if over_quota or (capped and queue.over_limit(claim)):
            self._refusal = over_limit
            return None if self._under_limits(claim, source, fixed) else self._refusal
        self.out.attempts += 1
        self._refusal = Refusal(local=source is Source.QUOTA)
        if self._from_quota(claim, fixed) if source is Source.QUOTA else self._borrow(claim, fixed):
            return None
        if any(holder.report_only for holder in self.cluster.idle):
            self._report(claim, source, fixed)
        return self._refusal

    def _from_quota(self, claim: Claim, fixed: Fixed) -> bool:
        for fence in self._fences():
            if trial := self._find(claim, Source.QUOTA, fixed, (None, Right.GUARANTEE), fence):
                return self._commit(trial, guaranteed=True)
        trial = self._find(claim, Source.QUOTA, fixed, (Right.PRIORITY,))
        if trial is None:
            return False
        lazy = [
            holder
            for _, holder, reason, _ in trial.victims
            if isinstance(holder, Claim) and reason is EvictionReason.PRIORITY
            if holder.spec.lazy_preemption and holder in claim.queue.guaranteed
        ]
        steps = trial.steps
        trial.undo()
        if lazy and self._demote_for(claim, fixed, lazy):
            return True
        if lazy:
            trial = self._find(claim, Source.QUOTA, fixed, (Right.PRIORITY,))
            return trial is not None and self._commit(trial, guaranteed=True)
        # Nobody is stopped for a claim that can run beside them.
        if claim.uses_spare and (spare := self._find(claim, Source.SPARE, fixed, (None,))):
            return self._commit(spare, guaranteed=False)
        trial.redo(steps)
        return self._commit(trial, guaranteed=True)

    def _demote_for(self, claim: Claim, fixed: Fixed, lazy: list[Claim]) -> bool:
        """They give up their quota, and then stop only if the claim lands on their GPUs."""
        for victim in lazy:
            self.cluster.demote(victim)
        trial = self._find(claim, Source.QUOTA, fixed, (None, Right.GUARANTEE))
        if trial := trial or self._find(claim, Source.QUOTA, fixed, (Right.PRIORITY,)):
            return self._commit(trial, guaranteed=True)
        for victim in lazy:
            if victim.bookings and adopt(victim):
                self.cluster.promote(victim)
        return False

    def _borrow(self, claim: Claim, fixed: Fixed) -> bool:
        rights = (None, Right.SPARE) if claim.priority >= 0 else (None,)
        trial = self._find(claim, Source.SPARE, fixed, rights)
        if trial is None:
            return False
        if claim.spec.kind is ClaimKind.DEMAND and not trial.victims:
            trial.undo()  # something other than room keeps those pods from running
            return False
        return self._commit(trial, guaranteed=_safe_without_quota(trial))

    def _under_limits(self, claim: Claim, source: Source, fixed: Fixed) -> bool:
        """Others make room under the queue's or the namespace's caps, if it then has a place."""
        right = Right.PRIORITY if source is Source.QUOTA else Right.SPARE
        rules = VictimRules(self.cluster, claim, right, self.idle_budget)
        searches: list[Search] = []

        def new_search() -> Search:
            self.out.attempts += 1
            held, level = self._held_against(claim, source, ()), claim.spec.required_level
            searches.append(
                Search(
                    self.cluster, claim, source, rules=rules, held=held, fixed=fixed, level=level
                )
            )
            return searches[-1]

        trial = room_under_limits(rules, new_search)
        if trial is None:
            if searches:
                repelled = any(search.trial.repelled for search in searches)
                self._refusal = Refusal(particular=True, local=False, repelled=repelled)
            return False
        return self._commit(trial, guaranteed=source is Source.QUOTA or _safe_without_quota(trial))

    def _fences(self) -> Iterator[Collection[object]]:
        """Nodes that a certification waits for are used only when no others will do."""
        if self.cluster.unqueued and (awaited := self.cluster.awaited_nodes()):
            yield awaited
        yield ()

    def _find(
        self,
        claim: Claim,
        source: Source,
        fixed: Fixed,
        rights: tuple[Right | None, ...],
        fence: Collection[object] = (),
        *,
        dry: bool = False,
    ) -> Trial | None:
        """A preferred level is worth evicting borrowers for, but gives way to a wider one."""
        cluster, spec = self.cluster, claim.spec
        held: Collection[object] | None = None
        for level in _levels(spec.preferred_level, spec.required_level):
            for right in rights:
                rules = right and VictimRules(cluster, claim, right, self.idle_budget, dry=dry)
                if rules and (level != spec.required_level and right is not Right.GUARANTEE):
                    continue
                if rules and not rules.any_victims():
                    continue
                if not rules and not cluster.may_fit(claim, source, named=bool(fixed)):
                    continue
                if held is None:
                    held = self._held_against(claim, source, fence)
                # Nothing is evicted for the part of its defaults that it can do without.
                for ample in (True, False) if claim.elastic and not rules else (False,):
                    search = Search(
                        cluster,
                        claim,
                        source,
                        rules=rules,
                        held=held,
                        fixed=fixed,
                        level=level,
                        ample=ample,
                    )
                    if search.run():
                        return search.trial
                    if not search.trial.particular:
                        break
                self._note(search)
        return None

    def _held_against(
        self, claim: Claim, source: Source, fence: Collection[object]
    ) -> Collection[object]:
        holds = self.holds.against(claim, source)
        if not holds:
            return fence
        if claim.spec.expected_duration is not None:
            self._refusal = self._refusal._replace(particular=True)
        return frozenset(fence).union(*(hold.hosts for hold in holds))

    def _note(self, search: Search) -> None:
        (particular, local, repelled), trial = self._refusal, search.trial
        self._refusal = Refusal(
            particular or trial.particular, local and not search.tried, repelled or trial.repelled
        )

    def _commit(self, trial: Trial, *, guaranteed: bool) -> bool:
        cluster, claim = self.cluster, trial.claim
        cluster.dequeue(claim)
        self._evict(trial)
        if guaranteed and claim.gpus:
            finish_charging(trial.bookings)
        if trial.rules is None and not (cluster.quotas and cluster.quotas_over(claim)):
            cluster.admit(claim, trial.bookings, Phase.PLACED, guaranteed)
            start(cluster, claim)
            return True
        # Even on free GPUs, it may have to wait for pods that are leaving its namespace.
        for booking in trial.bookings:
            booking.node.restage(booking, Stage.HELD)
        cluster.admit(claim, trial.bookings, Phase.RESERVING, guaranteed)
        if trial.ample:
            cluster.set_grant(claim, {})
        try_to_start(cluster, claim)
        return True

    def _evict(self, trial: Trial) -> None:
        cluster = self.cluster
        for _, holder, reason, _ in trial.victims:
            if isinstance(holder, Claim) and (holder.fresh or holder.phase is Phase.RESERVING):
                cluster.send_back(holder)  # it has no pods
                continue
            self.out.evictions.append(describe(holder, trial.claim, reason, cluster.now))
            self.idle_budget -= reason is EvictionReason.IDLE
            cluster.stop(holder, trial.claim.id)
            if isinstance(holder, Foreign):
                holder.evicted_at = cluster.now
                cluster.wake_at(cluster.now + FOREIGN_GRACE_SECONDS, holder.id)
        for _, _, cell in trial.lifted:
            if cell:
                cluster.settle(cell)

    def _report(self, claim: Claim, source: Source, fixed: Fixed) -> None:
        right = Right.PRIORITY if source is Source.QUOTA else Right.SPARE
        trial = (
            self._find(claim, source, fixed, (right,), dry=True) if claim.priority >= 0 else None
        )
        if trial is None:
            return
        for _, holder, reason, _ in trial.victims:
            if reason is EvictionReason.IDLE and holder.report_only and not holder.reported:
                holder.reported = True
                self.out.reported.append(describe(holder, claim, reason, self.cluster.now))
        trial.undo()


def _safe_without_quota(trial: Trial) -> bool:
    on_cpu_nodes = not any(booking.node.gpus for booking in trial.bookings)
    return on_cpu_nodes and trial.claim.is_workload and trial.claim.priority >= 0


def _levels(preferred: str, required: str) -> tuple[str, ...]:
    return (preferred, required) if preferred and preferred != required else (required,)


def _named_nodes(claim: Claim) -> Fixed:
    return {
        (pods.spec.name, index): name
        for pods in claim.pods
        for index, name in enumerate(pods.spec.nodes[: pods.count])
    }
