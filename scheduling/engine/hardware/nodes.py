"""Real nodes, and the bookings on them."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING

from scheduling.engine.exclusion.traits import NO_TRAITS, Traits
from scheduling.engine.hardware.index import Host
from scheduling.engine.hardware.room import Requests, Room, mask_of
from scheduling.engine.specs import GpuPool, GpuShare, NodeSpec

if TYPE_CHECKING:
    from scheduling.engine.hardware.cells import Cell
    from scheduling.engine.quotas.virtual_cells import VirtualNode
    from scheduling.engine.state.claims import Holder


class Stage(Enum):
    LIVE = "live"
    HELD = "held"  # for a claim that waits for its victims; may overlap what is LEAVING
    LEAVING = "leaving"


class Booking:
    """One pod's place on a node."""

    __slots__ = (
        "by_index",
        "cell",
        "count",
        "gpus",
        "hint",
        "holder",
        "index",
        "mask",
        "model",
        "node",
        "pod_set",
        "pool",
        "requests",
        "share",
        "stage",
        "traits",
    )

    def __init__(
        self,
        holder: Holder,
        node: Node,
        requests: Requests,
        *,
        pool: Pool | None = None,
        model: str = "",
        gpus: tuple[int, ...] = (),
        share: GpuShare | None = None,
        pod_set: str = "",
        index: int = 0,
        stage: Stage = Stage.LIVE,
        by_index: bool = False,
        traits: Traits = NO_TRAITS,
    ) -> None:
        self.traits = traits
        self.by_index = by_index
        self.holder = holder
        self.node = node
        self.requests = requests
        self.pool = pool
        self.model = model  # finds the pool again when the node changes
        self.share = share
        self.pod_set = pod_set
        self.index = index
        self.stage = stage
        self.cell: VirtualNode | None = None  # the promised cell that it is charged to
        self.hint = ""  # where that cell was bound, for the next layout
        self.set_gpus(gpus)

    def set_gpus(self, gpus: tuple[int, ...]) -> None:
        self.gpus = gpus
        self.count = len(gpus)
        self.mask = 0
        for index in gpus:
            self.mask |= 1 << index


class Pool(Host):
    """A node's GPUs of one model. `free` counts those that a pod could start on now."""

    __slots__ = ("cell", "mask", "model", "node", "offset", "position", "promises", "spec")
    cell: Cell

    def __init__(self, node: Node, spec: GpuPool, position: int, offset: int) -> None:
        super().__init__(spec.count)
        self.node = node
        self.spec = spec
        self.model = spec.model.lower()
        self.position = position
        self.offset = offset
        self.mask = mask_of(spec.tree.devices) if spec.tree else ((1 << spec.count) - 1) << offset
        self.promises: list[VirtualNode] = []  # the promised cells that are bound here

    @property
    def zone(self) -> str:
        return self.spec.tree.chain if self.spec.tree else self.node.spec.zone

    def part_with(self, device: int, level: int) -> Cell | None:
        """The cell of a level that holds one of its GPUs."""
        tree = self.spec.tree
        if tree is None or device not in tree.devices:
            return None
        return self.cell.at_level(level, tree.devices.index(device))

    def mask_of(self, part: Cell) -> int:
        """The GPUs of a cell within the node."""
        tree = self.spec.tree
        return mask_of(tree.devices[part.offset : part.offset + part.size]) if tree else self.mask


class Node:
    """A node has two rooms: `room` is what a pod could have now, `future` once victims are gone."""

    __slots__ = (
        "bookings",
        "future",
        "gpus",
        "healthy",
        "leaving",
        "name",
        "pools",
        "repelling",
        "room",
        "spec",
        "version",
    )

    def __init__(self, spec: NodeSpec) -> None:
        self.name = spec.name
        self.bookings: dict[Booking, None] = {}
        self.leaving = 0
        self.repelling = 0  # bookings with anti-affinity
        self.version = 0
        self.pools: list[Pool] = []
        self.set_spec(spec)

    def set_spec(self, spec: NodeSpec) -> None:
        self.spec = spec
        self.healthy = spec.healthy
        if spec.gpus != tuple(pool.spec for pool in self.pools):
            self.pools = []
            for position, pool in enumerate(spec.gpus):
                self.pools.append(Pool(self, pool, position, sum(p.size for p in self.pools)))
        self.gpus = sum(pool.size for pool in self.pools)
        self.future = Room.empty(spec)
        for booking in self.bookings:
            booking.pool = self.pool_of(booking)
            if booking.stage is not Stage.LEAVING:
                self.future.add(booking)
        self._refresh()

    def pool_of(self, booking: Booking) -> Pool | None:
        if booking.by_index and booking.mask:
            return next((pool for pool in self.pools if pool.mask & booking.mask), None)
        return self.pool_for(booking.model) if booking.count else None

    def pool_for(self, name: str) -> Pool | None:
        """The pool with this model or resource name; the first one if none is named."""
        for pool in self.pools:
            if name in (pool.spec.model, pool.spec.resource, ""):
                return pool
        # A pod does not leave its GPUs because their label changed.
        return self.pools[0] if len(self.pools) == 1 else None

    def add(self, booking: Booking) -> None:
        self.bookings[booking] = None
        if booking.traits.terms:
            self.repelling += 1
        self._count(booking)
        self._refresh()

    def remove(self, booking: Booking) -> None:
        del self.bookings[booking]
        if booking.traits.terms:
            self.repelling -= 1
        self._discount(booking)
        self._refresh()

    def resize(self, booking: Booking, requests: Requests) -> None:
        if booking.requests != requests:
            self._discount(booking)
            booking.requests = requests
            self._count(booking)
            self._refresh()

    def restage(self, booking: Booking, stage: Stage) -> None:
        if booking.stage is not stage:
            self._discount(booking)
            booking.stage = stage
            self._count(booking)
            self._refresh()

    def _count(self, booking: Booking) -> None:
        if booking.stage is Stage.LEAVING:
            self.leaving += 1
        else:
            self.future.add(booking)

    def _discount(self, booking: Booking) -> None:
        if booking.stage is Stage.LEAVING:
            self.leaving -= 1
            return
        self.future.remove(booking)
        if booking.by_index or self.future.indexed:
            # Pods that were found bound may have been given the same GPUs as others.
            for other in self.bookings:
                if other is not booking and other.pool and other.stage is not Stage.LEAVING:
                    self.future.taken |= other.mask

    def _refresh(self) -> None:
        self.version += 1
        room = self.room = self.future.meet(self._present()) if self.leaving else self.future
        for pool in self.pools:
            free = room.free[pool.position]
            if self.leaving:
                taken = room.taken & pool.mask
                free = room.free[pool.position] = min(free, pool.size - taken.bit_count())
            pool.set_free(free if free > 0 and self.healthy else 0)
            if room.cards or (pool.index is not None and pool.index.sharing):
                pool.set_sharing(bool(room.cards))

    def _present(self) -> Room:
        room = Room.empty(self.spec)
        for booking in self.bookings:
            if booking.stage is not Stage.HELD:
                room.add(booking)
        return room
