"""Every virtual cell, and the physical one that it is bound to, at one moment. Pure.

The engine counts virtual cells and gives them no addresses, so they are numbered here: running
gangs, oldest first, take the first virtual cells of the shape that they are charged to.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scheduling.engine import Slot
from scheduling.hived.configuration.cells import Chain, PhysicalCell, PhysicalCluster


@dataclass(frozen=True, slots=True)
class Granted:
    """A preassigned cell."""

    chain: Chain
    level: int
    pinned: PhysicalCell | None = None


@dataclass(frozen=True, slots=True)
class Gang:
    """Any claim that holds or reserves GPUs."""

    id: str
    virtual_cluster: str
    priority: int  # -1 unless it is guaranteed
    reserving: bool
    slots: tuple[Slot, ...]


@dataclass(eq=False, slots=True)
class VirtualCell:
    virtual_cluster: str
    chain: Chain
    level: int
    address: str
    parent: VirtualCell | None
    children: list[VirtualCell] = field(default_factory=list)
    physical: PhysicalCell | None = None
    doomed: bool = False  # HiveD's word: no healthy cell is left for it

    @property
    def root(self) -> VirtualCell:
        return self.parent.root if self.parent else self


def preassigned_level(chain: Chain, cell: str) -> int | None:
    """The level of the cell that a slot is charged to, from the engine's name for it."""
    name = cell.partition("@")[0]
    if name in chain.types:
        return chain.types.index(name)
    return chain.node_level if name else None


