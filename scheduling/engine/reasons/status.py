"""Each queue's figures: its quota, what it uses, and what it cannot have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from math import ceil

from scheduling.engine.hardware.cells import Cell, Chain
from scheduling.engine.hardware.matching import NODE
from scheduling.engine.hardware.nodes import Pool
from scheduling.engine.quotas.virtual_cells import SHARED_BY_GPU, VirtualCell, VirtualNode
from scheduling.engine.results import QueueStatus, VirtualCellStatus
from scheduling.engine.specs import DEFAULT_QUEUE
from scheduling.engine.state.claims import WHOLE, Foreign
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.queues import Queue


def queue_statuses(cluster: ClusterState) -> dict[str, QueueStatus]:
    queues = [queue for queue in cluster.queues.values() if queue.known]
    # `default` yields to every other queue, so it is the first to go short.
    served = sorted(queues, key=lambda q: q.name == DEFAULT_QUEUE and q.spec.quota is None)
    supply = _Supply(cluster)
    statuses = {queue.name: _status(cluster, queue, supply) for queue in served}
    return {queue.name: statuses[queue.name] for queue in queues}


def _status(cluster: ClusterState, queue: Queue, supply: _Supply) -> QueueStatus:
    cells = []
    shortfall = sum(queue.missing.values())
    roots = [root for view in queue.views.values() for root in view.roots]
    for root in sorted(roots, key=lambda root: (root.cell is None, -root.chain.sizes[root.level])):
        lost, whole = supply.serve(root)
        shortfall += lost
        cells.append(_describe(root, whole))
    cells += [
        cell for model, gpus in queue.missing.items() for cell in _doomed(cluster, model, gpus)
    ]
    reserving = sum(claim.queue is queue and claim.is_workload for claim in cluster.reserving)
    return QueueStatus(
        name=queue.name,
        quota_gpus=sum(queue.quota.values()),
        used_gpus=sum(cell.used_gpus for cell in cells),
        borrowed_gpus=ceil(sum(queue.borrowed.values()) / WHOLE),
        shortfall_gpus=shortfall,
        pending=len(queue.line) + reserving,
        quota_by_model=dict(queue.quota),
        cells=tuple(cells),
    )


def _describe(root: VirtualCell, healthy: bool) -> VirtualCellStatus:
    chain = root.chain
    return VirtualCellStatus(
        model=chain.model,
        level=chain.names[root.level],
        gpus=chain.sizes[root.level],
        zone=chain.zone,
        nodes=tuple(pool.node.name for pool in root.cell.pools) if root.cell else (),
        used_gpus=sum(_used(node) for node in root.nodes()) if root.cell else 0,
        pinned=root.view.pinned,
        healthy=healthy,
    )


def _used(cell: VirtualNode) -> int:
    """Its GPUs in use or, if that is more, the GPUs whose CPU or memory is."""
    if cell.pool is None or not cell.charges:
        return 0
    whole, cards = cell.in_use()
    if whole >= cell.size:
        return cell.size
    node = cell.pool.node
    carried = [
        -(-cell.asked(name) * node.gpus // total)
        for name in SHARED_BY_GPU
        if (total := node.spec.allocatable.get(name))
    ]
    return min(max([whole + len(cards), *carried]), cell.size)


def _doomed(cluster: ClusterState, model: str, gpus: int) -> Iterator[VirtualCellStatus]:
    """Quota for which there is no healthy hardware, as cells of up to a node."""
    index = cluster.hardware.by_model.get(model)
    node_size = index.largest_host if index else gpus
    while gpus > 0:
        size = min(gpus, node_size)
        yield VirtualCellStatus(model, NODE if size == node_size else "gpu", size, healthy=False)
        gpus -= size


class _Supply:
    """The free cells that foreign pods leave, handed to the unbound promises in turn."""

    def __init__(self, cluster: ClusterState) -> None:
        self.foreign = Counter[Pool]()
        for holder in cluster.foreign.values():
            self._count(holder)
        self.cells: dict[Chain, list[int]] = {}
        chains = {pool.cell.chain for pool in self.foreign}
        for chain in chains:
            self.cells[chain] = [0] * len(chain.sizes)
            parts = Counter[Pool]()
            for cell in (cell for level in chain.free for cell in level):
                if cell.level < chain.node_level and cell.pools[0] in self.foreign:
                    parts[cell.pools[0]] += cell.size
                else:
                    self._add_clean(cell)
            for pool, gpus in parts.items():
                self._add_rest(pool, gpus)

    def _count(self, holder: Foreign) -> None:
        for booking in holder.bookings:
            if booking.pool and booking.pool.size:
                self.foreign[booking.pool] += booking.count

    def _add_clean(self, cell: Cell) -> None:
        if not any(pool in self.foreign for pool in cell.pools):
            self.cells[cell.chain][cell.level] += 1
        elif cell.level > cell.chain.node_level:
            for child in cell.children:
                self._add_clean(child)
        else:
            self._add_rest(cell.pools[0], cell.size)

    def _add_rest(self, pool: Pool, unpromised: int) -> None:
        """Foreign pods count against a node's unbound GPUs first."""
        taken = min(self.foreign[pool], unpromised)
        self.foreign[pool] -= taken
        self._add_gpus(pool.cell.chain, unpromised - taken, pool.cell.chain.node_level)

    def _add_gpus(self, chain: Chain, gpus: int, top: int) -> None:
        for level in range(top, -1, -1):
            count, gpus = divmod(gpus, chain.sizes[level])
            self.cells[chain][level] += count

    def serve(self, root: VirtualCell) -> tuple[int, bool]:
        """How many of a promised cell's GPUs it cannot have, and whether it can be had whole."""
        chain, size = root.chain, root.chain.sizes[root.level]
        if not chain.healthy:
            return size, False
        if chain not in self.cells:
            return 0, True
        if root.cell is None:
            lost, whole = self._take(chain, root.level)
            return lost, whole
        lost = 0
        for pool in root.cell.pools:
            taken = min(self.foreign[pool], size)
            if taken:
                self.foreign[pool] -= taken
                lost += taken
        return lost, True

    def _take(self, chain: Chain, level: int) -> tuple[int, bool]:
        cells = self.cells[chain]
        source = next((k for k in range(level, len(cells)) if cells[k]), None)
        if source is not None:
            cells[source] -= 1
            self._add_gpus(chain, chain.sizes[source] - chain.sizes[level], max(source - 1, 0))
            return 0, True
        if level == 0:
            return 1, False
        parts = chain.sizes[level] // chain.sizes[level - 1]
        return sum(self._take(chain, level - 1)[0] for _ in range(parts)), False
