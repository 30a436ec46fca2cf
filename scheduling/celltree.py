"""The hardware tree as API replies, one level at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from controlplane.cluster.models import Node, NodeProblem
from controlplane.foundation.errors import Invalid
from controlplane.foundation.replies import Object, Omittable, Reply, Uid
from scheduling.cellmap import CellState, GpuCell, node_cells
from scheduling.hived.configuration.current import current_config

ZONE, NODE = "zone", "node"


@dataclass(frozen=True, slots=True)
class Branch:
    """A cell above the GPUs. Its address is the path to it, such as zone-a/rack-1/gpu-0001."""

    level: str
    address: str
    nodes: list[Node]


def branches(level: str, within: str = "") -> list[Branch]:
    """The cells of one level that have GPUs, by address; with `within`, those at or below it."""
    columns = ("name", "zone", "topology", "gpu_pools")
    found: dict[str, list[Node]] = defaultdict(list)
    levels = {ZONE: None}
    written = config.physical.nodes if (config := current_config()) else {}
    for node in Node.objects.filter(managed=True).only(*columns):
        for step_level, address in _path(node) if node.gpu_pools or node.name in written else ():
            levels[step_level] = None
            if step_level == level and f"{address}/".startswith(f"{within}/" if within else ""):
                found[address].append(node)
    if level not in (*levels, NODE):
        known = ", ".join([*(each for each in levels if each != NODE), NODE])
        raise Invalid.at("level", f"This cluster has no level {level[:80]!r}. It has: {known}.")
    return [Branch(level, address, nodes) for address, nodes in sorted(found.items())]


class CellSpec(Reply):
    level: str
    address: str = Field(examples=["zone-a/rack-1/gpu-0001"])
    parent: str | None


class Holder(Reply):
    uid: Uid
    title: str = Field(alias="name")
    queue: str | None
    guaranteed: bool | None
    leaving: bool
    foreign: bool


class CellDevice(Reply):
    index: int
    gpu_model: str
    state: CellState
    planned: bool = Field(description="No exporter has confirmed the index.")
    holders: list[Holder]
    reserved_for: Holder | None


class CellStatus(Reply):
    state: CellState
    healthy: bool
    gpu_models: list[str]
    gpus: int
    free_gpus: int
    used_gpus: int
    borrowed_gpus: int
    reserved_gpus: int
    bad_gpus: int
    pinned_to: str | None
    nodes: list[str]
    devices: Omittable[list[CellDevice]] = Field(None, description="Of a node's cell.")


class Cell(Object):
    kind: Literal["Cell"] = "Cell"
    spec: CellSpec
    status: CellStatus


def cell_objects(page: Sequence[Branch]) -> list[Cell]:
    """A node's cell lists its GPUs; wider cells list their nodes."""
    cells = node_cells([node for branch in page for node in branch.nodes])
    bad = set(NodeProblem.objects.values_list("node", flat=True))
    return [_cell_object(branch, cells, bad) for branch in page]


def _path(node: Node) -> Iterator[tuple[str, str]]:
    steps = [(ZONE, node.zone)] if node.zone else []
    steps += [(step["level"], step["value"]) for step in node.topology]
    address = ""
    for level, value in [*steps, (NODE, node.name)]:
        address = f"{address}/{value}" if address else value
        yield level, address


def _cell_object(branch: Branch, cells: dict[str, list[GpuCell]], bad: set[str]) -> Cell:
    names = [node.name for node in branch.nodes]
    gpus = [cell for name in names for cell in cells[name]]
    parent, _, name = branch.address.rpartition("/")
    pinned = {cell.pinned_to for cell in gpus}
    return Cell(
        metadata={"name": name},
        spec=CellSpec(level=branch.level, address=branch.address, parent=parent or None),
        status=CellStatus(
            state=_joint_state({cell.state for cell in gpus}),
            healthy=bad.isdisjoint(names),
            gpu_models=sorted({cell.model for cell in gpus}),
            gpus=len(gpus),
            free_gpus=sum(cell.state is CellState.FREE for cell in gpus),
            used_gpus=sum(bool(cell.holders) for cell in gpus),
            borrowed_gpus=sum(cell.borrowed for cell in gpus),
            reserved_gpus=sum(cell.reserved_for is not None for cell in gpus),
            bad_gpus=sum(len(cells[name]) for name in names if name in bad),
            pinned_to=(pinned.pop() or None) if len(pinned) == 1 else None,
            nodes=names,
            devices=[_device(cell) for cell in gpus] if branch.level == NODE else None,
        ),
    )


def _joint_state(states: set[CellState]) -> CellState:
    return next(iter(states)) if len(states) == 1 else CellState.USED


def _device(cell: GpuCell) -> CellDevice:
    return CellDevice.of(
        cell,
        gpu_model=cell.model,
        holders=[Holder.of(holder) for holder in cell.holders],
        reserved_for=Holder.of(cell.reserved_for) if cell.reserved_for else None,
    )
