"""The cells and their bindings, in the JSON of HiveD's inspect API. Pure."""

from collections import defaultdict
from typing import NamedTuple

from controlplane.foundation.schema import Json
from scheduling.engine import SPARE_ONLY
from scheduling.hived.configuration.cells import PhysicalCell
from scheduling.hived.inspect_api.bindings import CellBindings, Gang, VirtualCell


class _Standing(NamedTuple):
    state: str
    priority: int


_FREE = _Standing("Free", -2)


class CellStatus:
    def __init__(self, bindings: CellBindings) -> None:
        self._bindings = bindings
        self._standings: dict[PhysicalCell | VirtualCell, _Standing] = {}
        self._opportunistic: dict[str, list[PhysicalCell]] = defaultdict(list)
        for leaf in bindings.users:
            if name := self._borrower(leaf):
                self._opportunistic[name].append(leaf)

    def physical_cluster(self) -> list[Json]:
        return [self._physical_tree(root) for root in self._bindings.physical.roots]

    def virtual_clusters(self) -> dict[str, list[Json]]:
        return {name: self.virtual_cluster(name) for name in self._bindings.roots}

    def virtual_cluster(self, name: str) -> list[Json]:
        own = [self._virtual_tree(root) for root in self._bindings.roots[name]]
        return own + [self._opportunistic_root(leaf) for leaf in self._opportunistic[name]]

    def _physical_tree(self, cell: PhysicalCell) -> Json:
        status = self._physical(cell)
        if cell.children:
            status["cellChildren"] = [self._physical_tree(child) for child in cell.children]
        if virtual := self._bindings.bound.get(cell):
            status["virtualCell"] = self._virtual(virtual)
        return status

    def _virtual_tree(self, cell: VirtualCell) -> Json:
        status = self._virtual(cell)
        if cell.children:
            status["cellChildren"] = [self._virtual_tree(child) for child in cell.children]
        if cell.physical:
            status["physicalCell"] = self._physical(cell.physical)
        return status

    def _opportunistic_root(self, leaf: PhysicalCell) -> Json:
        status = self._fields(leaf, _Standing("Used", SPARE_ONLY), leaf in self._bindings.bad)
        physical = self._physical(leaf)
        return {**status, "cellAddress": f"{leaf.address}-opp", "physicalCell": physical}

    def _physical(self, cell: PhysicalCell) -> Json:
        status = self._fields(cell, self._standing(cell), cell in self._bindings.bad)
        virtual = self._bindings.bound.get(cell)
        if owner := virtual.virtual_cluster if virtual else self._borrower(cell):
            status["vc"] = owner
        return status

    def _virtual(self, cell: VirtualCell) -> Json:
        is_bad = cell.physical in self._bindings.bad or cell.root.doomed
        return self._fields(cell, self._standing(cell), is_bad)

    def _fields(self, cell: PhysicalCell | VirtualCell, standing: _Standing, is_bad: bool) -> Json:
        chain = cell.chain
        return {
            **({"leafCellType": chain.leaf_type} if cell.parent is None else {}),
            "cellType": chain.types[cell.level],
            **({"isNodeLevel": True} if cell.level == chain.node_level else {}),
            "cellAddress": cell.address,
            "cellState": standing.state,
            "cellHealthiness": "Bad" if is_bad else "Healthy",
            "cellPriority": standing.priority,
        }

    def _borrower(self, cell: PhysicalCell) -> str:
        """The virtual cluster that has opportunistic work on a leaf."""
        user = self._bindings.users.get(cell)
        borrows = user and user.priority < 0 and user.virtual_cluster in self._bindings.roots
        return user.virtual_cluster if user and borrows else ""

    def _standing(self, cell: PhysicalCell | VirtualCell) -> _Standing:
        if cell not in self._standings:
            below = [self._standing(child) for child in cell.children]
            self._standings[cell] = _joint(below) if below else self._leaf_standing(cell)
        return self._standings[cell]

    def _leaf_standing(self, cell: PhysicalCell | VirtualCell) -> _Standing:
        if isinstance(cell, PhysicalCell):
            return _of_leaf(self._bindings.users.get(cell), self._bindings.waiters.get(cell))
        standing = self._standing(cell.physical) if cell.physical else _FREE
        return standing if standing.priority >= 0 else _FREE  # a borrower uses no virtual cell


def _of_leaf(user: Gang | None, waiter: Gang | None) -> _Standing:
    if waiter:
        return _Standing("Reserving" if user else "Reserved", waiter.priority)
    return _Standing("Used", user.priority) if user else _FREE


def _joint(children: list[_Standing]) -> _Standing:
    """A parent keeps its last state until all of its children share another."""
    states = {child.state for child in children}
    if len(states) > 1:
        states = {"Used" if states & {"Used", "Reserving"} else "Free"}
    return _Standing(states.pop(), max(child.priority for child in children))