class CellBindings:
    def __init__(
        self,
        physical: PhysicalCluster,
        healthy_nodes: Collection[str],
        granted: Mapping[str, Sequence[Granted]],
        gangs: Iterable[Gang],
    ) -> None:
        self.physical = physical
        self.roots: dict[str, list[VirtualCell]] = {}  # by virtual cluster
        self.bound: dict[PhysicalCell, VirtualCell] = {}
        self.users: dict[PhysicalCell, Gang] = {}  # by leaf
        self.waiters: dict[PhysicalCell, Gang] = {}
        self.virtual_leaves: dict[str, list[VirtualCell]] = defaultdict(list)  # by gang
        self.bad = set(self._bad_cells(healthy_nodes))
        self._unbound: dict[tuple[str, Chain, int], deque[VirtualCell]] = defaultdict(deque)
        self._cut: set[PhysicalCell] = set()  # those that are, or hold, a preassigned cell

        for name, cells in granted.items():
            self.roots[name] = [self._grant(name, k, cell) for k, cell in enumerate(cells)]
        for gang in gangs:
            self._add(gang)
        self._doom()
        for cell, virtual in list(self.bound.items()):
            self._bind_bad_children(cell, virtual)

    def _bad_cells(self, healthy_nodes: Collection[str]) -> Iterator[PhysicalCell]:
        for name, cells in self.physical.nodes.items():
            for node in cells if name not in healthy_nodes else ():
                yield from node.upwards()
                yield from (cell for level in range(node.level) for cell in node.at_level(level))

    def _grant(self, name: str, number: int, granted: Granted) -> VirtualCell:
        root = VirtualCell(name, granted.chain, granted.level, f"{name}/{number}", None)
        _grow(root, 0)
        if granted.pinned:
            self._bind(root, granted.pinned)
        else:
            self._unbound[name, root.chain, root.level].append(root)
        return root

    def _bind(self, virtual: VirtualCell, cell: PhysicalCell) -> None:
        virtual.physical, self.bound[cell] = cell, virtual
        if virtual.parent is None:
            self._cut.update(cell.upwards())

    def _add(self, gang: Gang) -> None:
        for slot in gang.slots:
            for device in slot.gpus:
                if leaf := self.physical.leaves.get((slot.node, device)):
                    (self.waiters if gang.reserving else self.users)[leaf] = gang
                    if gang.priority >= 0 and (virtual := self._bind_leaf(gang, slot, leaf)):
                        self.virtual_leaves[gang.id].append(virtual)

    def _bind_leaf(self, gang: Gang, slot: Slot, leaf: PhysicalCell) -> VirtualCell | None:
        path = list(leaf.upwards())
        virtual = next((self.bound[cell] for cell in path if cell in self.bound), None)
        virtual = virtual or self._bind_root(gang, slot, path)
        if virtual is None or virtual.virtual_cluster != gang.virtual_cluster:
            return None
        while virtual.level:
            virtual = self._bind_child(virtual, path[virtual.level - 1])
        return virtual

    def _bind_root(self, gang: Gang, slot: Slot, path: list[PhysicalCell]) -> VirtualCell | None:
        """Around a Bad node the engine grants smaller cells than the quota names."""
        charged = preassigned_level(path[0].chain, slot.cell) or 0
        for cell in path[charged:] + path[:charged][::-1]:
            unbound = self._unbound[gang.virtual_cluster, cell.chain, cell.level]
            if unbound and cell not in self._cut:
                self._bind(unbound.popleft(), cell)
                return self.bound[cell]
        return None

    def _bind_child(self, parent: VirtualCell, cell: PhysicalCell) -> VirtualCell:
        if cell not in self.bound:
            self._bind(next(child for child in parent.children if child.physical is None), cell)
        return self.bound[cell]

    def _doom(self) -> None:
        """Mark the unbound virtual cells for which no healthy physical cell is left."""
        free = [cell for root in self.physical.roots for cell in self._free_cells(root)]
        supply = Counter((c.chain, c.level) for cell in free for c in self._healthy_cells(cell))
        doomed = []
        for roots in self.roots.values():
            unbound = sorted((r for r in roots if r.physical is None), key=lambda r: -r.level)
            doomed += [root for root in unbound if not _take(supply, root.chain, root.level)]
        bad_cells: dict[tuple[Chain, int], Iterator[PhysicalCell]] = {}
        for root in sorted(doomed, key=lambda root: -root.level):
            key = root.chain, root.level
            cells = bad_cells.setdefault(key, self._unbound_bad_cells(free, *key))
            if cell := next(cells, None):
                self._bind(root, cell)
            else:
                root.doomed = True

    def _free_cells(self, cell: PhysicalCell) -> Iterator[PhysicalCell]:
        if cell not in self._cut:
            yield cell
        elif cell not in self.bound:
            for child in cell.children:
                yield from self._free_cells(child)

    def _healthy_cells(self, cell: PhysicalCell) -> Iterator[PhysicalCell]:
        if cell not in self.bad:
            yield cell
        elif cell.level > cell.chain.node_level:
            for child in cell.children:
                yield from self._healthy_cells(child)

    def _unbound_bad_cells(
        self, free: list[PhysicalCell], chain: Chain, level: int
    ) -> Iterator[PhysicalCell]:
        """The Bad cells of a level that are still unbound when each is asked for."""
        for top in free:
            for cell in top.at_level(level) if top.chain is chain else ():
                taken = cell in self._cut or any(each in self.bound for each in cell.upwards())
                if cell in self.bad and not taken:
                    yield cell

    def _bind_bad_children(self, cell: PhysicalCell, virtual: VirtualCell) -> None:
        for child in cell.children:
            if child in self.bad and child not in self.bound:
                self._bind_bad_children(child, self._bind_child(virtual, child))


def _grow(cell: VirtualCell, number: int) -> None:
    count = cell.chain.children(cell.level)
    for at in range(number * count, (number + 1) * count):
        address = f"{cell.address}/{at}"
        child = VirtualCell(cell.virtual_cluster, cell.chain, cell.level - 1, address, cell)
        cell.children.append(child)
        _grow(child, at)


def _take(supply: Counter[tuple[Chain, int]], chain: Chain, level: int) -> bool:
    """One cell of a level, split from the smallest that there is."""
    source = next((k for k in range(level, chain.top + 1) if supply[chain, k]), None)
    if source is None:
        return False
    supply[chain, source] -= 1
    for split in range(source, level, -1):
        supply[chain, split - 1] += chain.children(split) - 1
    return True
