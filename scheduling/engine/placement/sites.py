"""The three ways to find a GPU pod a place: on spare GPUs, in promised cells, or both at once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Generic

from scheduling.engine.hardware.cells import Cell
from scheduling.engine.hardware.index import Group, H, HostIndex
from scheduling.engine.hardware.nodes import Pool
from scheduling.engine.placement.trial import Offer, Trial
from scheduling.engine.placement.victims import FREE, Cost, Right
from scheduling.engine.quotas.virtual_cells import View, VirtualCell, VirtualNode, bindable_cell
from scheduling.engine.state.claims import Pods

# How many places are compared for one pod. It bounds a search on a very large cluster.
SAMPLE = 256


def best_of(
    offers: Iterable[Offer | None], rank: Callable[[Offer], Any] = Offer.rank
) -> Offer | None:
    """The first offer that evicts nobody, else the cheapest."""
    priced = []
    for offer in offers:
        if offer is None:
            continue
        if not offer.victims:
            return offer
        priced.append(offer)
        if len(priced) == SAMPLE:
            break
    return min(priced, key=rank, default=None)


class Sites(Generic[H]):
    def __init__(self, trial: Trial, index: HostIndex[H]) -> None:
        self.trial = trial
        self.index = index
        self.evicts = trial.rules is not None  # so a host's free count says too little
        self.rank: Callable[[Offer], Any] = Offer.rank

    def best(self, pods: Pods, scope: Group[H] | None, *, spread: bool = False) -> Offer | None:
        """The best fit or, to `spread`, the emptiest host."""
        hosts = self.fullest_first(pods, scope)
        if spread:
            hosts = list(hosts)[::-1]
        return best_of(self.offers(pods, self._with_others(pods, scope, hosts)), self.rank)

    def fullest_first(self, pods: Pods, scope: Group[H] | None) -> Iterable[H]:
        return self.index.fullest_first(scope, pods.gpus)

    def _with_others(self, pods: Pods, scope: Group[H] | None, hosts: Iterable[H]) -> Iterable[H]:
        """Add the hosts where evicting, or joining a shared card, could make room."""
        index = self.index
        if self.evicts:
            others = scope.hosts if scope else index.by_free.snapshot(0, descending=True)
            hosts = chain(hosts, (h for h in others if h.free < pods.gpus <= h.size))
        if pods.share and index.sharing:
            shared = [host for host in index.sharing if scope is None or scope.holds(host)]
            hosts = chain(shared, hosts) if self.evicts else chain(self._open(pods, shared), hosts)
        return hosts

    def _open(self, pods: Pods, hosts: list[H]) -> Iterator[H]:
        """Those where the pod can join a card that is already shared."""
        for host in hosts:
            pool = self.pool_of(host)
            if pool and pods.share and pool.node.room.open_cards(pool, pods.share):
                yield host

    def pool_of(self, host: H) -> Pool | None:
        raise NotImplementedError

    def offers(self, pods: Pods, hosts: Iterable[H]) -> Iterable[Offer | None]:
        raise NotImplementedError

    def twins(self, scope: Group[H]) -> Hashable:
        """Scopes with the same key fare the same, so only one is tried."""
        return scope


class SpareSites(Sites[Pool]):
    """Any real GPUs, charged to nobody."""

    def pool_of(self, host: Pool) -> Pool:
        return host

    def fullest_first(self, pods: Pods, scope: Group[Pool] | None) -> Iterator[Pool]:
        """Last of all comes the rest of a cell that another queue has begun to fill."""
        # A pod that goes by index is never promoted from priority -1, so it shuns its own too.
        queue, wanted_soon = "" if pods.spec.by_index else self.trial.claim.queue.name, list[Pool]()
        for pool in super().fullest_first(pods, scope):
            theirs = sum(cell.free for cell in pool.promises if cell.virtual.view.queue != queue)
            if pool.free - theirs < pods.gpus and len(wanted_soon) < SAMPLE:
                wanted_soon.append(pool)
            else:
                yield pool
        yield from wanted_soon

    def offers(self, pods: Pods, hosts: Iterable[Pool]) -> Iterable[Offer | None]:
        return (self.trial.offer(pods, pool.node, pool) for pool in hosts)


class InPlaceSites(SpareSites):
    """Real GPUs under which the queue's cells can be bound. For gangs that choose their nodes."""

    def __init__(self, trial: Trial, index: HostIndex[Pool], view: View, *, roomy: bool) -> None:
        super().__init__(trial, index)
        self.view = view
        self.roomy = roomy  # bind the largest cell that fits there, not the smallest

    def offers(self, pods: Pods, hosts: Iterable[Pool]) -> Iterable[Offer | None]:
        for pool in hosts:
            for cell in self.view.places_on(pool, self.trial.held, largest_first=self.roomy):
                if cell.size >= pods.gpus:
                    yield self.trial.offer(pods, pool.node, pool, cell)


