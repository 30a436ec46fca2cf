"""The search for a whole gang's place: in the smallest cell that holds it, at the least cost."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from scheduling.engine.hardware.index import Group, HostIndex
from scheduling.engine.hardware.matching import NODE, ZONE, domain_of, level_name
from scheduling.engine.hardware.nodes import Node, Pool
from scheduling.engine.placement.cpu_pods import place_cpu_pods
from scheduling.engine.placement.sites import (
    InPlaceSites,
    Sites,
    SpareSites,
    VirtualCellSites,
    best_of,
)
from scheduling.engine.placement.trial import Step, Trial
from scheduling.engine.placement.victims import Cost, Right, VictimRules
from scheduling.engine.state.claims import Claim, Pods
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import Source

Attempt = Callable[[], bool]
Fixed = Mapping[tuple[str, int], str]  # (pod set, index) -> the node that it must have

_COMPARED_PER_LEVEL = 8  # cells of one level whose victims are compared
SECOND_THOUGHTS = 8  # victims for which the search is run again without them


class Search:
    """Finds a place for a claim and leaves it booked in `trial`."""

    def __init__(
        self,
        cluster: ClusterState,
        claim: Claim,
        source: Source,
        *,
        rules: VictimRules | None = None,
        held: Collection[object] = (),
        fixed: Fixed,
        level: str = "",
        ample: bool = False,
    ) -> None:
        """`level` is the widest cell that the gang may span, if any."""
        self.cluster = cluster
        self.claim = claim
        self.source = source
        self.trial = Trial(claim, rules, held, cluster.rivals, ample=ample)
        self.fixed = fixed
        self.level = level_name(level, cluster.config) if level else ""
        self.tried = False  # whether it got further than counting free GPUs

    def run(self) -> bool:
        trial = self.trial
        if trial.rules is None:
            for attempts in self._levels():
                for attempt in attempts:
                    if attempt():
                        return True
                    trial.undo()
            return False
        if not self._cheapest():
            return False
        self._spare_victims(trial.rules)
        return True

    def _cheapest(self) -> bool:
        """Fewer busy GPUs stopped counts for more than a smaller cell."""
        trial = self.trial
        best: tuple[tuple[float, int, int, Cost], list[Step]] | None = None
        for rank, attempts in enumerate(self._levels()):
            compared = 0
            for attempt in attempts:
                if attempt():
                    if not trial.victims:
                        return True
                    price = trial.cost.busy_gpus, rank, self._left_in_cells(), trial.cost
                    if best is None or price < best[0]:
                        best = price, trial.steps
                    compared += 1
                trial.undo()
                if compared == _COMPARED_PER_LEVEL:
                    break
        if best is not None:
            trial.redo(best[1])
        return best is not None

    def _left_in_cells(self) -> int:
        """Which borrowers ran longest must not decide how a queue's cells are cut up."""
        trial = self.trial
        if trial.rules is None or trial.rules.right is not Right.GUARANTEE:
            return 0
        return sum(cell.free for cell in {b.cell for b in trial.bookings if b.cell})

    def _spare_victims(self, rules: VictimRules) -> None:
        """Victims are chosen pod by pod, so a later one may make an earlier one needless."""
        trial = self.trial
        kept = set()
        for _ in range(SECOND_THOUGHTS):
            if len(trial.victims) < 2 or len(trial.bookings) < 2:
                return
            nodes = {b.node for b in trial.bookings} | {b.node for b, _, _ in trial.lifted}
            surplus = sum(sum(node.future.free) for node in nodes)
            doubtful = [v for v in trial.victims if v.holder.gpus <= surplus and v not in kept]
            if not doubtful:
                return
            dearest = max(doubtful, key=lambda victim: victim.cost)
            rules.only = {victim.holder for victim in trial.victims} - {dearest.holder}
            steps = trial.steps
            trial.undo()
            if not self._cheapest():
                kept.add(dearest)
                trial.redo(steps)

    def _levels(self) -> Iterator[Iterable[Attempt]]:
        """For each level, narrowest first, an attempt for each cell that might hold the gang."""
        cluster, claim, trial = self.cluster, self.claim, self.trial
        if not claim.gpu_pods:
            yield self._without_gpus()
            return
        real = cluster.hardware.by_model
        if self.source is Source.SPARE:
            for model in cluster.models_for(claim):
                yield from self._levels_of(SpareSites(trial, real[model]))
            return
        for model, view in cluster.views_for(claim).items():
            promised = VirtualCellSites(trial, view, real[model])
            if not self._has_room(promised):
                continue
            if not self.fixed:
                yield from self._levels_of(promised)
            # Its cells may promise no such shape, and the hardware offer it all the same.
            if self.fixed or self.level or (trial.particular and len(trial.claim.sizes) > 0):
                for roomy in (False, True):
                    yield from self._levels_of(InPlaceSites(trial, real[model], view, roomy=roomy))

    def _has_room(self, sites: Sites[Any]) -> bool:
        if sites.evicts:
            return sites.index.size * 100 >= self.claim.amount
        return sites.index.has_room(self.claim.sizes, self.trial.held)

    def _levels_of(self, sites: Sites[Any]) -> Iterator[Iterable[Attempt]]:
        if self.fixed:
            self.tried = self.trial.particular = True
            yield from self._around_fixed(sites)
            return
        if not self._has_room(sites):
            return
        self.tried = True
        pods = [p for p in self.claim.gpu_pods if not p.spec.anywhere]
        if sum(p.count for p in pods) <= 1 and not (self.level and self.claim.cpu_pods):
            yield [partial(self._pack, sites, None)]
            return
        whole = sum(p.count * p.gpus for p in pods if p.share is None)
        for level in self._ladder(sites):
            yield (partial(self._pack, sites, s) for s in self._scopes(sites, level, whole, pods))

    def _ladder(self, sites: Sites[Any]) -> list[str]:
        """The levels to try. The empty name stands for all the hosts."""
        index = sites.index
        ladder = [NODE, *self.cluster.hardware.levels, ZONE]
        if self.level and self.level not in ladder:
            return [NODE, self.level]  # any other node label
        if self.level:
            ladder = ladder[: ladder.index(self.level) + 1]
        elif not self.claim.spec.one_zone and ZONE in index.levels:
            ladder.append("")
        return [level if level != ZONE or ZONE in index.levels else "" for level in ladder]

    def _scopes(
        self, sites: Sites[Any], level: str, gpus: int, pods: list[Pods]
    ) -> Iterator[Group[Any] | None]:
        index = sites.index
        if not level:
            yield None
            return
        least, emptiest = (0, True) if sites.evicts else (gpus, False)
        if level == NODE:
            if gpus <= index.largest_host:
                yield from self._single_hosts(sites, gpus, least)
            return
        groups: Iterable[Group[Any]] = ()
        if level in index.levels:
            if gpus <= index.largest_group[level]:
                groups = index.levels[level].snapshot(least, descending=emptiest)
        elif isinstance(sites, SpareSites):
            groups = _by_label(index, level, self.claim.spec.one_zone)
        whole_hosts = sum(p.count for p in pods if p.gpus == index.largest_host and not p.share)
        tried = set()
        for group in groups:
            if group.size < gpus or not (sites.evicts or group.empty_hosts >= whole_hosts):
                continue
            if group.free >= least and (twins := sites.twins(group)) not in tried:
                tried.add(twins)
                yield group

    def _single_hosts(self, sites: Sites[Any], gpus: int, least: int) -> Iterator[Group[Any]]:
        tried = set()
        for host in sites.index.by_free.snapshot(least, descending=sites.evicts):
            if host.size >= gpus and host not in self.trial.held:
                unbound = isinstance(sites, VirtualCellSites) and host.pool is None
                if (twins := host.virtual.twins() if unbound else host) not in tried:
                    tried.add(twins)
                    yield Group(NODE, host, [host])

    def _around_fixed(self, sites: Sites[Pool]) -> Iterator[Iterable[Attempt]]:
        """The other pods go as near as they can to those whose nodes are given."""
        names = [
            name
            for (pod_set, _), name in self.fixed.items()
            if any(p.spec.name == pod_set and not p.spec.anywhere for p in self.claim.gpu_pods)
        ]
        nodes = [self.cluster.nodes[name] for name in names if name in self.cluster.nodes]
        pools = [pool for node in nodes for pool in node.pools if pool.index is sites.index]
        if len(names) == sum(pods.count for pods in self.claim.gpu_pods):
            yield [partial(self._pack, sites, None)]
            return
        for level in self._ladder(sites):
            scopes: Iterable[Group[Pool] | None] = self._scopes(sites, level, 0, [])
            if pools and level:
                scopes = (scope for scope in scopes if scope and scope.holds(pools[0]))
            yield (partial(self._pack, sites, scope) for scope in scopes)

    def _without_gpus(self) -> Iterator[Attempt]:
        self.tried = self.trial.particular = True
        bounds = self._bounds()
        bound_pods = sum(pods.count for pods in self.claim.pods if not pods.spec.anywhere)
        if not bounds or bound_pods <= 1 or self.fixed:
            yield partial(self._pack, None, None)
            return
        spare_cpu: dict[Hashable, int] = {}
        anchors: dict[Hashable, Node] = {}
        for node in self.cluster.nodes.values():
            place = tuple(domain_of(node.spec, level) for level in bounds)
            if None not in place:
                anchors.setdefault(place, node)
                free = 0 if node.gpus or not node.healthy else node.room.resources.get("cpu", 0)
                spare_cpu[place] = spare_cpu.get(place, 0) + free
        for key in sorted(anchors, key=lambda key: (-spare_cpu[key], anchors[key].name)):
            yield partial(self._place_cpu_pods, anchors[key])

    def _bounds(self) -> list[str]:
        return [*([self.level] if self.level else []), *([ZONE] * self.claim.spec.one_zone)]

    def _pack(self, sites: Sites[Any] | None, scope: Group[Any] | None) -> bool:
        """Best fit, which can strand GPUs that mixed sizes need: 3+3+2+2+2+2 on two of 7."""
        if self._pack_once(sites, scope, spread=False):
            return True
        if len(self.claim.gpu_pods) < 2 or not self.trial.bookings:
            return False
        self.trial.undo()
        return self._pack_once(sites, scope, spread=True)

    def _pack_once(self, sites: Sites[Any] | None, scope: Group[Any] | None, spread: bool) -> bool:
        """Pods with a given node first, then the largest."""
        trial, fixed = self.trial, self.fixed
        if fixed and not self._place_fixed(sites):
            return False
        for pods in self.claim.gpu_pods:
            assert sites is not None
            for index in range(pods.count):
                if fixed and (pods.spec.name, index) in fixed:
                    continue
                offer = sites.best(pods, None if pods.spec.anywhere else scope, spread=spread)
                if offer is None:
                    return False
                trial.take(offer, pods, index)
        if not self.claim.cpu_pods:
            return True
        exempt = {pods.spec.name for pods in self.claim.pods if pods.spec.anywhere}
        anchor = next((b.node for b in trial.bookings if b.pod_set not in exempt), None)
        return self._place_cpu_pods(anchor)

    def _place_fixed(self, sites: Sites[Any] | None) -> bool:
        for pods in (*self.claim.gpu_pods, *self.claim.cpu_pods):
            for index in range(pods.count):
                if (name := self.fixed.get((pods.spec.name, index))) is None:
                    continue
                node = self.cluster.nodes.get(name)
                if node is None:
                    return False
                if pods.gpus and sites is not None:
                    pools = [pool for pool in node.pools if pool.index is sites.index]
                    offer = best_of(sites.offers(pods, pools))
                else:
                    offer = self.trial.offer(pods, node, None)
                if offer is None:
                    return False
                self.trial.take(offer, pods, index)
        return True

    def _place_cpu_pods(self, anchor: Node | None) -> bool:
        place = [(b, domain_of(anchor.spec, b)) for b in self._bounds()] if anchor else []

        def with_the_gang(node: Node) -> bool:
            return all(domain_of(node.spec, level) == value for level, value in place)

        for pods in self.claim.cpu_pods:
            indices = [i for i in range(pods.count) if (pods.spec.name, i) not in self.fixed]
            within = (lambda node: True) if pods.spec.anywhere else with_the_gang
            if not place_cpu_pods(self.cluster, self.trial, pods, indices, within):
                return False
        return True


def _by_label(index: HostIndex[Pool], label: str, one_zone: bool) -> list[Group[Pool]]:
    members: dict[Hashable, list[Pool]] = {}
    for pool in index.hosts:
        spec = pool.node.spec
        if (value := spec.labels.get(label)) is not None:
            members.setdefault((value, spec.zone if one_zone else ""), []).append(pool)
    groups = [Group(label, key, pools) for key, pools in members.items()]
    return sorted(groups, key=lambda group: group.free)
