"""A claim's pod sets, with what the search needs of them worked out once."""

from collections.abc import Hashable, Mapping

from scheduling.engine.hardware.exclusion import Constraints
from scheduling.engine.hardware.index import Sizes
from scheduling.engine.hardware.matching import pool_matches, selects, untolerated
from scheduling.engine.hardware.nodes import Booking, Node, PodOwner, Pool, Stage
from scheduling.engine.hardware.resources import Requests, mask_of
from scheduling.engine.specs import ClaimSpec, PodSet

WHOLE_GPU = 100  # GPUs are summed in percent, so that shares add up exactly


def requests_of(requests: Mapping[str, int], pods: int = 1) -> Requests:
    """The non-zero requests by name, and then the number of pods."""
    wanted = [item for item in requests.items() if item[1] > 0 and item[0] != "pods"]
    return (*sorted(wanted), ("pods", pods))


class PodSetInfo:
    def __init__(self, spec: PodSet, claim: ClaimSpec) -> None:
        self.spec = spec
        self.constraints = Constraints.of(claim, spec)
        self.count = spec.count
        self.gpus = spec.gpus
        self.share = spec.share if spec.gpus else None
        self.gpu_percent = spec.gpus * (spec.share.percent if spec.share else WHOLE_GPU)  # per pod
        self.requests = requests_of(spec.needs if spec.least else spec.requests)
        self.filters_nodes = bool(spec.node_selector or spec.affinity)
        self.gpu_kind = spec.models, spec.vendor, spec.gpu_resource, spec.by_index
        self.filters_gpus = any(self.gpu_kind) or bool(spec.share)

    def allows(self, node: Node, pool: Pool | None) -> bool:
        """Whether the node passes its selectors and tolerations, and the pool its GPU filters."""
        if self.filters_nodes and not selects(self.spec, node.spec):
            return False
        if node.spec.taints and untolerated(self.spec, node.spec):
            return False
        if pool is None or not (self.filters_gpus or pool.spec.tree):
            return True
        return pool_matches(self.spec, pool.spec)

    def generous_requests(self, node: Node) -> Requests:
        """Its requests, with each defaulted one at half of what it could expect on this node."""
        spec, enough = self.spec, {}
        for name, least in spec.least.items():
            wanted, there = spec.requests.get(name, 0), node.spec.allocatable.get(name, 0)
            if self.gpus:
                wanted = min(wanted, there * self.gpu_percent // (node.gpus * WHOLE_GPU)) // 2
            enough[name] = max(least, min(wanted, there // 2))
        return requests_of(spec.requests_at(enough))

    def new_booking(
        self, owner: PodOwner, node: Node, index: int, gpus: tuple[int, ...], stage: Stage
    ) -> Booking:
        """A booking for one of its pods, which has no pool yet and is not yet on the node."""
        return Booking(
            owner=owner,
            node=node,
            stage=stage,
            requests=self.requests,
            share=self.share,
            by_index=self.spec.by_index,
            constraints=self.constraints,
            pod_set=self.spec.name,
            index=index,
            gpus=gpus,
            count=len(gpus),
            mask=mask_of(gpus),
        )

    def gpu_key(self) -> Hashable:
        """Equal for pod sets that request the same GPUs."""
        return self.count, self.gpus, self.share, self.gpu_kind

    def filter_key(self) -> Hashable:
        """Equal for pod sets with the same other requests, limits and node filters."""
        spec = self.spec
        selector = tuple(spec.node_selector.items())
        where = selector, spec.affinity, spec.tolerations, spec.nodes, spec.anywhere
        limits = tuple(spec.limits_at(spec.least).items()) if spec.limits else ()
        return self.requests, where, limits, tuple(spec.quota_scopes.items())

    def constraints_key(self) -> Hashable:
        """Equal for pod sets that conflict with the same pods."""
        _, labels, *rules = self.constraints
        return tuple(labels.items()), *rules


def pod_sizes(pod_sets: list[PodSetInfo]) -> Sizes:
    if len(pod_sets) == 1:
        return ((pod_sets[0].gpus, pod_sets[0].count),)
    return tuple(
        (size, sum(pods.count * (pods.gpus // size) for pods in pod_sets))
        for size in dict.fromkeys(pods.gpus for pods in pod_sets)
    )
