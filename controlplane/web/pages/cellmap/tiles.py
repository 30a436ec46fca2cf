"""The large map, which draws a bar for each rack, or for each block if there are too many."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Sum
from django.utils.safestring import SafeString, mark_safe

from cellwright.common.text import counted
from controlplane.web.pages.cellmap import paint
from controlplane.web.pages.cellmap.grid import Gpu, gpu_utilizations, node_rows
from controlplane.web.pages.cellmap.paint import Paint, Palette
from controlplane.web.pages.cellmap.tree import Group, gpu_count
from scheduling.cellmap import pinned_nodes
from scheduling.engine import NodeSpec
from scheduling.foreign import foreign_pods
from scheduling.models import Allocation

_MAX_LINES = 8
_LAST_IN_BAR = [
    *(shown for _, shown in paint.LOADS),
    *(paint.IDLE, paint.UNMEASURED, paint.RESERVING, paint.RESERVED, paint.BAD, paint.FREE),
]


@dataclass(frozen=True, slots=True)
class Part:
    paint: Paint
    start: int
    gpus: int
    css: str


@dataclass(frozen=True, slots=True)
class Tile:
    group: Group
    parts: list[Part]
    bad_nodes: int
    chosen: bool
    pinned_to: list[str]  # the queues that have a pinned node in it
    reserving: bool  # some of its GPUs are reserved for a pending claim

    @property
    def contents(self) -> list[str]:
        largest_first = sorted(self.parts, key=lambda part: -part.gpus)
        return [f"{part.gpus} {part.paint.label}" for part in largest_first]

    @property
    def tip(self) -> str:
        heading = f"{self.group.name}: {self.group.gpus} × {self.group.models}"
        bad = [counted(self.bad_nodes, "bad node")] if self.bad_nodes else []
        pins = [f"Pinned to {', '.join(self.pinned_to)}"] if self.pinned_to else []
        return "\n".join([heading, *bad, *pins, *self.contents[:_MAX_LINES]])

    @property
    def bar(self) -> SafeString:
        """Built here, as a template would be too slow. It is safe: it contains no user text."""
        rects = "".join(
            f'<rect class="{part.css}" x="{part.start}" width="{part.gpus}" height="1"/>'
            for part in self.parts
        )
        box = f'viewBox="0 0 {self.group.gpus} 1" preserveAspectRatio="none"'
        return mark_safe(f'<svg {box} aria-hidden="true">{rects}</svg>')


class Tiler:
    """Builds tiles from per-node GPU counts. Only reserved nodes are read GPU by GPU."""

    def __init__(self, palette: Palette, nodes: Sequence[NodeSpec]) -> None:
        self._palette = palette
        self._used: dict[str, list[tuple[Paint, int]]] = defaultdict(list)
        self._reserved: set[str] = set()
        self._pinned = pinned_nodes()
        self._chosen: set[str] = set()
        names = [node.name for node in nodes]
        self._readings = gpu_utilizations(names) if palette.colouring == "utilization" else {}
        self._read_claims()
        self._rows = node_rows([node for node in nodes if node.name in self._reserved], palette)
        bound = foreign_pods().filter(gpus__gt=0).exclude(node_name="")
        for node, gpus in bound.values_list("node_name").annotate(total=Sum("gpus")):
            self._used[node].append((palette.used("", borrowed=False, foreign=True), gpus))

    def _read_claims(self) -> None:
        palette = self._palette
        columns = ("node", "claim__queue__name", "claim__guaranteed", "reserved")
        rows = Allocation.objects.values_list(*columns).annotate(total=Sum("gpus"))
        paints: dict[tuple[str, bool], Paint] = {}
        for node, queue, guaranteed, reserved, gpus in rows:
            if queue == palette.queue:
                self._chosen.add(node)
            if reserved:
                self._reserved.add(node)
                continue
            key = (queue or "", bool(queue) and guaranteed is False)
            if key not in paints:
                paints[key] = palette.used(key[0], borrowed=key[1])
            self._used[node].append((paints[key], gpus))
        if palette.workload:
            gang = Allocation.objects.filter(claim__holder=palette.workload)
            self._chosen = set(gang.values_list("node", flat=True))

    def tile(self, group: Group) -> Tile:
        counts: dict[Paint, int] = defaultdict(int)
        for node in group.nodes:
            for shown, gpus in self._paints(node):
                counts[shown] += gpus
        parts, start = [], 0
        for shown in sorted(counts, key=_order_in_bar):
            if counts[shown]:
                parts.append(Part(shown, start, counts[shown], self._css(shown)))
                start += counts[shown]
        choosing = self._palette.queue or self._palette.workload
        names = {node.name for node in group.nodes}
        return Tile(
            group,
            parts,
            bad_nodes=sum(not node.healthy for node in group.nodes),
            chosen=not choosing or not names.isdisjoint(self._chosen),
            pinned_to=sorted({self._pinned[name] for name in self._pinned.keys() & names}),
            reserving=not names.isdisjoint(self._reserved),
        )

    def _css(self, shown: Paint) -> str:
        """With a queue chosen, the others' parts of a bar are dimmed."""
        queue = self._palette.queue if self._palette.colouring == "queue" else ""
        others = shown not in _LAST_IN_BAR and shown.label.removesuffix(", borrowed") != queue
        return f"{shown.css} dim" if queue and others else shown.css

    def _paints(self, node: NodeSpec) -> list[tuple[Paint, int]]:
        total = gpu_count(node)
        if self._palette.colouring == "health":
            return [(paint.HEALTHY if node.healthy else paint.BAD, total)]
        if row := self._rows.get(node.name):
            return [(self._in_bar(gpu), 1) for gpu in row.gpus]
        # Claims that share a card count it once each, so the node's size caps them.
        held, left = [], total
        for shown, gpus in self._used.get(node.name, ()):
            held.append((shown, min(gpus, left)))
            left -= held[-1][1]
        if self._palette.colouring == "utilization":
            held = self._loads(node, total - left)
        return [*held, (paint.FREE if node.healthy else paint.BAD, left)]

    def _in_bar(self, gpu: Gpu) -> Paint:
        """A bar cannot show both a GPU's queue and that it is Reserving."""
        by_queue = self._palette.colouring == "queue"
        return paint.RESERVING if by_queue and "reserving" in gpu.css else gpu.paint

    def _loads(self, node: NodeSpec, used: int) -> list[tuple[Paint, int]]:
        """Paint the used GPUs by utilisation, assuming that they are the busiest ones."""
        known = [value for value in self._readings.get(node.name, {}).values() if value is not None]
        busiest = sorted(known, reverse=True)[:used]
        loads = [(paint.load_paint(value), 1) for value in busiest]
        return [*loads, (paint.UNMEASURED, used - len(busiest))]


def _order_in_bar(shown: Paint) -> tuple[int, str]:
    return _LAST_IN_BAR.index(shown) if shown in _LAST_IN_BAR else -1, shown.label
