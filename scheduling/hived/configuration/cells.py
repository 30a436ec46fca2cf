"""The physical cells of a configuration, with what it leaves out filled in. Pure."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from cellwright.common.text import did_you_mean
from controlplane.foundation.errors import FieldError, Invalid
from scheduling.hived.configuration.spec import CellTypeSpec, PhysicalCellSpec, PhysicalClusterSpec

# A few lines can describe any number of cells, and each of them is built.
MOST_GPUS = 500_000
MOST_DEVICES = 1024  # on one node
_MOST_LEVELS = 16
_MOST_ERRORS = 200

_TYPES = "physicalCluster.cellTypes"
_NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class Chain:
    """The roots of one type. Levels count from 0, which is one GPU."""

    types: tuple[str, ...]
    sizes: tuple[int, ...]  # in GPUs
    node_level: int

    @property
    def name(self) -> str:
        return self.types[-1]

    @property
    def leaf_type(self) -> str:
        return self.types[0]

    @property
    def top(self) -> int:
        return len(self.types) - 1

    def children(self, level: int) -> int:
        return self.sizes[level] // self.sizes[level - 1] if level else 0


@dataclass(eq=False, slots=True)
class PhysicalCell:
    chain: Chain
    level: int
    address: str
    parent: PhysicalCell | None
    node: str = ""  # at the node's level and below
    device: int = -1  # of a leaf
    pin: str = ""
    children: list[PhysicalCell] = field(default_factory=list)

    @property
    def type(self) -> str:
        return self.chain.types[self.level]

    def at_level(self, level: int) -> Iterator[PhysicalCell]:
        """The cells of a level at or below this one."""
        if self.level == level:
            yield self
        else:
            for child in self.children:
                yield from child.at_level(level)

    def upwards(self) -> Iterator[PhysicalCell]:
        """This cell, and then its ancestors."""
        cell: PhysicalCell | None = self
        while cell is not None:
            yield cell
            cell = cell.parent


class PhysicalCluster:
    def __init__(self, spec: PhysicalClusterSpec) -> None:
        """Raises Invalid, with paths from the top of the file."""
        self.chains: dict[str, Chain] = {}
        self.roots: list[PhysicalCell] = []
        self.nodes: dict[str, list[PhysicalCell]] = {}  # a node may be in several chains
        self.leaves: dict[tuple[str, int], PhysicalCell] = {}  # by node and device
        self.pins: dict[str, PhysicalCell] = {}
        self.gpus = Counter[Chain]()
        self.warnings: list[str] = []
        self._types = spec.cell_types
        self._errors: list[FieldError] = []
        self._first_at: dict[tuple[object, ...], str] = {}

        if errors := list(_type_errors(spec.cell_types)):
            raise Invalid(errors)
        for number, root in enumerate(spec.physical_cells):
            self._add_root(root, number)
        if self._errors:
            raise Invalid(self._errors[:_MOST_ERRORS])
        self._first_at.clear()

    def _add_root(self, spec: PhysicalCellSpec, number: int) -> None:
        path = f"physicalCluster.physicalCells[{number}]"
        try:
            chain = self.chains.get(spec.cell_type) or _chain(spec.cell_type, self._types)
        except ValueError as error:
            self._errors.append(FieldError(f"{path}.cellType", str(error)))
            return
        self.gpus[chain] += chain.sizes[-1]
        if self.gpus.total() > MOST_GPUS:
            raise Invalid.at(path, f"The cells come to more than {MOST_GPUS:,} GPUs.")
        self.chains[chain.name] = chain
        self.roots.append(self._build(spec, chain, None, number, path))

    def _build(
        self,
        spec: PhysicalCellSpec,
        chain: Chain,
        parent: PhysicalCell | None,
        number: int,
        path: str,
    ) -> PhysicalCell:
        """`number` is its default address, from which its children's are counted."""
        level = parent.level - 1 if parent else chain.top
        segment = spec.cell_address or str(number)
        address = f"{parent.address}/{segment}" if parent else segment
        cell = PhysicalCell(chain, level, address, parent, parent.node if parent else "")
        if spec.cell_type not in ("", cell.type):
            self._refuse(f"{path}.cellType", f"Must be {cell.type} here, or be left out.")
        known = self._name(cell, segment, spec, f"{path}.cellAddress")
        if spec.pinned_cell_id:
            cell.pin, self.pins[spec.pinned_cell_id] = spec.pinned_cell_id, cell
            self._once(("pin", cell.pin), f"The pin {cell.pin}", f"{path}.pinnedCellId")
        if known:  # or each of its GPUs would be reported as well
            self._add_children(cell, spec, 0 if level == chain.node_level else number, path)
        return cell

    def _add_children(
        self, cell: PhysicalCell, spec: PhysicalCellSpec, number: int, path: str
    ) -> None:
        count, given = cell.chain.children(cell.level), spec.cell_children
        if given and len(given) != count:
            message = f"A {cell.type} has {count or 'no'} children, and {len(given)} are listed."
            self._refuse(f"{path}.cellChildren", message)
            return
        for at in range(count):
            child = (given[at] if given else None) or _UNWRITTEN
            where = f"{path}.cellChildren[{at}]"
            cell.children.append(self._build(child, cell.chain, cell, number * count + at, where))

    def _name(self, cell: PhysicalCell, segment: str, spec: PhysicalCellSpec, path: str) -> bool:
        """Register it under its address. False if that is refused."""
        chain = cell.chain
        if cell.level == chain.node_level:
            return self._name_node(cell, segment, path, written=bool(spec.cell_address))
        if cell.level > chain.node_level:
            return self._once((chain.name, "cell", cell.address), f"The cell {cell.address}", path)
        if cell.level:
            return True
        if not (segment.isascii() and segment.isdecimal() and int(segment) < MOST_DEVICES):
            message = f"Must be a device index from 0 to {MOST_DEVICES - 1}, not {segment!r}."
            return self._refuse(path, message)
        cell.device = int(segment)
        self.leaves[cell.node, cell.device] = cell
        return self._once((cell.node, cell.device), f"GPU {cell.device} of {cell.node}", path)

    def _name_node(self, cell: PhysicalCell, name: str, path: str, *, written: bool) -> bool:
        if not _NODE_NAME.fullmatch(name):
            return self._refuse(path, f"{name!r} cannot be the name of a Kubernetes node.")
        if not written and not self.warnings:
            self.warnings.append(f"{path} is not given, so that node is taken to be named {name}.")
        cell.node = name
        self.nodes.setdefault(name, []).append(cell)
        return self._once((cell.chain.name, "node", name), f"The node {name}", path)

    def _once(self, key: tuple[object, ...], what: str, path: str) -> bool:
        first = self._first_at.setdefault(key, path)
        return first == path or self._refuse(path, f"{what} is listed twice; first at {first}.")

    def _refuse(self, path: str, message: str) -> bool:
        self._errors.append(FieldError(path, message))
        return False


