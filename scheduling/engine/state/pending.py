"""A queue's waiting claims, grouped so that one failure speaks for many.

Claims that want the same GPUs share a rank, and those that are alike in every way share a shape.
A failed attempt blocks the whole rank if only GPUs were short, and otherwise the shape, until
something changes that could help.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from scheduling.engine.results import Wait
from scheduling.engine.state.claims import Claim

by_order = attrgetter("order")
MayPass = Callable[[Claim, Claim], bool]  # a claim, and one ahead of it


class Source(IntEnum):
    QUOTA = 0
    SPARE = 1


class Block(NamedTuple):
    at: int  # the ledger's change count
    local: bool  # only a change within the queue can lift it

    def holds(self, queue_changed: int, anything_changed: int) -> bool:
        return self.at >= (queue_changed if self.local else anything_changed)


_OPEN = Block(-1, False)


class Rank:
    __slots__ = ("blocks", "claims", "key", "shapes")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.claims: list[Claim] = []
        self.shapes: dict[Hashable, Shape] = {}
        self.blocks = [_OPEN, _OPEN]


class Shape:
    __slots__ = ("blocks", "claims", "fits_quota", "hopeless", "judged_at", "key", "rank")

    def __init__(self, key: Hashable, rank: Rank) -> None:
        self.key = key
        self.rank = rank
        self.claims = 0
        self.blocks = [_OPEN, _OPEN]
        self.hopeless: Wait | None = None
        self.fits_quota: bool | None = None
        self.judged_at = -1  # the ledger's count of setups when those two were worked out


class PendingQueue:
    def __init__(self) -> None:
        self.ranks: dict[Hashable, Rank] = {}
        # Claims that cannot run until the nodes or the queue change. They hold nobody up.
        self.parked: dict[Claim, None] = {}

    def __iter__(self) -> Iterator[Claim]:
        return heapq.merge(*(rank.claims for rank in self.ranks.values()), key=by_order)

    def __len__(self) -> int:
        return len(self.parked) + sum(len(rank.claims) for rank in self.ranks.values())

    def heads(self) -> list[Claim]:
        return sorted([rank.claims[0] for rank in self.ranks.values()], key=by_order)

    def add(self, claim: Claim) -> None:
        rank_key, shape_key = _keys(claim)
        rank = self.ranks.get(rank_key)
        if rank is None:
            rank = self.ranks[rank_key] = Rank(rank_key)
        shape = self._join(claim, rank, shape_key)
        position = bisect_left(rank.claims, claim.order, key=by_order)
        if position < len(rank.claims):
            # Room that is held against those behind it may be open to this one.
            rank.blocks = [_OPEN, _OPEN]
            shape.blocks = [_OPEN, _OPEN]
        rank.claims.insert(position, claim)

    def remove(self, claim: Claim) -> None:
        self.parked.pop(claim, None)
        shape, claim.shape = claim.shape, None
        if shape is None:
            return
        rank = shape.rank
        del rank.claims[bisect_left(rank.claims, claim.order, key=by_order)]
        self._leave(shape)
        if not rank.claims:
            del self.ranks[rank.key]

    def single_out(self, claim: Claim) -> None:
        """Its labels have turned out to matter, so its failures say nothing of its old shape."""
        shape, claim.repelled = claim.shape, True
        assert shape is not None
        self._leave(shape)
        self._join(claim, shape.rank, _keys(claim)[1])

    def _join(self, claim: Claim, rank: Rank, key: Hashable) -> Shape:
        shape = rank.shapes.get(key)
        if shape is None:
            shape = rank.shapes[key] = Shape(key, rank)
        shape.claims += 1
        claim.shape = shape
        return shape

    def _leave(self, shape: Shape) -> None:
        shape.claims -= 1
        if not shape.claims:
            del shape.rank.shapes[shape.key]

    def park(self, claim: Claim) -> None:
        self.remove(claim)
        self.parked[claim] = None

    def unpark(self) -> None:
        parked, self.parked = self.parked, {}
        for claim in parked:
            self.add(claim)

    def worth_trying(self, source: Source, changes: tuple[int, int]) -> Iterator[Claim]:
        """Claims in order, but for the blocked. The caller starts or blocks each as it comes."""
        heap = [
            (rank.claims[0].order, rank)
            for rank in self.ranks.values()
            if _draws_on(rank.claims[0], source) and not rank.blocks[source].holds(*changes)
        ]
        heapq.heapify(heap)
        blocked: dict[Rank, set[Shape]] = {}
        while heap:
            order, rank = heapq.heappop(heap)
            position = bisect_left(rank.claims, order, key=by_order)
            if position == len(rank.claims):
                continue
            claim = rank.claims[position]
            shape = claim.shape
            assert shape is not None
            if not shape.blocks[source].holds(*changes):
                yield claim
                shape = claim.shape or shape  # it may have been singled out
            if shape.claims and shape.blocks[source].holds(*changes):
                blocked.setdefault(rank, set()).add(shape)
            exhausted = len(blocked.get(rank, ())) >= len(rank.shapes)
            if not exhausted and not rank.blocks[source].holds(*changes):
                position = bisect_right(rank.claims, claim.order, key=by_order)
                if position < len(rank.claims):
                    heapq.heappush(heap, (rank.claims[position].order, rank))

    def first_only(
        self, source: Source, changes: tuple[int, int], may_pass: MayPass
    ) -> Iterator[Claim]:
        """The same under strict order: only the claims at the front."""
        tried: set[Claim] = set()

        def is_due(claim: Claim) -> bool:
            shape = claim.shape
            assert shape is not None
            blocks = shape.blocks[source], shape.rank.blocks[source]
            blocked = any(block.holds(*changes) for block in blocks)
            return claim not in tried and _draws_on(claim, source) and not blocked

        while claim := next(filter(is_due, self.front(may_pass)), None):
            tried.add(claim)
            yield claim

    def front(self, may_pass: MayPass) -> list[Claim]:
        """The first in line, and the first of those that may pass it."""
        heads = self.heads()
        passing = (claim for claim in heads[1:] if may_pass(claim, heads[0]))
        return [*heads[:1], *islice(passing, 1)]


def _draws_on(claim: Claim, source: Source) -> bool:
    return claim.uses_quota if source is Source.QUOTA else claim.uses_spare


def _keys(claim: Claim) -> tuple[Hashable, Hashable]:
    spec = claim.spec
    rank = (
        tuple([pods.gpu_key() for pods in claim.pods]),
        spec.priority,
        spec.borrow,
        spec.pinned,
        spec.required_level,
        spec.one_zone,
        spec.expected_duration is None,
        spec.joins and spec.name,
        spec.pods_exist and spec.namespace,  # these may pass claims that others may not
    )
    others = tuple([pods.other_key() for pods in claim.pods])
    # Labels differ from claim to claim and seldom matter, so they are left out until they do.
    traits = None
    if claim.exclusive or claim.repelled:
        volumes = spec.read_write_once, spec.read_write_once_pod
        traits = volumes, tuple([pods.traits_key() for pods in claim.pods])
    where = spec.zones, spec.avoid_nodes, spec.namespace
    return rank, (others, where, traits, spec.expected_duration)
