"""The small map, which draws every GPU of every node."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from controlplane.cluster.metrics.readings import current_readings
from controlplane.cluster.models import Node
from controlplane.foundation.pages import text
from controlplane.web.pages.cellmap import paint
from controlplane.web.pages.cellmap.paint import Paint, Palette
from scheduling.cellmap import GpuCell, Holder, node_cells
from scheduling.engine import NodeSpec

_ABSENT = "It is not in the cluster."


@dataclass(slots=True)
class Gpu:
    css: str
    tip: str
    paint: Paint
    workload: str = ""  # the uid to select on a click
    first: bool = False  # its workload's first GPU on the map; only those are tab stops


@dataclass(frozen=True, slots=True)
class NodeRow:
    name: str
    place: str
    healthy: bool
    present: bool  # a HiveD configuration may name a node that the cluster does not have
    tip: str
    pinned_to: str
    gpus: list[Gpu]
    cells: list[GpuCell]
    utilization: float | None
    chosen: bool

    @property
    def states(self) -> dict[str, int]:
        return dict(Counter(cell.state.value for cell in self.cells))

    @property
    def holders(self) -> list[tuple[Holder, int]]:
        return list(Counter(each for cell in self.cells for each in cell.holders).items())

    @property
    def waiters(self) -> list[tuple[Holder, int]]:
        return list(Counter(cell.reserved_for for cell in self.cells if cell.reserved_for).items())


def node_rows(nodes: Sequence[NodeSpec], palette: Palette) -> dict[str, NodeRow]:
    names = [node.name for node in nodes]
    stored = Node.objects.filter(name__in=names).only("gpu_pools").prefetch_related("problems")
    problems = {node.name: [p.message or p.reason for p in node.problems.all()] for node in stored}
    cells = node_cells(list(stored))
    readings = gpu_utilizations(names)
    rows = {
        node.name: _row(
            node,
            cells.get(node.name) or _absent_cells(node),
            problems.get(node.name, [_ABSENT]),
            readings.get(node.name, {}),
            palette,
        )
        for node in nodes
    }
    seen = {""}
    for gpu in (gpu for row in rows.values() for gpu in row.gpus):
        gpu.first = gpu.workload not in seen
        seen.add(gpu.workload)
    return rows


def gpu_utilizations(names: Collection[str]) -> dict[str, dict[int, float | None]]:
    return {
        node: {device.index: device.utilization for device in reading.devices}
        for node, reading in current_readings(names).items()
    }


def _absent_cells(node: NodeSpec) -> list[GpuCell]:
    pools = [pool for pool in node.gpus for _ in range(pool.count)]
    return [GpuCell(index, pool.model, pool.resource) for index, pool in enumerate(pools)]


def _row(
    node: NodeSpec,
    cells: list[GpuCell],
    problems: list[str],
    readings: dict[int, float | None],
    palette: Palette,
) -> NodeRow:
    gpus = []
    for cell, before in zip(cells, [None, *cells], strict=False):
        gpu = _gpu(node, cell, readings.get(cell.index), palette)
        if cell.holder and before and before.holder == cell.holder and cell.index % 8:
            gpu.css += " joined"
        gpus.append(gpu)
    pinned_to = cells[0].pinned_to if cells else ""
    lines = [node.name, ", ".join(f"{pool.count} × {pool.model}" for pool in node.gpus)]
    lines += [f"Pinned to {pinned_to}"] if pinned_to else []
    lines += [f"Bad: {problem}" for problem in problems]
    known = [value for value in readings.values() if value is not None]
    mean = fmean(known) if known else None
    return NodeRow(
        name=node.name,
        place=" / ".join(value for _, value in node.topology),
        healthy=node.healthy,
        present=_ABSENT not in problems,
        tip="\n".join(lines),
        pinned_to=pinned_to,
        gpus=gpus,
        cells=cells,
        utilization=mean,
        chosen=_is_chosen([each for cell in cells for each in _claimants(cell)], palette),
    )


def _gpu(node: NodeSpec, cell: GpuCell, utilization: float | None, palette: Palette) -> Gpu:
    shown = _paint(node, cell, utilization, palette)
    css = shown.css
    if cell.reserved_for and cell.holders and shown.label != paint.RESERVING.label:
        css += " reserving"
    if not node.healthy and shown != paint.BAD:
        css += " broken"
    claimants = _claimants(cell)
    if node.healthy and not _is_chosen(claimants, palette):
        css += " dim"
    workload = next((each.uid for each in claimants if not each.foreign), "")
    return Gpu(css, _tip(node, cell, utilization), shown, workload)


def _paint(node: NodeSpec, cell: GpuCell, utilization: float | None, palette: Palette) -> Paint:
    holder = cell.holder
    if palette.colouring == "health":
        return paint.HEALTHY if node.healthy else paint.BAD
    if holder is None:
        return paint.RESERVED if cell.reserved_for else paint.FREE if node.healthy else paint.BAD
    if palette.colouring == "utilization":
        return paint.load_paint(utilization)
    if cell.reserved_for and palette.colouring == "state":
        return paint.RESERVING
    return palette.used(holder.queue, borrowed=cell.borrowed, foreign=holder.foreign)


def _claimants(cell: GpuCell) -> list[Holder]:
    return [*cell.holders, cell.reserved_for] if cell.reserved_for else cell.holders


def _is_chosen(claimants: list[Holder], palette: Palette) -> bool:
    if palette.workload:
        return any(each.uid == palette.workload for each in claimants)
    return not palette.queue or any(each.queue == palette.queue for each in claimants)


def _tip(node: NodeSpec, cell: GpuCell, utilization: float | None) -> str:
    lines = [_describe(holder) for holder in cell.holders]
    if cell.reserved_for:
        lines.append(f"{cell.state} for {cell.reserved_for.title}")
    lines = lines or ["Free" if node.healthy else "Bad"]
    planned = " (planned)" if cell.holders and cell.planned else ""
    busy = f", {text.percent(utilization)} busy" if utilization is not None else ""
    return "\n".join([*lines, f"{node.name} GPU {cell.index}{planned}{busy}"])


def _describe(holder: Holder) -> str:
    if holder.foreign:
        return f"{holder.title}\nNot started by Cellwright"
    if not holder.queue:
        return f"{holder.title}\nCertification"
    terms = "leaving" if holder.leaving else "within quota" if holder.guaranteed else "borrowed"
    return f"{holder.title}\n{holder.queue}, {terms}"
