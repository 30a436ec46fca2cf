"""A placement that is booked for real as it is tried, and can be undone."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from scheduling.engine.exclusion.rivals import Rival, RivalIndex, Rivals
from scheduling.engine.hardware.nodes import Booking, Node, Pool, Stage
from scheduling.engine.hardware.room import Room
from scheduling.engine.placement.victims import FREE, Cost, Victim, VictimRules, total_cost
from scheduling.engine.quotas.virtual_cells import VirtualNode
from scheduling.engine.state.claims import Claim, Holder, Pods


class Offer(NamedTuple):
    """A place for one pod."""

    cost: Cost
    node: Node
    pool: Pool | None
    cell: VirtualNode | None
    gpus: tuple[int, ...]
    victims: Collection[Victim] = ()

    def rank(self) -> tuple[Cost, int]:
        return self.cost, self.node.future.free[self.pool.position] if self.pool else 0


Step = tuple[Offer, Pods, int]


class Trial:
    """Without rules it uses what is free now. With them it reserves what victims will free."""

    def __init__(
        self,
        claim: Claim,
        rules: VictimRules | None,
        held: Collection[object],
        index: RivalIndex,
        *,
        ample: bool = False,
    ) -> None:
        """An `ample` trial asks for a good part of the claim's defaults, and not just the least."""
        self.ample = ample
        self.claim = claim
        self.rules = rules
        self.held = held  # nodes and promised nodes that it must keep off
        self.steps: list[Step] = []
        self.bookings: list[Booking] = []
        self.victims: list[Victim] = []
        self.lifted: list[tuple[Booking, Stage, VirtualNode | None]] = []
        # Set once a place is refused for more than its GPUs, so a like claim might be taken.
        self.particular = False
        self.repelled = False  # the same, if it was for another pod's traits
        self._index = index
        self._wary = claim.exclusive or index.reaches(claim.spec.namespace)
        self._rivals: Rivals | None = None
        # A gang whose pods keep apart comes back to each of its nodes for every further pod.
        self._barred: set[tuple[Pods, Node]] = set()
        self._priced: dict[tuple[Node, Pool | None, Pods, object], tuple[int, Offer | None]] = {}

    @property
    def cost(self) -> Cost:
        return total_cost(self.victims)

    def allows(self, pods: Pods, node: Node, pool: Pool | None) -> bool:
        if node in self.held:
            return False
        if self.claim.allows(pods, node, pool):
            return True
        self.particular |= node.healthy
        return False

    def offer(
        self, pods: Pods, node: Node, pool: Pool | None, cell: VirtualNode | None = None
    ) -> Offer | None:
        if (self._barred and (pods, node) in self._barred) or not self.allows(pods, node, pool):
            return None
        if (self._wary or node.repelling) and (rivals := self._rivals_on(pods, node)):
            return self._oust(rivals, pods, node, pool, cell)
        if self.rules is None:
            gpus = self._fit(node, node.room, pods, pool, cell)
            return None if gpus is None else Offer(FREE, node, pool, cell, gpus)
        key = node, pool, pods, cell and (cell if cell.pool else cell.size)
        version, offer = self._priced.get(key, (-1, None))
        still_good = version == node.version and (
            offer is None or self.rules.affordable([*self.victims, *offer.victims])
        )
        if not still_good:
            offer = self._price(self.rules, pods, node, pool, cell)
            self._priced[key] = node.version, offer
        return offer if offer is None or offer.cell is cell else offer._replace(cell=cell)

    def _rivals_on(self, pods: Pods, node: Node) -> list[Rival]:
        """A reservation can wait for those that are leaving."""
        self._rivals = self._rivals or Rivals(self._index, self.claim)
        rivals = self._rivals.of(pods, node, self.bookings)
        return [
            each for each in rivals if not self.rules or each.booking.stage is not Stage.LEAVING
        ]

    def _oust(
        self,
        rivals: list[Rival],
        pods: Pods,
        node: Node,
        pool: Pool | None,
        cell: VirtualNode | None,
    ) -> Offer | None:
        """The place, if every rival may be evicted, with whoever else must make room."""
        self.particular = self.repelled = True
        if (rules := self.rules) is None or any(b.holder is self.claim for b, _ in rivals):
            self._barred.add((pods, node))
            return None
        ousted: dict[Holder, Victim] = {}
        for booking, _ in rivals:
            if (victim := ousted.get(booking.holder) or rules.victim_at(booking)) is None:
                return None
            ousted[booking.holder] = victim
        here = [booking for booking in node.bookings if booking.holder in ousted]

        def fits(room: Room, gone: Collection[Holder]) -> bool:
            room = room.copy()
            for booking in (each for each in here if each.holder not in gone):
                room.remove(booking)
            return self._fit(node, room, pods, pool, cell, {*gone, *ousted}) is not None

        if not fits(node.future, ()):
            more = rules.cheapest(node, fits, [*self.victims, *ousted.values()])
            if more is None:
                return None
            ousted |= {victim.holder: victim for victim in more}
        victims = list(ousted.values())
        affordable = rules.affordable([*self.victims, *victims])
        return Offer(total_cost(victims), node, pool, cell, (), victims) if affordable else None

    def _price(
        self,
        rules: VictimRules,
        pods: Pods,
        node: Node,
        pool: Pool | None,
        cell: VirtualNode | None,
    ) -> Offer | None:
        gpus = self._fit(node, node.future, pods, pool, cell)
        if gpus is not None:
            return Offer(FREE, node, pool, cell, gpus)

        def fits(room: Room, gone: Collection[Holder]) -> bool:
            return self._fit(node, room, pods, pool, cell, gone) is not None

        victims = rules.cheapest(node, fits, self.victims)
        if victims is None:
            return None
        return Offer(total_cost(victims), node, pool, cell, (), victims)

    def _fit(
        self,
        node: Node,
        room: Room,
        pods: Pods,
        pool: Pool | None,
        cell: VirtualNode | None,
        gone: Collection[Holder] = (),
    ) -> tuple[int, ...] | None:
        """The GPUs that the pod would get, or None if it does not fit."""
        gpus: tuple[int, ...] | None = ()
        if pool is not None:
            if room.bars(pods.spec.by_index):
                self.particular = True
                return None
            # What fits on a node fits in a cell that is the whole node.
            cell = cell if cell is not None and cell.size < pool.node.gpus else None
            gpus = _choose_gpus(room, pods, pool, cell, gone)
        if gpus is None:
            return None
        requests = pods.ample_on(node) if self.ample else pods.requests
        if room.lacks(requests) or (
            cell is not None and pool is not None and not cell.carries(pool, requests, gone)
        ):
            self.particular = True
            return None
        return gpus

    def take(self, offer: Offer, pods: Pods, index: int) -> None:
        self.steps.append((offer, pods, index))
        node, pool, cell, gpus = offer.node, offer.pool, offer.cell, offer.gpus
        if offer.victims:
            for victim in offer.victims:
                self.lift(victim)
            gpus = self._fit(node, node.future, pods, pool, cell) or ()
        booking = Booking(
            self.claim,
            node,
            pods.ample_on(node) if self.ample else pods.requests,
            pool=pool,
            model=pool.spec.model if pool else "",
            gpus=gpus,
            share=pods.share,
            pod_set=pods.spec.name,
            index=index,
            stage=Stage.LIVE if self.rules is None else Stage.HELD,
            by_index=pods.spec.by_index,
            traits=pods.traits,
        )
        node.add(booking)
        self.bookings.append(booking)
        if cell is not None and pool is not None:
            if cell.pool is None:
                cell.bind(pool, booking)
            cell.charge(booking)

    def lift(self, victim: Victim) -> None:
        """Treat a victim as leaving."""
        self.victims.append(victim)
        for booking in victim.holder.bookings:
            self.lifted.append((booking, booking.stage, booking.cell))
            booking.node.restage(booking, Stage.LEAVING)
            if booking.cell:
                booking.cell.discharge(booking)

    def undo(self) -> None:
        cells = []
        for booking in reversed(self.bookings):
            booking.node.remove(booking)
            if booking.cell:
                cells.append(booking.cell)
                booking.cell.discharge(booking)
        for booking, stage, cell in self.lifted:
            booking.node.restage(booking, stage)
            if cell:
                cell.charge(booking)
        for cell in cells:
            cell.virtual.settle()
        if self.victims:
            self._priced.clear()
        self._barred.clear()
        self.steps, self.bookings, self.victims, self.lifted = [], [], [], []

    def redo(self, steps: list[Step]) -> None:
        for step in steps:
            self.take(*step)


def _choose_gpus(
    room: Room, pods: Pods, pool: Pool, part: VirtualNode | None, gone: Collection[Holder]
) -> tuple[int, ...] | None:
    """`part` is the promised part of the node that must pay for them, if any."""
    unpaid, paid_for = pool.size, set[int]()
    if part is not None:
        whole, paid_for = part.in_use(gone)
        unpaid = part.size - whole - len(paid_for)
    if pods.spec.by_index and part is not None and part.is_part:
        choices = (room.whole_gpus(pool, pods.gpus, pool.mask_of(c)) for c in part.parts_on(pool))
        return next(filter(None, choices), None)
    if pods.share is None:
        return room.whole_gpus(pool, pods.gpus) if pods.gpus <= unpaid else None
    cards = room.open_cards(pool, pods.share, part.others_cards(pool) if part else ())
    if part is not None:
        cards.sort(key=lambda card: card not in paid_for)
    cards = cards[: pods.gpus]
    if pods.gpus - len(paid_for.intersection(cards)) > unpaid:
        return None
    fresh = room.whole_gpus(pool, pods.gpus - len(cards))
    return None if fresh is None else tuple(sorted([*cards, *fresh]))
