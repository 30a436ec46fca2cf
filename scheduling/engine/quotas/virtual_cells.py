"""A queue's promised cells, and their dynamic binding to real ones.

Each promised cell is the root of a virtual tree. Guaranteed work is placed on its virtual nodes,
which look the same whatever other queues do. A virtual node is bound to a real one, together with
its ancestors, only while something runs in it.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from typing import TYPE_CHECKING

from scheduling.engine.hardware.cells import Cell, Chain
from scheduling.engine.hardware.index import Host, HostIndex
from scheduling.engine.hardware.matching import ZONE
from scheduling.engine.hardware.nodes import Booking, Pool
from scheduling.engine.hardware.room import Requests

if TYPE_CHECKING:
    from scheduling.engine.state.claims import Holder

SHARED_BY_GPU = ("cpu", "memory")  # each GPU carries its share of the node's


class VirtualCell:
    __slots__ = ("cell", "chain", "children", "level", "node", "parent", "view")

    def __init__(self, view: View, chain: Chain, level: int, parent: VirtualCell | None) -> None:
        self.view = view
        self.chain = chain
        self.level = level
        self.parent = parent
        self.cell: Cell | None = None
        self.children: list[VirtualCell] = []
        self.node: VirtualNode | None = None
        if level > chain.node_level:
            count = chain.sizes[level] // chain.sizes[level - 1]
            self.children = [VirtualCell(view, chain, level - 1, self) for _ in range(count)]
        else:
            self.node = VirtualNode(self)

    def nodes(self) -> Iterator[VirtualNode]:
        if self.node:
            yield self.node
        for child in self.children:
            yield from child.nodes()

    def top_unbound(self) -> VirtualCell:
        top = self
        while top.parent and top.parent.cell is None:
            top = top.parent
        return top

    def twins(self) -> Hashable:
        """Equal for unbound cells that could be bound to the same places."""
        top = self.top_unbound()
        return top.parent or (top.chain, top.level)

    def bind(self, cell: Cell) -> None:
        """Bind it, and its unbound ancestors to the cell's."""
        self.cell = cell
        cell.owner = self
        if self.node:
            self.node.pool = cell.pools[0]
            cell.pools[0].promises.append(self.node)
        if self.parent is None:
            self.chain.take(cell)
            self.chain.promised[self.level] -= 1
            del self.view.unbound[self.chain, self.level][self]
        elif self.parent.cell is None:
            assert cell.parent is not None
            self.parent.bind(cell.parent)

    def settle(self) -> bool:
        """Unbind it, and so on upwards, if nothing runs in it. True if a root came free."""
        cell = self.cell
        if cell is None or self.view.pinned or any(child.cell for child in self.children):
            return False
        if self.node:
            if self.node.charges:
                return False
            cell.pools[0].promises.remove(self.node)
            self.node.pool = None
        self.cell = cell.owner = None
        if self.parent:
            return self.parent.settle()
        self.chain.give_back(cell)
        self.chain.promised[self.level] += 1
        self.view.unbound[self.chain, self.level][self] = None
        return True