_UNWRITTEN = PhysicalCellSpec()


def _lineage(name: str, types: dict[str, CellTypeSpec]) -> list[str]:
    """A type and those below it. Stops at a leaf type, a cycle or the depth limit."""
    names = [name]
    while names[-1] in types and names[-1] not in names[:-1] and len(names) <= _MOST_LEVELS:
        names.append(types[names[-1]].child_cell_type)
    return names


def _type_errors(types: dict[str, CellTypeSpec]) -> Iterator[FieldError]:
    for name, spec in types.items():
        below = _lineage(name, types)[1:]
        if below[-1] == name:
            cycle = " > ".join([name, *below])
            yield FieldError(f"{_TYPES}.{name}.childCellType", f"A type contains itself: {cycle}.")
        elif len(below) == _MOST_LEVELS:
            yield FieldError(f"{_TYPES}.{name}", f"Has more than {_MOST_LEVELS} levels.")
        elif spec.is_node_level and (inner := _node_types(below, types)):
            message = f"It contains {inner[0]}, which is at the node's level too."
            yield FieldError(f"{_TYPES}.{name}.isNodeLevel", message)


def _node_types(names: list[str], types: dict[str, CellTypeSpec]) -> list[str]:
    return [name for name in names if name in types and types[name].is_node_level]


def _chain(root: str, types: dict[str, CellTypeSpec]) -> Chain:
    if not root:
        raise ValueError("Required at the top of a tree.")
    if root not in types and all(spec.child_cell_type != root for spec in types.values()):
        raise ValueError(f"There is no cell type {root}.{did_you_mean(root, list(types))}")
    names = _lineage(root, types)[::-1]
    node_types = _node_types(names, types)
    if not node_types:
        raise ValueError(f"{root} is smaller than a node: no type in it has isNodeLevel: true.")
    sizes = [1]
    for name in names[1:]:
        sizes.append(sizes[-1] * types[name].child_cell_number)
    chain = Chain(tuple(names), tuple(sizes), names.index(node_types[0]))
    if sizes[chain.node_level] > MOST_DEVICES:
        raise ValueError(f"A {node_types[0]} has more than {MOST_DEVICES} GPUs.")
    return chain
