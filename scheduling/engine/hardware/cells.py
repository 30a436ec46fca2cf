"""The hardware as chains of cells, and buddy allocation within a chain.

A chain keeps two counts for each level: the cells on its free list, which are the largest subtrees
with nothing bound in them, and the cells promised to queues but not yet bound. Borrowers do not
appear here. `spare` is what is left at a level once every promise at or above it is met, and
**the invariant** is that it is never negative.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from scheduling.engine.hardware.matching import NODE
from scheduling.engine.hardware.nodes import Pool
from scheduling.engine.hardware.room import sizes_within
from scheduling.engine.specs import GpuPool

if TYPE_CHECKING:
    from scheduling.engine.quotas.virtual_cells import VirtualCell


class Cell:
    __slots__ = ("chain", "children", "is_free", "level", "offset", "owner", "parent", "pools")

    def __init__(self, chain: Chain, level: int, pools: list[Pool], offset: int = 0) -> None:
        self.chain = chain
        self.level = level
        self.pools = pools  # one for each node that it covers or lies in
        self.offset = offset  # of its first GPU, within a node
        self.parent: Cell | None = None
        self.children: list[Cell] = []  # below a node, made when first needed
        self.is_free = False  # on the free list
        self.owner: VirtualCell | None = None

    @property
    def size(self) -> int:
        return self.chain.sizes[self.level]

    def adopt(self, children: list[Cell]) -> None:
        self.children = children
        for child in children:
            child.parent = self

    def at_level(self, level: int, offset: int = 0) -> Cell | None:
        """Its ancestor at a level or, within a node, the part that holds this GPU."""
        cell: Cell | None = self
        while cell is not None and cell.level < level:
            cell = cell.parent
        while cell is not None and cell.level > level:
            parts = cell._parts()
            cell = parts[offset // parts[0].size % len(parts)]
        return cell

    def _parts(self) -> list[Cell]:
        if not self.children:
            step = self.chain.sizes[self.level - 1]
            offsets = range(self.offset, self.offset + self.size, step)
            self.adopt([Cell(self.chain, self.level - 1, self.pools, at) for at in offsets])
        return self.children

    def descendants(self, level: int) -> Iterator[Cell]:
        """Its cells at a level; of those within one node, which are alike, only the first."""
        if self.level == level:
            yield self
        elif self.level <= self.chain.node_level:
            yield from self._parts()[0].descendants(level)
        else:
            for child in self.children:
                yield from child.descendants(level)

    def every_part(self, level: int) -> list[Cell]:
        """All of a node's cells at a level."""
        if self.level == level:
            return [self]
        return [cell for part in self._parts() for cell in part.every_part(level)]

    def free_ancestor(self) -> Cell | None:
        """The cell on the free list that holds this one."""
        cell: Cell | None = self
        while cell is not None and not cell.is_free:
            cell = cell.parent
        return cell

    def free_parts(self) -> Iterator[Cell]:
        for child in self.children:
            if child.is_free:
                yield child
            else:
                yield from child.free_parts()


class Chain:
    """Interchangeable nodes: one GPU model and node size, in one zone.

    Bad nodes form chains of their own, on which nothing new is promised.
    """

    def __init__(
        self, pool: GpuPool, zone: str, above: list[tuple[str, int]], *, healthy: bool
    ) -> None:
        """`above` gives each level over the node, narrowest first, with its number of children."""
        self.pool = pool
        self.model = pool.model.lower()
        self.zone = zone
        self.healthy = healthy
        if pool.tree:
            below = pool.tree.levels[: pool.tree.node_level]
            self.sizes = [*(size for _, size in below), pool.count]
            self.names = [*(name for name, _ in below), NODE]
        else:
            self.sizes = sizes_within(pool.count)
            self.names = [_name_within(size, pool.count) for size in self.sizes]
        self.node_level = len(self.sizes) - 1
        for name, children in above:
            self.names.append(name)
            self.sizes.append(self.sizes[-1] * children)
        self.roots: list[Cell] = []
        self.free: list[dict[Cell, None]] = [{} for _ in self.sizes]
        self.promised = [0] * len(self.sizes)

    def level_named(self, name: str) -> int | None:
        if name in self.names:
            return self.names.index(name)
        if self.pool.tree and name == self.pool.tree.levels[self.node_level][0]:
            return self.node_level
        size = {"gpu": 1, "pair": 2, "half-node": self.pool.count / 2}.get(name)
        return self.sizes.index(int(size)) if size in self.sizes[: self.node_level + 1] else None

    def spare(self) -> list[int]:
        spare = [0] * len(self.sizes)
        from_above = 0
        for level in reversed(range(len(self.sizes))):
            spare[level] = from_above + len(self.free[level]) - self.promised[level]
            if level:
                from_above = spare[level] * (self.sizes[level] // self.sizes[level - 1])
        return spare

    def promisable(self, level: int) -> int:
        """How many more cells of a level can be promised with the invariant intact."""
        spare = self.spare()
        return min(spare[k] // (self.sizes[level] // self.sizes[k]) for k in range(level + 1))

    def splittable(self, level: int) -> range:
        """The levels whose free cells may be split to bind a cell promised at this level."""
        spare = self.spare()
        top = level + 1
        while top < len(spare) and spare[top] >= 1:
            top += 1
        return range(level, top)

    def may_bind(self, cell: Cell) -> bool:
        """Whether a cell promised at this level can be bound here with the invariant intact."""
        free = cell.free_ancestor()
        return free is not None and (free is cell or free.level in self.splittable(cell.level))

    def take(self, cell: Cell) -> None:
        """Cut a cell out of the free cell that holds it. Its buddies join the free lists."""
        while not cell.is_free:
            assert cell.parent is not None, "the cell is not free"
            for buddy in cell.parent.children:
                if buddy is not cell:
                    self._list(buddy)
            cell = cell.parent
        self._unlist(cell)

    def give_back(self, cell: Cell) -> None:
        """Put a cell on the free list, merging it upwards with its free buddies."""
        while cell.parent and all(b.is_free or b is cell for b in cell.parent.children):
            for buddy in cell.parent.children:
                if buddy is not cell:
                    self._unlist(buddy)
            cell = cell.parent
        self._list(cell)

    def _list(self, cell: Cell) -> None:
        cell.is_free = True
        self.free[cell.level][cell] = None

    def _unlist(self, cell: Cell) -> None:
        cell.is_free = False
        del self.free[cell.level][cell]


def _name_within(size: int, node_size: int) -> str:
    if size == node_size:
        return NODE
    if size <= 2:
        return "gpu" if size == 1 else "pair"
    return "half-node" if size * 2 == node_size else f"{size}-gpus"
