"""One scheduling pass: guarantees first, then certification, then the spare GPUs by weight."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator

from scheduling.engine.cycle.admission import Admission, Refusal
from scheduling.engine.cycle.backfill import Holds
from scheduling.engine.cycle.reservations import still_good, try_to_start
from scheduling.engine.quotas.charging import adopt
from scheduling.engine.quotas.layout import lay_out
from scheduling.engine.reasons.inadmissible import cannot_avoid, why_inadmissible
from scheduling.engine.results import Decisions, Phase
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import Block, Source, by_order
from scheduling.engine.state.queues import Queue

# An eviction or a promotion can open a way for a claim that was already tried.
_MOST_ROUNDS = 100


class Pass:
    def __init__(
        self, cluster: ClusterState, holds: Holds, out: Decisions, idle_budget: float
    ) -> None:
        self.cluster = cluster
        self.holds = holds
        self.admission = Admission(cluster, holds, out, idle_budget)

    def run(self) -> bool:
        """False if it was cut short with more to do."""
        cluster = self.cluster
        for _ in range(_MOST_ROUNDS):
            if cluster.layout_stale:
                lay_out(cluster)
            if cluster.unparked_at != cluster.setups:
                cluster.unpark()
            changes = cluster.changes
            if cluster.reserving:
                self._tend_reservations()
            if cluster.restarting:
                self._restart()
            for queue in cluster.queues.values():
                if (queue.line.ranks or queue.uncharged) and queue.known:
                    self._serve_quota(queue)
            if cluster.unqueued:
                self._serve_unqueued(ClaimKind.CERTIFICATION)
            self._serve_spare()
            if cluster.unqueued:
                self._serve_unqueued(ClaimKind.DEMAND)
            if cluster.changes == changes and not cluster.layout_stale:
                return True
        return False

    def _tend_reservations(self) -> None:
        for claim in sorted(self.cluster.reserving, key=by_order):
            if still_good(self.cluster, claim):
                try_to_start(self.cluster, claim)
            else:
                self.cluster.send_back(claim)

    def _restart(self) -> None:
        """Gangs that lost a pod go first, on the nodes that they had where those are still good."""
        cluster = self.cluster
        for claim in sorted(cluster.restarting, key=by_order):
            cluster.plan_again_soon()  # the plan may have been made around its old nodes
            usable = not claim.is_workload or claim.queue.is_open
            if not (usable and self._start_again(claim)):
                claim.previous = ()
                cluster.restarting.pop(claim)
                cluster.touched[claim] = None

    def _start_again(self, claim: Claim) -> bool:
        kept = {}
        for slot in claim.previous:
            pods, node = claim.pods_named(slot.pod_set), self.cluster.nodes.get(slot.node)
            if pods and node and slot.index < pods.count and claim.allows(pods, node, None):
                kept[slot.pod_set, slot.index] = slot.node
        movable = kept and not any(pods.spec.nodes for pods in claim.pods)
        sources = [Source.QUOTA] * claim.uses_quota + [Source.SPARE] * claim.uses_spare
        return any(
            self.admission.attempt(claim, source, fixed) is None
            for source in sources
            for fixed in ((kept, None) if movable else (None,))
        )

    def _serve_quota(self, queue: Queue) -> None:
        """Waiting claims and borrowers take the queue's room in the order of its line."""
        borrowers = self._promotable(queue) if queue.uncharged else None
        if queue.line.ranks and queue.is_open:
            for claim in self._walk(queue, Source.QUOTA):
                while borrowers and borrowers[0].order < claim.order:
                    self._promote(borrowers.popleft())
                self._try(claim, Source.QUOTA)
        for borrower in borrowers or ():
            self._promote(borrower)

    def _promotable(self, queue: Queue) -> deque[Claim] | None:
        stamp = queue.changed, self.cluster.unbinds
        if queue.promotions_tried == stamp:
            return None
        queue.promotions_tried = stamp
        views = queue.views.values()
        room = max((view.index.free + len(view.index.sharing) for view in views), default=0)
        if not room:
            return None
        small = (c for c in queue.uncharged if c.uses_quota and (c.gpus <= room or not c.sizes))
        return deque(sorted(small, key=by_order))

    def _promote(self, claim: Claim) -> None:
        view = claim.queue.views.get((claim.model, claim.spec.pinned))
        if view is None or claim not in claim.queue.uncharged:
            return
        if not view.index.has_room(claim.sizes) or not all(b.node.healthy for b in claim.bookings):
            return
        held = {host for hold in self.holds.against(claim, Source.QUOTA) for host in hold.hosts}
        awaited = self.cluster.awaited_nodes() if self.cluster.unqueued else ()
        if not any(booking.node in awaited for booking in claim.bookings) and adopt(claim, held):
            self.cluster.promote(claim)

    def _serve_spare(self) -> None:
        """The queue that borrows least for its weight chooses next."""
        turns: list[tuple[object, Claim, Iterator[Claim]]] = []

        def line_up(walk: Iterator[Claim]) -> None:
            if claim := next(walk, None):
                share = sum(claim.queue.borrowed.values()) / claim.queue.spec.weight
                turn = claim.priority < 0, share, claim.spec.queued_at, claim.id
                heapq.heappush(turns, (turn, claim, walk))

        for queue in self.cluster.queues.values():
            if queue.line.ranks and queue.is_open:
                line_up(self._walk(queue, Source.SPARE))
        while turns:
            _, claim, walk = heapq.heappop(turns)
            if claim.queue.spec.strict_order and claim.uses_quota:
                self._try(claim, Source.QUOTA)  # it may have come to the front only now
            if claim.shape is not None:
                self._try(claim, Source.SPARE)
            line_up(walk)

    def _walk(self, queue: Queue, source: Source) -> Iterator[Claim]:
        changes = queue.changed, self.cluster.changes
        if queue.spec.strict_order:
            return queue.line.first_only(source, changes, self.holds.may_pass)
        return queue.line.worth_trying(source, changes)

    def _try(self, claim: Claim, source: Source) -> None:
        refusal = self.admission.attempt(claim, source)
        if refusal is not None:
            self._set_aside(claim, source, refusal)

    def _set_aside(self, claim: Claim, source: Source, refusal: Refusal) -> None:
        if refusal.repelled and not (claim.repelled or claim.exclusive):
            claim.queue.line.single_out(claim)
        cluster, shape = self.cluster, claim.shape
        assert shape is not None
        if claim.avoid and self._stop_avoiding(claim):
            return self._try(claim, source)
        if why_inadmissible(cluster, claim):
            claim.queue.line.park(claim)
            cluster.unexplained[claim] = None
            if claim.queue.spec.strict_order or cluster.is_starving(claim):
                cluster.note_change(claim.queue)
            return None
        # Whether a gated claim may pass those ahead of it depends on other queues' work too.
        block = Block(cluster.changes, refusal.local and not cluster.is_gated_in_quota(claim))
        (shape if refusal.particular else shape.rank).blocks[source] = block
        return None

    def _stop_avoiding(self, claim: Claim) -> bool:
        if cannot_avoid(self.cluster, claim):
            claim.avoid = ()
        return not claim.avoid

    def _serve_unqueued(self, kind: ClaimKind) -> None:
        cluster = self.cluster
        awaited: set[str] = set()  # by earlier claims that have waited too long
        for claim in cluster.waiting(kind):
            nodes = {name for pods in claim.pods for name in pods.spec.nodes}
            if claim.phase is not Phase.WAITING or not awaited.isdisjoint(nodes):
                continue
            if cluster.unqueued[claim] < cluster.changes:
                cluster.unqueued[claim] = cluster.changes
                if self.admission.attempt(claim, Source.SPARE) is None:
                    continue
                if claim.avoid and self._stop_avoiding(claim):
                    cluster.note_change()
            if cluster.is_starving(claim) and not why_inadmissible(cluster, claim):
                awaited |= nodes
