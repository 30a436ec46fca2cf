"""From nodes and their labels to chains of cells."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import pairwise
from statistics import median_low

from scheduling.engine.hardware.cells import Cell, Chain
from scheduling.engine.hardware.index import HostIndex
from scheduling.engine.hardware.matching import ZONE, domain_of
from scheduling.engine.hardware.nodes import Node, Pool


class Hardware:
    """The GPU nodes, as chains for promises and as an index for each model for placement."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        ordered = sorted(
            (node for node in nodes if node.gpus),
            key=lambda node: (node.spec.zone, node.spec.topology, node.name),
        )
        self.pools = [pool for node in ordered for pool in node.pools if pool.size]
        self.levels = _level_names(self.pools)  # between the node and the zone, narrowest first
        self._places = {pool: self._places_of(pool) for pool in self.pools}
        alike: dict[tuple[str, str, str, int, str], list[Pool]] = {}
        by_model: dict[str, list[Pool]] = {}
        for pool in self.pools:
            pool.promises = []
            spec = pool.spec
            kind = ("", 0, "") if spec.tree else (spec.product, spec.count, spec.resource)
            alike.setdefault((pool.model, pool.zone, *kind), []).append(pool)
            by_model.setdefault(pool.model, []).append(pool)
        self.chains = [chain for key in sorted(alike) for chain in self._chains(alike[key])]
        self.by_model = {model: self._index(by_model[model]) for model in sorted(by_model)}
        del self._places

    def _places_of(self, pool: Pool) -> dict[str, Hashable]:
        if tree := pool.spec.tree:
            return {level: (tree.chain, value) for level, value in reversed(tree.places)}
        node = pool.node
        named = {name for name, _ in node.spec.topology}
        return {level: domain_of(node.spec, level) for level in self.levels if level in named}

    def _index(self, pools: list[Pool]) -> HostIndex[Pool]:
        zoned = len({pool.zone for pool in pools}) > 1

        def path(pool: Pool) -> list[tuple[str, Hashable]]:
            return [*self._places[pool].items(), *([(ZONE, pool.zone)] if zoned else [])]

        index = HostIndex((pool, path(pool)) for pool in pools)
        index.sharing = {pool: None for pool in pools if pool.node.room.cards}
        return index

    def _chains(self, pools: list[Pool]) -> list[Chain]:
        # Under a tree, some nodes may offer the device plugin's resource and others not.
        spec, zone = next((p.spec for p in pools if p.spec.resource), pools[0].spec), pools[0].zone
        # Bad nodes count towards the size of a rack, so that a fault does not redefine one.
        ladder = self._ladder(pools)
        chains = []
        for healthy in (True, False):
            if members := [pool for pool in pools if pool.node.healthy is healthy]:
                above = ladder if healthy else []
                chains.append(Chain(spec, zone, above, healthy=healthy))
                self._grow(chains[-1], members, above)
        return chains

    def _ladder(self, pools: list[Pool]) -> list[tuple[str, int]]:
        """For each level, its number of children: that of the median node's rack or block."""
        if tree := pools[0].spec.tree:
            steps = pairwise(tree.levels[tree.node_level :])
            return [(name, size // child) for (_, child), (name, size) in steps]
        ladder = []
        cells = pools  # each stands for the cell that it begins
        for level in self.levels:
            members = self._by_place(cells, level)
            members.pop(None, None)
            if not members:
                continue
            children = median_low(len(inside) for inside in members.values() for _ in inside)
            ladder.append((level, children))
            cells = [
                inside[start]
                for inside in members.values()
                for start in range(0, len(inside) - children + 1, children)
            ]
        return ladder

    def _by_place(self, pools: Iterable[Pool], level: str) -> dict[Hashable, list[Pool]]:
        members: dict[Hashable, list[Pool]] = {}
        for pool in pools:
            members.setdefault(self._places[pool].get(level), []).append(pool)
        return members

    def _grow(self, chain: Chain, pools: list[Pool], ladder: list[tuple[str, int]]) -> None:
        """Cut each real rack and block into whole cells. What is left over never merges."""
        cells = {}
        for pool in pools:
            cells[pool] = pool.cell = Cell(chain, chain.node_level, [pool])
        for level, (name, count) in enumerate(ladder, chain.node_level + 1):
            parents = {}
            for place, firsts in self._by_place(cells, name).items():
                whole = 0 if place is None else len(firsts) - len(firsts) % count
                for start in range(0, whole, count):
                    children = [cells[first] for first in firsts[start : start + count]]
                    parent = Cell(chain, level, [pool for c in children for pool in c.pools])
                    parent.adopt(children)
                    parents[firsts[start]] = parent
                chain.roots += [cells[first] for first in firsts[whole:]]
            cells = parents
        chain.roots += cells.values()
        for root in chain.roots:
            chain.give_back(root)


def _level_names(pools: list[Pool]) -> list[str]:
    """One order for the levels of all nodes, though some nodes may lack some of them."""
    places = (p.spec.tree.places if p.spec.tree else p.node.spec.topology for p in pools)
    paths = {tuple(name for name, _ in steps) for steps in places}
    names: list[str] = []
    for path in sorted(paths, key=lambda path: (-len(path), path)):
        position = 0
        for name in reversed(path):
            if name not in names:
                names.insert(position, name)
            position = names.index(name) + 1
    return names
