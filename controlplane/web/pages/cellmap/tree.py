"""The GPU nodes, nested as the hardware is. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from scheduling.engine import NodeSpec

Step = tuple[str, str]  # a level's name and a value, as in ("rack", "rack-07")

# Nodes with no rack are split into chunks, so that the map can zoom in on them too.
_MAX_LOOSE_NODES = 32
_CHUNK = 8


@dataclass(eq=False, slots=True)
class Group:
    """A zone, block or rack. It holds either groups or nodes."""

    level: str
    name: str
    path: str  # the names from the root down, joined by slashes, which no label value has
    groups: list["Group"] = field(default_factory=list)
    own_nodes: list[NodeSpec] = field(default_factory=list)
    nodes: list[NodeSpec] = field(default_factory=list)  # at any depth
    gpus: int = 0
    models: str = ""

    def walk(self) -> Iterator["Group"]:
        yield self
        for group in self.groups:
            yield from group.walk()

    def trail(self, path: str) -> list["Group"]:
        """The groups that lead to `path`, or as far towards it as still exist."""
        for group in self.groups:
            if f"{path}/".startswith(f"{group.path}/"):
                return [group, *group.trail(path)]
        return []

    def around(self, names: Collection[str]) -> "Group":
        """A tree of only the racks that hold one of these nodes."""
        touched = [g for g in self.walk() if any(node.name in names for node in g.own_nodes)]
        return build_tree(node for group in touched for node in group.own_nodes)


def gpu_count(node: NodeSpec) -> int:
    return sum(pool.count for pool in node.gpus)


def build_tree(nodes: Iterable[NodeSpec]) -> Group:
    with_gpus = sorted((node for node in nodes if node.gpus), key=lambda node: _natural(node.name))
    zoned = len({node.zone for node in with_gpus}) > 1
    return _group("cluster", "", "", [(_steps(node, zoned), node) for node in with_gpus])


def _natural(name: str) -> str:
    """A key by which rack-9 comes before rack-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def _steps(node: NodeSpec, zoned: bool) -> list[Step]:
    zone = [("zone", node.zone)] if zoned and node.zone else []
    # A host holds one node, so a box for it would add nothing.
    fabric = [step for step in node.topology if step[0] != "host"]
    return zone + (fabric or [("model", node.gpus[0].model)])


def _group(level: str, name: str, path: str, below: Sequence[tuple[list[Step], NodeSpec]]) -> Group:
    nodes = [node for _, node in below]
    models = ", ".join(sorted({pool.model for node in nodes for pool in node.gpus}))
    group = Group(level, name, path, nodes=nodes, gpus=sum(map(gpu_count, nodes)), models=models)
    by_step = defaultdict(list)
    for steps, node in below:
        if steps:
            by_step[steps[0]].append((steps[1:], node))
        else:
            group.own_nodes.append(node)
    if by_step or len(group.own_nodes) > _MAX_LOOSE_NODES:
        for index, node in enumerate(group.own_nodes):
            by_step["nodes from", group.own_nodes[index - index % _CHUNK].name].append(([], node))
        group.own_nodes = []
    for child_level, child in sorted(by_step, key=lambda step: (step[0], _natural(step[1]))):
        members = by_step[child_level, child]
        group.groups.append(_group(child_level, child, f"{path}/{child}".lstrip("/"), members))
    return group
