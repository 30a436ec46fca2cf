"""Chooses how much of the tree to draw, and lays it out for the templates."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache

from controlplane.web.pages.cellmap import paint
from controlplane.web.pages.cellmap.grid import NodeRow, node_rows
from controlplane.web.pages.cellmap.paint import Paint, Palette
from controlplane.web.pages.cellmap.tiles import Tile, Tiler
from controlplane.web.pages.cellmap.tree import Group, build_tree
from scheduling.hardware import Hardware, current_hardware

MAX_GPUS_DRAWN = 1152
_MAX_TILES = 400
_ROOMY_GPUS = 320


@dataclass(slots=True)
class Box:
    group: Group
    boxes: list["Box"] = field(default_factory=list)
    rows: list[NodeRow] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Drawing:
    root: Box
    palette: Palette
    rows: list[NodeRow]  # of a small map; a large one has tiles instead
    tiles: list[Tile]
    bound: Collection[str] = ()  # the nodes that the chosen queue's cells are bound to

    @property
    def roomy(self) -> bool:
        return self.root.group.gpus <= _ROOMY_GPUS

    @property
    def queues(self) -> dict[str, str]:
        """The colours of the queues that are on the map."""
        drawn = {label.removesuffix(", borrowed") for _, label in self._paints()}
        shown = self.palette.colours.items() if self.palette.colouring == "queue" else ()
        return {name: css for name, css in shown if name in drawn or name == self.palette.queue}

    @property
    def legend(self) -> list[Paint]:
        drawn = self._paints()
        rare = [each for each in (paint.FOREIGN, paint.CERTIFYING) if each in drawn]
        return [*rare, *paint.LEGENDS[self.palette.colouring]]

    @property
    def has_pins(self) -> bool:
        return any(row.pinned_to for row in self.rows) or any(t.pinned_to for t in self.tiles)

    @property
    def has_reserved_tiles(self) -> bool:
        return any(tile.reserving for tile in self.tiles)

    def _paints(self) -> set[Paint]:
        in_tiles = {part.paint for tile in self.tiles for part in tile.parts}
        return in_tiles | {gpu.paint for row in self.rows for gpu in row.gpus}


def cluster_tree() -> Group:
    return _tree_of(current_hardware())


@lru_cache(maxsize=1)
def _tree_of(hardware: Hardware) -> Group:
    return build_tree(hardware.nodes.values())


def draw(
    scope: Group,
    palette: Palette,
    *,
    max_gpus: int = MAX_GPUS_DRAWN,
    max_tiles: int = _MAX_TILES,
    bound: Collection[str] = (),
) -> Drawing:
    if scope.gpus <= max_gpus or not scope.groups:
        rows = node_rows(scope.nodes, palette)
        return Drawing(_boxed_rows(scope, rows), palette, list(rows.values()), [], bound)
    tiler = Tiler(palette, scope.nodes)
    tiles: list[Tile] = []
    return Drawing(
        _boxed_tiles(scope, _tile_depth(scope, max_tiles), tiler, tiles), palette, [], tiles
    )


def _boxed_rows(group: Group, rows: dict[str, NodeRow]) -> Box:
    boxes = [_boxed_rows(child, rows) for child in group.groups]
    return Box(group, boxes, [rows[node.name] for node in group.own_nodes])


def _boxed_tiles(group: Group, depth: int, tiler: Tiler, tiles: list[Tile]) -> Box:
    box = Box(group)
    for child in group.groups:
        if depth > 1 and child.groups:
            box.boxes.append(_boxed_tiles(child, depth - 1, tiler, tiles))
        else:
            box.tiles.append(tiler.tile(child))
    tiles.extend(box.tiles)
    return box


def _tile_depth(scope: Group, max_tiles: int) -> int:
    """The deepest level that has few enough groups to give each a tile."""
    depth, level = 1, list(scope.groups)
    while any(group.groups for group in level):
        level = [child for group in level for child in group.groups or [group]]
        if len(level) > max_tiles:
            break
        depth += 1
    return depth
