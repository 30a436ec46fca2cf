"""What holds or wants GPUs: claims, and the owners of foreign pods."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

from scheduling.engine.exclusion.traits import Traits
from scheduling.engine.hardware.index import Sizes
from scheduling.engine.hardware.matching import pool_matches, selects, untolerated
from scheduling.engine.hardware.nodes import Booking, Node, Pool
from scheduling.engine.hardware.room import Requests
from scheduling.engine.results import ClaimState, Phase, Slot, Wait
from scheduling.engine.specs import ClaimKind, ClaimSpec, ForeignPod, PodSet

if TYPE_CHECKING:
    from scheduling.engine.state.pending import Shape
    from scheduling.engine.state.queues import Queue

WHOLE = 100  # GPUs are summed in hundredths, so that shares add up exactly
NEVER_STARTED = ClaimState()


def requests_of(requests: Mapping[str, int], pods: int = 1) -> Requests:
    wanted = [item for item in requests.items() if item[1] > 0 and item[0] != "pods"]
    return (*sorted(wanted), ("pods", pods))


class Pods:
    """A pod set, ready to be tried on nodes."""

    __slots__ = ("choosy", "count", "gpus", "requests", "selective", "share", "spec", "traits")

    def __init__(self, spec: PodSet, claim: ClaimSpec) -> None:
        self.traits = Traits.of(claim, spec)
        self.spec = spec
        self.count = spec.count
        self.gpus = spec.gpus
        self.share = spec.share if spec.gpus else None
        self.requests = requests_of(spec.needs if spec.least else spec.requests)
        self.selective = bool(spec.node_selector or spec.affinity)
        self.choosy = any((spec.models, spec.vendor, spec.gpu_resource, spec.share, spec.by_index))

    def allows(self, node: Node, pool: Pool | None) -> bool:
        if self.selective and not selects(self.spec, node.spec):
            return False
        if node.spec.taints and untolerated(self.spec, node.spec):
            return False
        if pool is None or not (self.choosy or pool.spec.tree):
            return True
        return pool_matches(self.spec, pool.spec)

    def ample_on(self, node: Node) -> Requests:
        """Enough of its defaults not to look further: half of what it could expect on the node."""
        spec, enough = self.spec, {}
        for name, least in spec.least.items():
            wanted, there = spec.requests.get(name, 0), node.spec.allocatable.get(name, 0)
            if self.gpus:
                percent = self.share.percent if self.share else WHOLE
                wanted = min(wanted, there * self.gpus * percent // (node.gpus * WHOLE)) // 2
            enough[name] = max(least, min(wanted, there // 2))
        return requests_of(spec.requests_at(enough))

    def gpu_key(self) -> Hashable:
        spec = self.spec
        kind = spec.models, spec.vendor, spec.gpu_resource, spec.by_index
        return self.count, self.gpus, self.share, kind

    def other_key(self) -> Hashable:
        spec = self.spec
        selector = tuple(spec.node_selector.items())
        where = selector, spec.affinity, spec.tolerations, spec.nodes, spec.anywhere
        limits = tuple(spec.limits_at(spec.least).items()) if spec.limits else ()
        return self.requests, where, limits, tuple(spec.quota_scopes.items())

    def traits_key(self) -> Hashable:
        return (
            tuple(self.spec.labels.items()),
            self.traits.terms,
            self.traits.ports,
            self.traits.volumes,
        )


class Holder:
    __slots__ = ("amount", "bookings", "gpus", "id", "idle_since", "report_only", "reported")

    def __init__(self, id: str) -> None:
        self.id = id
        self.bookings: list[Booking] = []
        self.gpus = 0
        self.amount = 0  # hundredths of a GPU
        self.idle_since: float | None = None
        self.report_only = False
        self.reported = False

    @property
    def name(self) -> str:
        return self.id


class Foreign(Holder):
    __slots__ = ("evicted_at", "pods")

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.pods: tuple[ForeignPod, ...] = ()
        self.evicted_at: float | None = None


class Claim(Holder):
    __slots__ = (
        "avoid",
        "cpu_pods",
        "elastic",
        "exclusive",
        "fresh",
        "gpu_pods",
        "gpu_resource",
        "granted",
        "guaranteed",
        "model",
        "next_spec",
        "order",
        "phase",
        "pods",
        "preemptor",
        "previous",
        "priority",
        "published",
        "queue",
        "repelled",
        "shape",
        "sizes",
        "spec",
        "started_at",
        "totals",
        "wait",
    )

    def __init__(self, spec: ClaimSpec, queue: Queue) -> None:
        super().__init__(spec.id)
        self.phase = Phase.WAITING
        self.guaranteed = False
        self.started_at: float | None = None
        self.preemptor = ""
        self.model = ""
        self.previous: tuple[Slot, ...] = ()  # the slots that it had, while it restarts
        self.next_spec: ClaimSpec | None = None  # given while it ran, for when it waits again
        self.fresh = False  # placed in this pass, so it has no pods yet
        self.shape: Shape | None = None  # while it stands in its queue's line
        self.published = NEVER_STARTED
        self.wait: Wait | None = None
        self.granted: Mapping[str, Mapping[str, int]] = {}  # by pod set, as in Slot.requests
        self.gpu_resource = ""  # while it is tried, if its namespace has room for only this kind
        self.repelled = False  # another pod's anti-affinity has kept it off a node
        self.set_spec(spec, queue)

    def set_spec(self, spec: ClaimSpec, queue: Queue) -> None:
        self.spec = spec
        self.queue = queue
        self.priority = spec.priority
        self.order = (-spec.priority, spec.queued_at, spec.id)
        self.avoid = spec.avoid_nodes
        self.pods = [Pods(pod_set, spec) for pod_set in spec.pod_sets if pod_set.count > 0]
        self.gpu_pods = [pods for pods in self.pods if pods.gpus]
        self.cpu_pods = [pods for pods in self.pods if not pods.gpus]
        if len(self.pods) > 1:
            self.gpu_pods.sort(key=lambda pods: (-pods.gpus, pods.share is not None))
            self.cpu_pods.sort(key=lambda pods: -pods.spec.requests.get("cpu", 0))
        self.elastic = False
        self.exclusive = bool(spec.read_write_once or spec.read_write_once_pod)
        self.gpus = self.amount = 0
        for pods in self.pods:
            if pods.spec.least:
                self.elastic = True
            if pods.spec.anti_affinity or pods.spec.host_ports:
                self.exclusive = True
            self.gpus += pods.count * pods.gpus
            self.amount += pods.count * pods.gpus * (pods.share.percent if pods.share else WHOLE)
        self.set_grant(self.granted)
        self.sizes = _sizes([pods for pods in self.gpu_pods if pods.share is None])

    def set_grant(self, granted: Mapping[str, Mapping[str, int]]) -> None:
        self.granted = granted
        self.totals = totals = {"cpu": 0, "memory": 0, "gpus": self.amount}
        for pods in self.pods:
            requests = self.requests_of(pods) if self.elastic else pods.spec.requests
            totals["cpu"] += pods.count * requests.get("cpu", 0)
            totals["memory"] += pods.count * requests.get("memory", 0)

    def requests_of(self, pods: Pods) -> Mapping[str, int]:
        """As granted, or else the least."""
        return pods.spec.requests_at(self.granted.get(pods.spec.name) or pods.spec.least)

    @property
    def name(self) -> str:
        return self.spec.name or self.id

    @property
    def is_workload(self) -> bool:
        return self.spec.kind is ClaimKind.WORKLOAD

    @property
    def uses_quota(self) -> bool:
        return self.gpus > 0 and self.priority >= 0 and self.spec.kind is ClaimKind.WORKLOAD

    @property
    def uses_spare(self) -> bool:
        """Whether it may run outside its queue's cells."""
        return not self.uses_quota or (self.spec.borrow and not self.spec.pinned)

    def allows(self, pods: Pods, node: Node, pool: Pool | None) -> bool:
        if not node.healthy and not self._certifies(node):
            return False
        if node.name in self.avoid or (self.spec.zones and node.spec.zone not in self.spec.zones):
            return False
        if self.gpu_resource and pool and pool.spec.resource != self.gpu_resource:
            return False
        return pods.allows(node, pool)

    def _certifies(self, node: Node) -> bool:
        named = (node.name in pods.spec.nodes for pods in self.pods)
        return self.spec.kind is ClaimKind.CERTIFICATION and any(named)

    def pods_named(self, name: str) -> Pods | None:
        return next((pods for pods in self.pods if pods.spec.name == name), None)

    def state(self) -> ClaimState:
        if self.phase is Phase.WAITING:
            return ClaimState(slots=self.previous) if self.previous else NEVER_STARTED
        grant = self.granted.get
        slots = [
            Slot(b.pod_set, b.index, b.node.name, b.gpus, b.model, b.hint, grant(b.pod_set, {}))
            for b in self.bookings
        ]
        if len(slots) > 1:
            position = {pods.name: at for at, pods in enumerate(self.spec.pod_sets)}
            slots.sort(key=lambda slot: (position.get(slot.pod_set, 0), slot.index))
        return ClaimState(
            self.phase, tuple(slots), self.guaranteed, self.started_at, self.preemptor
        )


def _sizes(whole: list[Pods]) -> Sizes:
    if len(whole) == 1:
        return ((whole[0].gpus, whole[0].count),)
    return tuple(
        (size, sum(pods.count * (pods.gpus // size) for pods in whole))
        for size in dict.fromkeys(pods.gpus for pods in whole)
    )