class VirtualNode(Host):
    """A promised node, or a promised part of one."""

    __slots__ = ("charges", "pool", "virtual")

    def __init__(self, virtual: VirtualCell) -> None:
        super().__init__(virtual.chain.sizes[virtual.level])
        self.virtual = virtual
        self.pool: Pool | None = None
        self.charges: list[Booking] = []
        if not virtual.chain.healthy:
            self.free = 0

    def charge(self, booking: Booking) -> None:
        self.charges.append(booking)
        booking.cell = self
        self._recount(booking)

    def discharge(self, booking: Booking) -> None:
        """Free a booking's part. The node stays bound until it is settled."""
        self.charges.remove(booking)
        booking.cell = None
        self._recount(booking)

    def _recount(self, changed: Booking) -> None:
        whole, cards = self.in_use()
        if self.virtual.chain.healthy:
            self.set_free(max(self.size - whole - len(cards), 0))
        if changed.share:
            self.set_sharing(bool(cards))

    def in_use(self, gone: Collection[Holder] = ()) -> tuple[int, set[int]]:
        """The number of whole GPUs, and the shared cards, that are charged to it."""
        whole, cards = 0, set[int]()
        for booking in self.charges:
            if booking.holder in gone:
                continue
            if booking.share:
                cards.update(booking.gpus)
            else:
                whole += booking.count
        return whole, cards

    def asked(self, resource: str, gone: Collection[Holder] = ()) -> int:
        charges = (booking for booking in self.charges if booking.holder not in gone)
        return sum(amount for b in charges for name, amount in b.requests if name == resource)

    def carries(self, pool: Pool, requests: Requests, gone: Collection[Holder] = ()) -> bool:
        """Whether its share of the node's CPU and memory has room for these requests."""
        node = pool.node
        return self.size == node.gpus or all(
            (self.asked(name, gone) + amount) * node.gpus
            <= node.spec.allocatable.get(name, 0) * self.size
            for name, amount in requests
            if name in SHARED_BY_GPU
        )

    def others_cards(self, pool: Pool) -> set[int]:
        """Shared cards that another promised cell pays for, and which are therefore not ours."""
        return {card for other in pool.promises if other is not self for card in other.in_use()[1]}

    def holds(self, booking: Booking, pool: Pool) -> bool:
        """Whether a booking that is already on the node can be charged here."""
        if booking.by_index and self.is_part:
            masks = (pool.mask_of(part) for part in self.parts_on(pool))
            if not any(booking.mask & mask == booking.mask for mask in masks):
                return False
        whole, cards = self.in_use()
        if booking.share is None:
            whole += booking.count
        elif self.others_cards(pool).isdisjoint(booking.gpus):
            cards.update(booking.gpus)
        else:
            return False
        return whole + len(cards) <= self.size and self.carries(pool, booking.requests)

    @property
    def is_part(self) -> bool:
        return self.virtual.level < self.virtual.chain.node_level

    def parts_on(self, pool: Pool) -> list[Cell]:
        """For a part of a node: where it is bound or else could be, splitting the least first."""
        if self.virtual.cell:
            return [self.virtual.cell]
        parts = filter(self.virtual.chain.may_bind, pool.cell.every_part(self.virtual.level))
        return sorted(parts, key=lambda part: (part.free_ancestor() or part).level)

    def bind(self, pool: Pool, booking: Booking) -> None:
        """Bind it under its first booking. The device plugin picks GPUs where it likes."""
        if booking.by_index and self.is_part:
            cell = pool.part_with(booking.gpus[0], self.virtual.level)
        else:
            cell = bindable_cell(pool, self.virtual.level)
        assert cell is not None
        self.virtual.bind(cell)

    def hint(self) -> str:
        """With the node's name, this says which real cell the promise is bound to."""
        root = self.virtual
        while root.parent:
            root = root.parent
        name = root.chain.names[root.level]
        within_node = root.cell and root.level < root.chain.node_level
        return f"{name}@{root.cell.offset}" if root.cell and within_node else name


class View:
    """One queue's cells of one GPU model, or one of its pinned cells."""

    index: HostIndex[VirtualNode]

    def __init__(self, queue: str, pinned: str) -> None:
        self.queue = queue
        self.pinned = pinned
        self.roots: list[VirtualCell] = []
        self.unbound: dict[tuple[Chain, int], dict[VirtualCell, None]] = {}

    def promise(self, chain: Chain, level: int) -> VirtualCell:
        root = VirtualCell(self, chain, level, None)
        self.roots.append(root)
        self.unbound.setdefault((chain, level), {})[root] = None
        chain.promised[level] += 1
        return root

    def build_index(self) -> None:
        # Small cells first, so that small pods leave the large ones whole.
        self.roots.sort(key=lambda root: root.chain.sizes[root.level])
        zoned = len({root.chain.zone for root in self.roots}) > 1

        def path(virtual: VirtualCell) -> Iterator[tuple[str, Hashable]]:
            chain = virtual.chain
            while virtual.parent:
                virtual = virtual.parent
                yield chain.names[virtual.level], virtual
            if zoned:
                yield ZONE, chain.zone

        self.index = HostIndex((n, path(n.virtual)) for root in self.roots for n in root.nodes())

    def places_on(
        self, pool: Pool, held: Collection[object] = (), *, largest_first: bool = False
    ) -> Iterator[VirtualNode]:
        """Its virtual nodes that are bound to a pool, then one of each kind that could be."""
        bound = [node for node in pool.promises if node.virtual.view is self and node not in held]
        yield from sorted(bound, key=lambda node: node.free)
        for candidates in self._unbound_over(pool, largest_first):
            nodes = (node for cell in candidates for node in cell.nodes() if node not in held)
            if node := next(nodes, None):
                yield node

    def _unbound_over(self, pool: Pool, largest_first: bool) -> Iterator[Collection[VirtualCell]]:
        above: Cell | None = pool.cell
        while above is not None and above.owner is None:
            above = above.parent
        if above is not None and above.owner is not None:
            if above.owner.view is self:
                yield [child for child in above.owner.children if child.cell is None]
            return
        chain = pool.cell.chain
        levels = range(len(chain.sizes))
        for level in reversed(levels) if largest_first else levels:
            if roots := self.unbound.get((chain, level)):
                cell = bindable_cell(pool, level)
                if cell is not None and chain.may_bind(cell):
                    yield roots


def bindable_cell(pool: Pool, level: int) -> Cell | None:
    """The cell of a level that holds a node or, within it, the part that splits the least."""
    node = pool.cell
    if level >= node.level or node.free_ancestor():
        return node.at_level(level)
    parts = [part for part in node.free_parts() if part.level >= level]
    return next(min(parts, key=lambda part: part.level).descendants(level)) if parts else None
