"""What is free on one node, and which of its GPUs a pod would get.

A set of GPUs is a bit mask, in which bit `i` stands for the node's GPU with index `i`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

from scheduling.engine.hardware.index import Host
from scheduling.engine.specs import GpuPool, GpuShare, NodeSpec, Tree

Requests = tuple[tuple[str, int], ...]  # (resource name, amount)
_UNLIMITED = 1 << 30


class Devices(Host):
    """A node's GPUs of one model, and the indices that they have on it."""

    __slots__ = ("mask", "offset", "position", "spec")

    def __init__(self, spec: GpuPool, position: int, offset: int) -> None:
        super().__init__(spec.count)
        self.spec = spec
        self.position = position  # in NodeSpec.gpus
        self.offset = offset  # the index of its first GPU
        self.mask = mask_of(spec.tree.devices) if spec.tree else ((1 << spec.count) - 1) << offset


@dataclass(slots=True, eq=False, kw_only=True)
class Footprint:
    """What one pod uses of a node."""

    requests: Requests
    pool: Devices | None = None
    gpus: tuple[int, ...] = ()  # their indices, which are seldom known for a foreign pod
    count: int = 0  # of GPUs, whether or not their indices are known
    mask: int = 0
    share: GpuShare | None = None
    by_index: bool = False


@dataclass(slots=True, eq=False)
class FreeResources:
    resources: dict[str, int]
    gpus: list[int]  # the number of whole free GPUs in each pool
    taken: int  # a mask of the GPUs in use, whole or shared
    shared: dict[int, tuple[int, int]]  # the index of a shared GPU -> (percent, GiB) in use
    index_pods: int = 0  # pods that were given their GPUs by index
    plugin_pods: int = 0  # pods whose GPUs only the device plugin knows

    @classmethod
    def of_empty(cls, node: NodeSpec) -> FreeResources:
        return cls({"pods": _UNLIMITED, **node.allocatable}, [p.count for p in node.gpus], 0, {})

    def without(self, pods: Iterable[Footprint] = ()) -> FreeResources:
        """A copy, in which these pods are gone."""
        resources, gpus, shared = self.resources.copy(), self.gpus.copy(), self.shared.copy()
        free = FreeResources(resources, gpus, self.taken, shared, self.index_pods, self.plugin_pods)
        for pod in pods:
            free.remove_pod(pod)
        return free

    def add_pod(self, pod: Footprint) -> None:
        self._change(pod, 1)

    def remove_pod(self, pod: Footprint) -> None:
        self._change(pod, -1)

    def _change(self, pod: Footprint, sign: int) -> None:
        resources = self.resources
        for name, amount in pod.requests:
            resources[name] = resources.get(name, 0) - sign * amount
        if pod.by_index:
            self.index_pods += sign
        if pod.count and not (pod.by_index and pod.mask):
            self.plugin_pods += sign
        if pod.pool is None:
            return
        position = pod.pool.position
        if pod.share is None:
            self.gpus[position] -= sign * pod.count
            self.taken = self.taken | pod.mask if sign > 0 else self.taken & ~pod.mask
            return
        for gpu in pod.gpus:
            percent, memory = self.shared.pop(gpu, (0, 0))
            self.gpus[position] += percent > 0
            percent += sign * pod.share.percent
            self.taken &= ~(1 << gpu)
            if percent > 0:
                self.shared[gpu] = percent, memory + sign * pod.share.memory_gib
                self.gpus[position] -= 1
                self.taken |= 1 << gpu

    def intersection(self, other: FreeResources) -> FreeResources:
        """What is free in both."""
        shared = {}
        for gpu in self.shared.keys() | other.shared.keys():
            if all(gpu in free.shared or not free.taken >> gpu & 1 for free in (self, other)):
                ours, theirs = self.shared.get(gpu, (0, 0)), other.shared.get(gpu, (0, 0))
                shared[gpu] = max(ours[0], theirs[0]), max(ours[1], theirs[1])
        resources = {
            name: min(self.resources.get(name, 0), other.resources.get(name, 0))
            for name in self.resources.keys() | other.resources.keys()
        }
        gpus = [min(pair) for pair in zip(self.gpus, other.gpus, strict=True)]
        pods = max(self.index_pods, other.index_pods), max(self.plugin_pods, other.plugin_pods)
        return FreeResources(resources, gpus, self.taken | other.taken, shared, *pods)

    def would_mix_gpu_kinds(self, by_index: bool) -> bool:
        """Pods given GPUs by index and by the device plugin could get the same GPU on one node."""
        return bool(self.plugin_pods if by_index else self.index_pods)

    def first_shortage(self, requests: Requests) -> str | None:
        """The first requested resource of which too little is free."""
        resources = self.resources
        for name, amount in requests:
            if resources.get(name, 0) < amount:
                return name
        return None

    def whole_gpus(self, pool: Devices, count: int, within: int = -1) -> tuple[int, ...] | None:
        """Pick free GPUs that are close together. In a pool with a tree, only from `within`."""
        if self.gpus[pool.position] < count:
            return None
        if tree := pool.spec.tree:
            return _closest_in_tree(tree, within & ~self.taken, count)
        free_bits = ~(self.taken >> pool.offset) & ((1 << pool.size) - 1)
        return _closest_gpus(pool.size, pool.offset, free_bits, count)

    def shareable(self, pool: Devices, share: GpuShare, banned: Collection[int] = ()) -> list[int]:
        """The already shared GPUs that have room for this share, fullest first."""
        memory_left = (pool.spec.memory_gib or _UNLIMITED) - share.memory_gib
        found = [
            (-percent, gpu)
            for gpu, (percent, memory) in self.shared.items()
            if pool.mask >> gpu & 1
            and percent + share.percent <= 100
            and memory <= memory_left
            and gpu not in banned
        ]
        return [gpu for _, gpu in sorted(found)]


