"""Everything the engine knows, and the changes of state that a claim can go through."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping

from scheduling.engine.exclusion.rivals import RivalIndex
from scheduling.engine.hardware.matching import pool_matches
from scheduling.engine.hardware.nodes import Booking, Node, Stage
from scheduling.engine.hardware.topology import Hardware
from scheduling.engine.quotas.virtual_cells import View, VirtualNode
from scheduling.engine.results import Phase
from scheduling.engine.specs import DEFAULT_QUEUE, ClaimKind, ClaimSpec, Config, NodeSpec, QueueSpec
from scheduling.engine.state.claims import Claim, Foreign, Holder, requests_of
from scheduling.engine.state.gangs import GrownGangs
from scheduling.engine.state.namespaces import Excess, Quotas, When
from scheduling.engine.state.pending import Source
from scheduling.engine.state.queues import Queue

ACTIVE = (Phase.RESERVING, Phase.PLACED)
REPLAN_SECONDS = 10.0


class ClusterState:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.now = 0.0
        self.nodes: dict[str, Node] = {}
        self.cpu_nodes: dict[Node, None] = {}
        self.lost: dict[str, Node] = {}  # unknown or removed nodes that still have bookings
        self.queues = {DEFAULT_QUEUE: Queue(QueueSpec(DEFAULT_QUEUE), known=True)}
        self.claims: dict[str, Claim] = {}
        self.foreign: dict[str, Foreign] = {}
        self.hardware = Hardware(())
        self.rivals = RivalIndex(self.claims, self.foreign)
        self.quotas: dict[str, Quotas] = {}  # of the namespaces that have any
        self.gangs = GrownGangs()

        self.pending: dict[str, Counter[Queue]] = {}  # the number of waiting claims, by namespace
        self.reserving: dict[Claim, None] = {}
        self.restarting: dict[Claim, None] = {}
        # Waiting certifications and foreign demand, with the change count at their last try.
        self.unqueued: dict[Claim, int] = {}
        self.leaving: dict[Holder, None] = {}
        self.idle: dict[Holder, None] = {}
        self.overdue: dict[Claim, None] = {}
        self.timers: list[tuple[float, str]] = []

        self.changes = 0  # counts whatever could let a waiting claim start
        self.starts = 0
        self.unbinds = 0
        self.setups = 0  # counts changes to nodes and queues
        self.unparked_at = 0
        self.layout_stale = True
        self.provisional = False
        self.replan_at: float | None = None
        self.touched: dict[Claim, None] = {}  # their state may differ from the published one
        self.unexplained: dict[Claim, None] = {}
        self._models: dict[Hashable, list[str]] = {}
        self._specs: tuple[int, list[NodeSpec]] = -1, []

    def node(self, name: str) -> Node:
        node = self.nodes.get(name) or self.lost.get(name)
        if node is None:
            node = self.lost[name] = Node(NodeSpec(name, healthy=False))
        return node

    def queue(self, name: str) -> Queue:
        if name not in self.queues:
            self.queues[name] = Queue(QueueSpec(name), known=False)
        return self.queues[name]

    def set_hardware(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self._models = {}
        for quotas in self.quotas.values():  # a pool may have come to have another resource name
            for claim in list(quotas.charges):
                self.recount(claim)

    def models_for(self, claim: Claim) -> list[str]:
        """The GPU models that suit every pod of a claim."""
        key = tuple([pods.gpu_key() for pods in claim.gpu_pods if pods.choosy])
        models = self._models.get(key)
        if models is None:
            chains = self.hardware.chains
            models = self._models[key] = [
                model
                for model in self.hardware.by_model
                if all(
                    any(c.model == model and pool_matches(pods.spec, c.pool) for c in chains)
                    for pods in claim.gpu_pods
                )
            ]
        return models

    def gpu_resources(self, claim: Claim | None = None) -> list[str]:
        """The resource names of the GPUs that suit a claim, or of all; else one empty name."""
        pods = claim.gpu_pods if claim else []
        pools = (chain.pool for chain in self.hardware.chains if pods or claim is None)
        names = {pool.resource for pool in pools if all(pool_matches(p.spec, pool) for p in pods)}
        return sorted(names) or [""]

    def quotas_over(self, claim: Claim) -> Quotas | None:
        """The ResourceQuotas that its pods have yet to pass."""
        return None if claim.spec.pods_exist else self.quotas.get(claim.spec.namespace)

    def over_quota(
        self, *claims: Claim, when: When = When.LATER, without: Collection[Claim] = ()
    ) -> Excess | None:
        """The entry that waiting claims of one namespace would pass, whichever GPUs they got."""
        first, excess = claims[0], None
        if quotas := self.quotas_over(first):
            without = {each for victim in without for each in self.gangs.ended_by_evicting(victim)}
            for name in [first.gpu_resource] if first.gpu_resource else self.gpu_resources(first):
                usage = quotas.usage(first, name)
                for other in claims[1:]:
                    usage.update({k: n for k, n in quotas.usage(other, name).items() if k in usage})
                if not (excess := quotas.excess(usage, when, without)):
                    break
        return excess

    def is_gated_in_quota(self, claim: Claim) -> bool:
        """Whether its pods use a ResourceQuota even while it waits."""
        return claim.spec.pods_exist and claim.is_workload and claim.spec.namespace in self.quotas

    def recount(self, claim: Claim) -> None:
        """Make its ResourceQuota charge follow a change of its phase, size or grant."""
        quotas = self.quotas.get(claim.spec.namespace)
        if quotas is None:
            return
        staying = not self.gangs.is_stopping(claim)
        for each in self.gangs.claims_of(claim):
            charge = quotas.charges.get(each)
            if each is claim or (charge and charge.staying != staying):
                self._charge(quotas, each, staying)

    def _charge(self, quotas: Quotas, claim: Claim, staying: bool) -> None:
        if claim.bookings and self.quotas_over(claim):
            pools = (booking.pool for booking in claim.bookings if booking.pool)
            quotas.charge(claim, next((pool.spec.resource for pool in pools), ""), staying=staying)
        elif self.is_gated_in_quota(claim):
            quotas.charge(claim, self.gpu_resources(claim)[0], staying=staying)
        else:
            quotas.discharge(claim)

    def views_for(self, claim: Claim) -> dict[str, View]:
        """The promised cells that a claim may use, by model."""
        views, pinned = claim.queue.views, claim.spec.pinned
        return {m: views[m, pinned] for m in self.models_for(claim) if (m, pinned) in views}

    def may_fit(self, claim: Claim, source: Source, *, named: bool = False) -> bool:
        """False if too few GPUs are free, which is the usual reason and is quick to tell."""
        if not claim.sizes:
            return True
        if source is Source.QUOTA:
            return any(view.index.has_room(claim.sizes) for view in self.views_for(claim).values())
        real = self.hardware.by_model
        # Named nodes may be Bad ones, which the index counts as full.
        return named or any(real[m].has_room(claim.sizes) for m in self.models_for(claim))

    def node_specs(self) -> list[NodeSpec]:
        if self._specs[0] != self.setups:
            self._specs = self.setups, [node.spec for node in self.nodes.values()]
        return self._specs[1]

    def awaited_nodes(self) -> set[Node]:
        """The nodes that certifications are waiting for."""
        claims = (claim for claim in self.unqueued if claim.spec.kind is ClaimKind.CERTIFICATION)
        names = (name for claim in claims for pods in claim.pods for name in pods.spec.nodes)
        return {self.nodes[name] for name in names if name in self.nodes}

    def note_change(self, queue: Queue | None = None) -> None:
        self.changes += 1
        if queue is not None:
            queue.changed = self.changes

    def note_change_everywhere(self) -> None:
        self.changes += 1
        for queue in self.queues.values():
            queue.changed = self.changes

    def note_change_in(self, namespace: str) -> None:
        """Note a change that matters only to a namespace's claims, and to those behind them."""
        for queue in self.pending.get(namespace, ()):
            self.note_change(queue)
        if any(claim.spec.namespace == namespace for claim in self.reserving):
            self.note_change()

    def note_setup(self) -> None:
        self.setups += 1
        self.note_change_everywhere()

    def unpark(self) -> None:
        """Give the claims that were hopeless another look, now that the setup has changed."""
        self.unparked_at = self.setups
        for queue in self.queues.values():
            self.unexplained.update(queue.line.parked)
            queue.line.unpark()

    def wake_at(self, time: float, id: str) -> None:
        heapq.heappush(self.timers, (time, id))

    def add(self, claim: Claim) -> None:
        self.claims[claim.id] = claim
        self.gangs.add(claim)

    def remove(self, claim: Claim) -> None:
        del self.claims[claim.id]
        self._unlist(claim)

    def set_spec(self, claim: Claim, spec: ClaimSpec) -> None:
        """Change a claim's spec. It is left uncharged, until the caller enqueues or recounts it."""
        self._unlist(claim)
        claim.set_spec(spec, self.queue(spec.queue))
        self.gangs.add(claim)

    def _unlist(self, claim: Claim) -> None:
        others = [each for each in self.gangs.claims_of(claim) if each is not claim]
        self.gangs.discard(claim)
        if quotas := self.quotas.get(claim.spec.namespace):
            quotas.discharge(claim)
            if self.is_gated_in_quota(claim):
                self.note_change_in(claim.spec.namespace)
            if others:
                self.recount(others[0])

    def enqueue(self, claim: Claim) -> None:
        claim.phase = Phase.WAITING
        if claim.spec.namespace not in self.pending:
            self.pending[claim.spec.namespace] = Counter()
        self.pending[claim.spec.namespace][claim.queue] += 1
        if self.is_gated_in_quota(claim):
            self.recount(claim)
            self.note_change_in(claim.spec.namespace)
        if claim.is_workload:
            claim.queue.line.add(claim)
        else:
            self.unqueued[claim] = -1
            self.note_change()
        if claim.previous:
            self.restarting[claim] = None
        if patience := self.config.overdue_wait_seconds:
            self.wake_at(claim.spec.queued_at + patience, claim.id)
        self.unexplained[claim] = None

    def dequeue(self, claim: Claim) -> None:
        pending = self.pending[claim.spec.namespace]
        pending[claim.queue] -= 1
        if not pending[claim.queue]:
            del pending[claim.queue]
        if not pending:
            del self.pending[claim.spec.namespace]
        if claim.is_workload:
            line = claim.queue.line
            line.remove(claim)
            if line.ranks and (claim.queue.spec.strict_order or self.is_starving(claim)):
                self.note_change(claim.queue)  # it may have been holding others up
        else:
            self.unqueued.pop(claim, None)
            self.note_change_everywhere()
        self.restarting.pop(claim, None)
        self.unexplained.pop(claim, None)

    def is_starving(self, claim: Claim) -> bool:
        patience = claim.queue.spec.starvation_seconds
        if patience is None:
            patience = self.config.starvation_seconds
        return self.now - claim.spec.queued_at >= patience

    def admit(self, claim: Claim, bookings: list[Booking], phase: Phase, guaranteed: bool) -> None:
        """Give a claim bookings that are already on their nodes."""
        claim.bookings = bookings
        claim.phase = phase
        claim.guaranteed = guaranteed
        claim.previous = ()
        claim.model = next((b.model.lower() for b in bookings if b.count), "")
        claim.queue.count(claim, 1)
        self.recount(claim)
        if claim.exclusive:
            self.rivals.add(claim)
        self.touched[claim] = None
        self.starts += 1
        if phase is Phase.RESERVING:
            self.reserving[claim] = None
        if guaranteed:
            self.plan_again_soon()
        elif claim.gpus:
            self.note_change()  # the queues' shares of the spare GPUs have moved
            claim.queue.promotions_tried = (-1, -1)

    def start(self, claim: Claim) -> None:
        self.reserving.pop(claim, None)
        self.touched[claim] = None
        claim.phase = Phase.PLACED
        claim.started_at = self.now
        claim.fresh = True
        claim.wait = None
        self.recount(claim)
        self.set_timers(claim)

    def set_grant(self, claim: Claim, granted: Mapping[str, Mapping[str, int]]) -> None:
        """Book an active claim's pods at these amounts of their defaults, or else at the least."""
        claim.queue.count(claim, -1)
        claim.set_grant(granted)
        claim.queue.count(claim, 1)
        requests = {pods.spec.name: requests_of(claim.requests_of(pods)) for pods in claim.pods}
        for booking in claim.bookings:
            booking.node.resize(booking, requests[booking.pod_set])
        self.recount(claim)

    def give_back(self, claim: Claim, bookings: Collection[Booking]) -> None:
        """Free some of a running claim's slots."""
        for booking in bookings:
            self._uncharge(booking)
            self._unbook(booking)
        claim.bookings = [booking for booking in claim.bookings if booking not in bookings]
        self.touched[claim] = None

    def set_timers(self, claim: Claim) -> None:
        """Ask for a pass when a running claim becomes a possible victim."""
        if claim.started_at is None:
            return
        if claim.spec.duration is not None:
            self.wake_at(claim.started_at + claim.spec.duration, claim.id)
        if 0 < claim.queue.spec.min_run_seconds < math.inf:
            self.wake_at(claim.started_at + claim.queue.spec.min_run_seconds, claim.id)

    def promote(self, claim: Claim) -> None:
        """Note that a borrowed claim has been charged to its queue's cells."""
        self._set_guaranteed(claim, True)
        self.plan_again_soon()
        self.note_change()

    def demote(self, claim: Claim) -> None:
        """Make it borrowed. One that has not started and may not borrow waits again instead."""
        if (claim.phase is Phase.RESERVING or claim.fresh) and not claim.uses_spare:
            self.send_back(claim)
        else:
            self._set_guaranteed(claim, False)
            self._discharge(claim)

    def _set_guaranteed(self, claim: Claim, guaranteed: bool) -> None:
        claim.queue.count(claim, -1)
        claim.guaranteed = guaranteed
        claim.queue.count(claim, 1)
        self.touched[claim] = None

    def stop(self, holder: Holder, preemptor: str = "") -> None:
        """Its quota is free at once, and its GPUs when its pods are gone."""
        if isinstance(holder, Claim):
            self._deactivate(holder)
            holder.phase = Phase.STOPPING
            holder.preemptor = preemptor
            self.recount(holder)
        for booking in holder.bookings:
            booking.node.restage(booking, Stage.LEAVING)
        self.leaving[holder] = None
        self.set_idle(holder, None)
        self.note_change()

    def vacate(self, holder: Holder) -> None:
        """Take it off its nodes."""
        if isinstance(holder, Claim):
            self._deactivate(holder)
            holder.started_at, holder.preemptor, holder.fresh = None, "", False
            self.set_idle(holder, None)
        self.rivals.discard(holder)
        for booking in holder.bookings:
            self._unbook(booking)
        holder.bookings = []
        if isinstance(holder, Claim):
            self.recount(holder)
            if holder.granted:
                holder.set_grant({})
        self.leaving.pop(holder, None)
        self.note_change()

    def _unbook(self, booking: Booking) -> None:
        booking.node.remove(booking)
        if self.lost and not booking.node.bookings:
            self.lost.pop(booking.node.name, None)

    def send_back(self, claim: Claim) -> None:
        self.vacate(claim)
        self.enqueue(claim)

    def set_idle(self, holder: Holder, since: float | None) -> None:
        holder.idle_since = since
        if since is None:
            holder.reported = False
            self.idle.pop(holder, None)
        else:
            self.idle[holder] = None

    def _deactivate(self, claim: Claim) -> None:
        self.touched[claim] = None
        if claim.phase not in ACTIVE:
            return
        claim.queue.count(claim, -1)
        self.reserving.pop(claim, None)
        self.overdue.pop(claim, None)
        if claim.guaranteed or claim.queue.spec.limits:
            self._discharge(claim)
        claim.guaranteed = False

    def _discharge(self, claim: Claim) -> None:
        for booking in claim.bookings:
            self._uncharge(booking)
        self.note_change(claim.queue)

    def _uncharge(self, booking: Booking) -> None:
        booking.hint = ""
        if cell := booking.cell:
            cell.discharge(booking)
            self.settle(cell)

    def settle(self, cell: VirtualNode) -> None:
        """Unbind a promised cell that is empty, and see whether a better plan is now possible."""
        if cell.charges or cell.pool is None:
            return
        self.unbinds += 1
        cell.virtual.settle()
        if not cell.virtual.chain.healthy and not cell.virtual.view.pinned:
            self.layout_stale = True  # this part of the quota can move to healthy hardware
        else:
            self.plan_again_soon()

    def plan_again_soon(self) -> None:
        """A makeshift plan was made around the running work, and that work has changed."""
        if self.provisional and self.replan_at is None:
            # Planning takes time in proportion to the cluster, so a large one plans less often.
            self.replan_at = self.now + max(REPLAN_SECONDS, len(self.nodes) / 100)

    def waiting(self, kind: ClaimKind) -> list[Claim]:
        claims = [claim for claim in self.unqueued if claim.spec.kind is kind]
        return sorted(claims, key=lambda claim: claim.order)
