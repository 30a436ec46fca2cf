"""What is left of one node, and which of its GPUs a pod would get."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from scheduling.engine.specs import GpuShare, NodeSpec, Tree

if TYPE_CHECKING:
    from scheduling.engine.hardware.nodes import Booking, Pool

Requests = tuple[tuple[str, int], ...]
_ANY_NUMBER_OF_PODS = 1 << 30


class Room:
    __slots__ = ("cards", "free", "indexed", "plugged", "resources", "taken")

    def __init__(
        self,
        resources: dict[str, int],
        free: list[int],
        taken: int,
        cards: dict[int, tuple[int, int]],
        indexed: int = 0,
        plugged: int = 0,
    ) -> None:
        self.resources = resources
        self.free = free  # whole GPUs in each pool; foreign pods lower this and hold no index
        self.taken = taken  # a bit for each GPU in use, whole or shared
        self.cards = cards  # index of a shared GPU -> (percent, GiB) in use
        self.indexed = indexed  # pods that were handed GPUs by index
        self.plugged = plugged  # pods whose GPUs only the device plugin knows

    @classmethod
    def empty(cls, node: NodeSpec) -> Room:
        resources = {"pods": _ANY_NUMBER_OF_PODS, **node.allocatable}
        return cls(resources, [pool.count for pool in node.gpus], 0, {})

    def copy(self) -> Room:
        resources, free, cards = self.resources.copy(), self.free.copy(), self.cards.copy()
        return Room(resources, free, self.taken, cards, self.indexed, self.plugged)

    def add(self, booking: Booking) -> None:
        self._change(booking, 1)

    def remove(self, booking: Booking) -> None:
        self._change(booking, -1)

    def _change(self, booking: Booking, sign: int) -> None:
        resources = self.resources
        for name, amount in booking.requests:
            resources[name] = resources.get(name, 0) - sign * amount
        if booking.by_index:
            self.indexed += sign
        if booking.count and not (booking.by_index and booking.mask):
            self.plugged += sign
        if booking.pool is None:
            return
        position = booking.pool.position
        if booking.share is None:
            self.free[position] -= sign * booking.count
            self.taken = self.taken | booking.mask if sign > 0 else self.taken & ~booking.mask
            return
        for card in booking.gpus:
            percent, memory = self.cards.pop(card, (0, 0))
            self.free[position] += percent > 0
            percent += sign * booking.share.percent
            self.taken &= ~(1 << card)
            if percent > 0:
                self.cards[card] = percent, memory + sign * booking.share.memory_gib
                self.free[position] -= 1
                self.taken |= 1 << card

    def meet(self, other: Room) -> Room:
        """What is left in both."""
        cards = {}
        for card in self.cards.keys() | other.cards.keys():
            if all(card in room.cards or not room.taken >> card & 1 for room in (self, other)):
                ours, theirs = self.cards.get(card, (0, 0)), other.cards.get(card, (0, 0))
                cards[card] = max(ours[0], theirs[0]), max(ours[1], theirs[1])
        resources = {
            name: min(self.resources.get(name, 0), other.resources.get(name, 0))
            for name in self.resources.keys() | other.resources.keys()
        }
        free = [min(pair) for pair in zip(self.free, other.free, strict=True)]
        indexed, plugged = max(self.indexed, other.indexed), max(self.plugged, other.plugged)
        return Room(resources, free, self.taken | other.taken, cards, indexed, plugged)

    def bars(self, by_index: bool) -> bool:
        """Whether GPU pods of the other kind are here, who might be given the same cards."""
        return bool(self.plugged if by_index else self.indexed)

    def lacks(self, requests: Requests) -> str | None:
        """The first resource of which too little is left."""
        resources = self.resources
        for name, amount in requests:
            if resources.get(name, 0) < amount:
                return name
        return None

    def whole_gpus(self, pool: Pool, count: int, within: int = -1) -> tuple[int, ...] | None:
        """`within` is a mask of the GPUs to choose from, for a pool with a tree."""
        if self.free[pool.position] < count:
            return None
        if tree := pool.spec.tree:
            return _closest_in_tree(tree, within & ~self.taken, count)
        free_bits = ~(self.taken >> pool.offset) & ((1 << pool.size) - 1)
        return closest_gpus(pool.size, pool.offset, free_bits, count)

    def open_cards(self, pool: Pool, share: GpuShare, banned: Collection[int] = ()) -> list[int]:
        """The shared cards that have room for this share, fullest first."""
        memory_left = (pool.spec.memory_gib or _ANY_NUMBER_OF_PODS) - share.memory_gib
        cards = [
            (-percent, card)
            for card, (percent, memory) in self.cards.items()
            if pool.mask >> card & 1
            and percent + share.percent <= 100
            and memory <= memory_left
            and card not in banned
        ]
        return [card for _, card in sorted(cards)]


def mask_of(gpus: Collection[int]) -> int:
    return sum(1 << index for index in gpus)


def _closest_in_tree(tree: Tree, free: int, count: int) -> tuple[int, ...] | None:
    free_bits = mask_of([at for at, device in enumerate(tree.devices) if free >> device & 1])
    ladder = tuple(size for _, size in tree.levels[: tree.node_level + 1])
    chosen = closest_gpus(len(tree.devices), 0, free_bits, count, ladder)
    return chosen and tuple(sorted(tree.devices[at] for at in chosen))


def sizes_within(gpus: int) -> list[int]:
    """The cell sizes from one GPU up to a node of this many; each divides the next."""
    sizes = [gpus]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] // 2 if sizes[-1] % 2 == 0 else 1)
    return sizes[::-1]


@lru_cache(maxsize=16384)
def closest_gpus(
    size: int, offset: int, free_bits: int, count: int, ladder: tuple[int, ...] = ()
) -> tuple[int, ...] | None:
    """Free GPUs from the smallest cell that has enough, and from the fullest such cell."""
    if count == 0:
        return ()
    free = [index for index in range(size) if free_bits >> index & 1]
    ladder = ladder or tuple(sizes_within(size))

    def free_around(index: int) -> list[tuple[int, int]]:
        return [(sum(i // span == index // span for i in free), index // span) for span in ladder]

    for level, span in enumerate(ladder):
        cells = [[i for i in free if i // span == cell] for cell in range(size // span)]
        if enough := [cell for cell in cells if len(cell) >= count]:
            best = min(enough, key=lambda cell: [n for n, _ in free_around(cell[0])[level:]])
            # Within the cell, use up its emptiest parts first, so the pod spans the fewest.
            best.sort(key=lambda i: [(-n, part) for n, part in free_around(i)[:level][::-1]])
            return tuple(sorted(offset + index for index in best[:count]))
    return None