def mask_of(gpus: Iterable[int]) -> int:
    mask = 0
    for index in gpus:
        mask |= 1 << index
    return mask


def cell_sizes(gpus: int) -> list[int]:
    """The sizes of the cells in a node of this many GPUs, from 1 up. Each divides the next."""
    sizes = [gpus]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] // 2 if sizes[-1] % 2 == 0 else 1)
    return sizes[::-1]


def _closest_in_tree(tree: Tree, free: int, count: int) -> tuple[int, ...] | None:
    free_bits = mask_of(at for at, device in enumerate(tree.devices) if free >> device & 1)
    sizes = tuple(size for _, size in tree.levels[: tree.node_level + 1])
    chosen = _closest_gpus(len(tree.devices), 0, free_bits, count, sizes)
    return chosen and tuple(sorted(tree.devices[at] for at in chosen))


@lru_cache(maxsize=16384)
def _closest_gpus(
    size: int, offset: int, free_bits: int, count: int, sizes: tuple[int, ...] = ()
) -> tuple[int, ...] | None:
    """Pick free GPUs from the fullest of the smallest cells that have enough."""
    if count == 0:
        return ()
    free = [index for index in range(size) if free_bits >> index & 1]
    sizes = sizes or tuple(cell_sizes(size))

    def free_around(index: int) -> list[tuple[int, int]]:
        """For each cell that contains a GPU, smallest first: its free GPUs, and its position."""
        return [(sum(i // span == index // span for i in free), index // span) for span in sizes]

    for level, span in enumerate(sizes):
        cells = [[i for i in free if i // span == cell] for cell in range(size // span)]
        if enough := [cell for cell in cells if len(cell) >= count]:
            best = min(enough, key=lambda cell: [n for n, _ in free_around(cell[0])[level:]])
            # Use the cell's emptiest parts first, so that the pod spans the fewest of them.
            best.sort(key=lambda i: [(-n, part) for n, part in free_around(i)[:level][::-1]])
            return tuple(sorted(offset + index for index in best[:count]))
    return None
