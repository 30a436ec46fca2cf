"""Who may be evicted for a waiting claim, what each would cost, and the cheapest set on a node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from enum import Enum
from functools import reduce
from typing import NamedTuple

from scheduling.engine.hardware.nodes import Booking, Node, Stage
from scheduling.engine.hardware.room import Room
from scheduling.engine.placement.reprieve import minimal_victims
from scheduling.engine.results import EvictionReason, Phase
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state.claims import WHOLE, Claim, Holder
from scheduling.engine.state.cluster_state import ACTIVE, ClusterState
from scheduling.engine.state.pending import Source
from scheduling.engine.state.queues import Queue

_CPU_ONLY_WEIGHT = 0.25  # in GPUs
_CERTIFICATION_WEIGHT = 4  # it gives way to a guarantee, but after the borrowers


class Cost(NamedTuple):
    """Compared field by field."""

    busy_gpus: float = 0.0
    priority: float = 0.0
    recently_idle: float = 0.0
    gpu_seconds: float = 0.0  # the younger victim loses less

    def plus(self, other: Cost) -> Cost:
        return Cost(self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3])


FREE = Cost()


class Right(Enum):
    """On what ground a claim evicts."""

    GUARANTEE = "its queue has room, so borrowers must go"
    PRIORITY = "the same, and it may also make room in its queue's cells"
    SPARE = "it has no more right than to idle, overdue or unfairly borrowed GPUs"


class Victim(NamedTuple):
    cost: Cost
    holder: Holder
    reason: EvictionReason
    gang: Holder | None = None  # the same for the claims of a grown gang, which each cost the whole


class VictimRules:
    def __init__(
        self,
        cluster: ClusterState,
        claim: Claim,
        right: Right,
        idle_budget: float,
        *,
        dry: bool = False,
    ) -> None:
        """A `dry` search also takes the idle victims that are marked `report_only`."""
        self.cluster = cluster
        self.claim = claim
        self.right = right
        self.idle_budget = idle_budget
        self.dry = dry
        self.only: Collection[Holder] | None = None
        self._verdicts: dict[Holder, Victim | None] = {}
        waited = cluster.now - claim.spec.queued_at
        patience = cluster.config.overdue_wait_seconds
        self._takes_overdue = claim.is_workload and (not patience or waited >= patience)

    def any_victims(self) -> bool:
        """False only if a search is sure to find no victim that a lesser right would not."""
        cluster, claim, queue = self.cluster, self.claim, self.claim.queue
        if self.right is Right.GUARANTEE:
            return cluster.may_fit(claim, Source.QUOTA)
        if not claim.is_workload:
            return claim.spec.kind is ClaimKind.CERTIFICATION or bool(cluster.idle)
        if self.right is Right.PRIORITY:
            lower = min(queue.priorities, default=claim.priority)
            if claim.cpu_pods:  # on CPU nodes too, lower priorities give way
                lower = min([lower, *queue.uncharged_priorities])
            spent = (*cluster.idle, *cluster.overdue)
            return lower < claim.priority or any(holder in queue.guaranteed for holder in spent)
        if cluster.leaving or cluster.idle or cluster.overdue:
            return True
        if min(queue.uncharged_priorities, default=claim.priority) < claim.priority:
            return True
        return any(self._could_rebalance(model) for model in cluster.models_for(claim))

    def _could_rebalance(self, model: str) -> bool:
        share = self._share_after(model)
        excess = 0.0
        for queue in self.cluster.queues.values():
            excess += max(queue.borrowed.get(model, 0) - share * queue.spec.weight, 0)
        free = self.cluster.hardware.by_model[model].free * WHOLE
        return excess > 0 and free + excess >= self.claim.amount

    def _share_after(self, model: str) -> float:
        queue = self.claim.queue
        return (queue.borrowed.get(model, 0) + self.claim.amount) / queue.spec.weight

    def on_node(self, node: Node) -> list[tuple[Victim, list[Booking]]]:
        """The possible victims on a node, cheapest first, each with its bookings there."""
        found: dict[Holder, tuple[Victim, list[Booking]]] = {}
        for booking in node.bookings:
            holder = booking.holder
            if booking.stage is Stage.LEAVING:
                continue
            if holder in found:
                found[holder][1].append(booking)
            elif victim := self.victim_at(booking):
                found[holder] = victim, [booking]
        return sorted(found.values(), key=lambda item: (item[0].cost, item[0].holder.id))

    def victim_at(self, booking: Booking) -> Victim | None:
        """The booking's holder, if it may be evicted to be rid of that booking."""
        holder = booking.holder
        if holder is self.claim or (self.only is not None and holder not in self.only):
            return None
        return self._judge(holder) or self._judge_exposed(booking)

    def _judge(self, holder: Holder) -> Victim | None:
        if holder not in self._verdicts:
            reason = self._reason(holder)
            self._verdicts[holder] = self._victim(holder, reason) if reason else None
        return self._verdicts[holder]

    def _judge_exposed(self, booking: Booking) -> Victim | None:
        """A guaranteed gang's CPU-only pod, on a GPU node but outside its cells, is a borrower."""
        holder = booking.holder
        if booking.count or booking.cell or not booking.node.pools or self.right is Right.SPARE:
            return None
        if not (isinstance(holder, Claim) and holder.guaranteed):
            return None
        if holder.queue is self.claim.queue or not self.claim.gpus:
            return None
        return self._victim(holder, EvictionReason.BORROWED)

    def _reason(self, holder: Holder) -> EvictionReason | None:
        claim = self.claim
        if self.right is Right.GUARANTEE and holder in claim.queue.guaranteed:
            return None
        if claim.spec.joins and holder.name == claim.name:
            return None
        if claim.spec.kind is ClaimKind.CERTIFICATION:
            return self._reason_for_certification(holder)
        if holder.idle_since is not None and (
            self.dry if holder.report_only else self.idle_budget > 0
        ):
            return EvictionReason.IDLE
        if not (isinstance(holder, Claim) and claim.is_workload):
            return None
        if self._takes_overdue and holder in self.cluster.overdue:
            return EvictionReason.OVERDUE
        if self.right is not Right.SPARE and not holder.guaranteed:
            return None if self._is_protected(holder) else EvictionReason.BORROWED
        return self._reason_between_peers(holder)

    def _is_protected(self, borrower: Claim) -> bool:
        return borrower.spec.evict_guaranteed or self._safe_from_own_queue(borrower)

    def _reason_for_certification(self, holder: Holder) -> EvictionReason | None:
        if not (isinstance(holder, Claim) and holder.is_workload):
            return None
        if not holder.guaranteed:
            return EvictionReason.BORROWED
        return EvictionReason.CERTIFICATION if self.claim.spec.evict_guaranteed else None

    def _reason_between_peers(self, holder: Claim) -> EvictionReason | None:
        claim, queue = self.claim, holder.queue
        if not holder.is_workload or self._in_minimum_run(holder):
            return None
        if queue is claim.queue:
            # A borrower never evicts guaranteed work, which would come straight back for it.
            able = self.right is Right.PRIORITY or holder in queue.uncharged
            lower = holder.priority < claim.priority
            return EvictionReason.PRIORITY if able and lower else None
        if holder.guaranteed or not (holder.gpus and claim.gpus):
            return None
        fair = self._keeps_its_share(queue, holder.model, holder.amount)
        return EvictionReason.FAIR_SHARE if fair else None

    def _safe_from_own_queue(self, borrower: Claim) -> bool:
        """One that started while the claim waited is not, or such borrowers could starve it."""
        own = borrower in self.claim.queue.uncharged and self._in_minimum_run(borrower)
        return own and (borrower.started_at or 0) <= self.claim.spec.queued_at

    def _in_minimum_run(self, holder: Claim) -> bool:
        if holder.started_at is None or holder.fresh:
            return False
        return self.cluster.now < holder.started_at + holder.queue.spec.min_run_seconds

    def _keeps_its_share(self, queue: Queue, model: str, lost: int) -> bool:
        """The victim's queue must end with no less than the waiter's, so it cannot strike back."""
        return (queue.borrowed[model] - lost) / queue.spec.weight >= self._share_after(model)

    def _victim(self, holder: Holder, reason: EvictionReason) -> Victim:
        if not isinstance(holder, Claim) or reason is EvictionReason.IDLE:
            idle = max(self.cluster.now - (holder.idle_since or 0), 0)
            return Victim(Cost(recently_idle=1 / (1 + idle)), holder, reason)
        gang = self.cluster.gangs.ended_by_evicting(holder)
        if len(gang) < 2:
            return Victim(self._cost(holder, reason), holder, reason)
        running = [each for each in gang if each.phase is Phase.PLACED]
        cost = reduce(Cost.plus, (self._cost(each, reason) for each in running))
        return Victim(cost, holder, reason, running[0])

    def _cost(self, holder: Claim, reason: EvictionReason) -> Cost:
        now = self.cluster.now
        gpus = holder.amount / WHOLE or _CPU_ONLY_WEIGHT
        if holder.spec.kind is ClaimKind.CERTIFICATION:
            gpus *= _CERTIFICATION_WEIGHT
        standing = 0 if reason is EvictionReason.OVERDUE else (holder.priority + 2) * gpus
        if holder.phase is Phase.RESERVING or holder.fresh:
            return Cost(0.0, standing)  # it has no pods to stop
        return Cost(gpus, standing, 0.0, gpus * (now - (holder.started_at or 0)))

    def under_caps(self) -> list[Victim]:
        """Those that may go to make room under a queue's limits or a ResourceQuota, cheapest first.

        A borrower must not keep a queue from its cells by using up their common namespace.
        """
        victims = {victim.holder: victim for victim in self._lower_priorities()}
        quotas = self.cluster.quotas_over(self.claim)
        if quotas and self.right is not Right.SPARE and self.cluster.over_quota(self.claim):
            for holder in filter(self._borrows_quota, quotas.charges):
                victims.setdefault(holder, self._victim(holder, EvictionReason.BORROWED))
        return sorted(victims.values(), key=lambda victim: (victim.cost, victim.holder.id))

    def _borrows_quota(self, holder: Claim) -> bool:
        if holder.phase not in ACTIVE or holder.guaranteed or self._is_protected(holder):
            return False
        # The queue's own CPU-only work would use the quota in a private cluster too.
        return bool(holder.gpus) or holder.priority < 0 or holder.queue is not self.claim.queue

    def _lower_priorities(self) -> list[Victim]:
        claim, queue = self.claim, self.claim.queue
        if min([claim.priority, *queue.priorities, *queue.uncharged_priorities]) == claim.priority:
            return []
        return [
            self._victim(holder, reason)
            for holder in (*queue.guaranteed, *queue.uncharged)
            if (reason := self._reason_between_peers(holder))
        ]

    def affordable(self, victims: Iterable[Victim]) -> bool:
        """Whether victims that may each go may also all go."""
        idle = 0
        lost: dict[tuple[Queue, str], int] = {}
        for _, holder, reason, _ in victims:
            if reason is EvictionReason.IDLE:
                idle += not holder.report_only
            elif reason is EvictionReason.FAIR_SHARE and isinstance(holder, Claim):
                key = holder.queue, holder.model
                lost[key] = lost.get(key, 0) + holder.amount
        return idle <= self.idle_budget and all(
            self._keeps_its_share(*key, amount) for key, amount in lost.items()
        )

    def cheapest(
        self,
        node: Node,
        fits: Callable[[Room, Collection[Holder]], object],
        already: Collection[Victim],
    ) -> list[Victim] | None:
        """The cheapest victims on a node after which `fits` holds; none of them can be spared."""
        candidates = self.on_node(node)
        if not candidates:
            return None
        room = node.future.copy()
        chosen: dict[Holder, Victim] = {}

        def remove(entry: tuple[Victim, list[Booking]]) -> None:
            chosen[entry[0].holder] = entry[0]
            for booking in entry[1]:
                room.remove(booking)

        def restore(entry: tuple[Victim, list[Booking]]) -> None:
            del chosen[entry[0].holder]
            for booking in entry[1]:
                room.add(booking)

        allowed = (
            entry
            for entry in candidates
            if entry[0].reason not in _RATIONED
            or self.affordable([*already, entry[0], *chosen.values()])
        )
        if minimal_victims(allowed, remove, restore, lambda: fits(room, chosen)) is None:
            return None
        best = list(chosen.values())
        if len(best) > 1:
            limit = total_cost(best)
            for victim, bookings in candidates:
                alone = victim.cost < limit and _fits_without(node, victim, bookings, fits)
                if alone and self.affordable([*already, victim]):
                    return [victim]
        return best


_RATIONED = (EvictionReason.IDLE, EvictionReason.FAIR_SHARE)


def total_cost(victims: Iterable[Victim]) -> Cost:
    cost, gangs = FREE, set[Holder]()
    for victim in victims:
        if victim.gang not in gangs:
            cost = cost.plus(victim.cost)
        if victim.gang:
            gangs.add(victim.gang)
    return cost


def _fits_without(
    node: Node,
    victim: Victim,
    bookings: list[Booking],
    fits: Callable[[Room, Collection[Holder]], object],
) -> bool:
    room = node.future.copy()
    for booking in bookings:
        room.remove(booking)
    return bool(fits(room, (victim.holder,)))