class VirtualCellSites(Sites[VirtualNode]):
    """The queue's virtual nodes, chosen without regard to other queues and then bound."""

    def __init__(self, trial: Trial, view: View, real: HostIndex[Pool]) -> None:
        super().__init__(trial, view.index)
        self.evicts = trial.rules is not None and trial.rules.right is Right.PRIORITY
        self.real = real
        self._near: list[Pool] | None = None
        if not self.evicts:
            self.rank = _fullest_cell_first

    def pool_of(self, host: VirtualNode) -> Pool | None:
        return host.pool

    def twins(self, scope: Group[VirtualNode]) -> Hashable:
        virtual = scope.key
        if isinstance(virtual, VirtualCell) and virtual.cell is None and not self.trial.held:
            return virtual.twins(), virtual.level
        return scope

    def offers(self, pods: Pods, hosts: Iterable[VirtualNode]) -> Iterable[Offer | None]:
        trial, tried = self.trial, set()
        for host in hosts:
            if host in trial.held:
                continue
            if host.pool is not None:
                yield trial.offer(pods, host.pool.node, host.pool, host)
            elif (twins := host.virtual.twins()) not in tried:
                tried.add(twins)
                yield self._best_binding(pods, host)

    def _best_binding(self, pods: Pods, host: VirtualNode) -> Offer | None:
        top = host.virtual.top_unbound()
        cells: Iterable[Cell]
        if top.parent is not None and top.parent.cell is not None:
            cells = [cell for cell in top.parent.cell.children if cell.owner is None]
        else:
            cells = chain(self._cells_near_the_gang(top), _free_cells(top))
        return self._best_in(pods, host, cells, top.level)

    def _best_in(
        self, pods: Pods, host: VirtualNode, cells: Iterable[Cell], level: int
    ) -> Offer | None:
        if level > host.virtual.level:
            offers = (
                self._best_in(pods, host, cell.children, level - 1)
                for cell in self._clearest_first(pods, cells)
            )
            return next(filter(None, offers), None)
        return self._best_node(pods, host, cells)

    def _best_node(self, pods: Pods, host: VirtualNode, cells: Iterable[Cell]) -> Offer | None:
        """An empty node is best: in any other, the rest of the cell is a later eviction."""
        found: list[tuple[Cost, int, int, Offer]] = []
        for cell in cells:
            pool = cell.pools[0]
            if offer := self.trial.offer(pods, pool.node, pool, host):
                busy = max(host.size - pool.free, 0)
                if not busy and offer.cost == FREE:
                    return offer
                found.append((offer.cost, busy, len(found), offer))
                if len(found) == SAMPLE:
                    break
        return min(found)[-1] if found else None

    def _clearest_first(self, pods: Pods, cells: Iterable[Cell]) -> Iterator[Cell]:
        """Racks or blocks: first by how many of their nodes suit the pod, then by their use."""
        later: list[tuple[int, int, int, Cell]] = []
        for cell in cells:
            unfit = sum(not self.trial.allows(pods, pool.node, pool) for pool in cell.pools)
            busy = sum(pool.size - pool.free for pool in cell.pools)
            if not unfit and not busy:
                yield cell
            elif unfit < len(cell.pools):
                later.append((unfit, busy, len(later), cell))
        yield from (entry[-1] for entry in sorted(later))

    def _cells_near_the_gang(self, root: VirtualCell) -> Iterator[Cell]:
        """Separate cells promise no closeness, but a gang gets it where it is to be had."""
        if self.trial.claim.gpus <= root.chain.sizes[root.level] or not self.real.levels:
            return
        if self._near is None:
            self._near = self._smallest_open_domain(root)
        for pool in self._near:
            if cell := _safe_cell(root, pool):
                yield cell

    def _smallest_open_domain(self, root: VirtualCell) -> list[Pool]:
        gpus = self.trial.claim.gpus
        for groups in self.real.levels.values():
            for group in islice(groups.ascending(gpus), SAMPLE):
                if group.empty_hosts * root.chain.pool.count < gpus:
                    continue
                pools = [p for p in group.hosts if p.free == p.size and _safe_cell(root, p)]
                if sum(pool.size for pool in pools) >= gpus:
                    return pools
        return []


def _fullest_cell_first(offer: Offer) -> tuple[bool, int, tuple[Cost, int]]:
    """As a private cluster would fill, or cheap victims would lure a queue all over its cells."""
    return offer.cost.busy_gpus > 0, offer.cell.free if offer.cell else 0, offer.rank()


def _safe_cell(root: VirtualCell, pool: Pool) -> Cell | None:
    cell = bindable_cell(pool, root.level) if pool.cell.chain is root.chain else None
    return cell if cell is not None and root.chain.may_bind(cell) else None


def _free_cells(root: VirtualCell) -> Iterator[Cell]:
    """Buddy allocation: the lowest free level first, and higher ones only while that is safe."""
    for level in root.chain.splittable(root.level):
        for cell in root.chain.free[level]:
            yield from cell.descendants(root.level)
