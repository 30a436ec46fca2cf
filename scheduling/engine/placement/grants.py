"""How much of its defaulted CPU and memory a claim gets as it starts.

It was placed by the least that it can do with. Each budget that it draws on (a node, a promised
part of one, its queue's limits, a ResourceQuota) is then shared out by GPUs, so that the GPUs that
are still free keep their part for the next claim. A reserve is kept out of every share, so that
the next pod finds its least even if it has no GPUs or no part was kept for them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from scheduling.engine.hardware.nodes import Booking, Node, Stage
from scheduling.engine.quotas.virtual_cells import VirtualNode
from scheduling.engine.specs import NamespaceQuota, PodSet
from scheduling.engine.state.claims import WHOLE, Claim, Pods
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.namespaces import Quotas, When, pod_usage
from scheduling.engine.state.queues import Queue

_STEPS = {"memory": 2**20}  # a grant is a whole number of these, so that it reads well
_CPU_ONLY_PODS = 8  # that a reserve allows for, since no count of GPUs bounds them
_LARGEST_RESERVE = Fraction(1, 10)  # of a budget, unless one pod needs more


class _Gpus(NamedTuple):
    """Those that draw on a budget, in hundredths."""

    own: int
    free: int
    total: int


class _Budget(NamedTuple):
    capacity: int
    left: int  # with the claim's least taken
    gpus: _Gpus
    pods: Mapping[Pods, int]  # how many of each set draw on it
    draw: Callable[[PodSet, Mapping[str, int]], int]  # what one pod takes, given its grant
    further_pods: int  # how many could still start on it
    rounding: int = 0  # the most by which its pods' draws are rounded up

    def affords(self) -> Fraction:
        """The part of the way from their least to their requests that its pods can go."""
        least = sum(n * self.draw(p.spec, p.spec.least) for p, n in self.pods.items())
        wanted = sum(n * self.draw(p.spec, p.spec.requests) for p, n in self.pods.items())
        share = self._share(self.left + least - self._reserve())
        if share >= wanted or wanted == least:
            return Fraction(1)
        return Fraction(max(share - least - self.rounding, 0), wanted - least)

    def _reserve(self) -> int:
        """The least for each further pod, which is taken to be that of the claim's own pods."""
        each = max((self.draw(p.spec, p.spec.least) for p in self.pods if p.spec.least), default=0)
        return min(each * self.further_pods, max(each, int(self.capacity * _LARGEST_RESERVE)))

    def _share(self, available: int) -> int:
        own, free, total = self.gpus
        if own:
            # Nor more than its GPUs carry, or a frugal neighbour's successor would find too little.
            return min(available * own // (own + free), self.capacity * own // max(total, own))
        # By GPUs it would get nothing. So it leaves the free ones half of what they carry.
        return available - (self.capacity * free // (2 * total) if total else 0)


def grant(cluster: ClusterState, claim: Claim) -> None:
    """For a claim that has just started, before its state is published."""
    cluster.set_grant(claim, {})
    elastic = [pods for pods in claim.pods if pods.spec.least]
    granted: dict[str, dict[str, int]] = {pods.spec.name: {} for pods in elastic}
    for name in sorted({name for pods in elastic for name in pods.spec.least}):
        parts = dict.fromkeys(claim.pods, Fraction(1))
        for budget in _budgets(cluster, claim, name):
            part = budget.affords()
            parts |= {pods: min(parts[pods], part) for pods in budget.pods}
        for pods in (pods for pods in elastic if name in pods.spec.least):
            granted[pods.spec.name][name] = _amount(pods.spec, name, parts[pods])
    cluster.set_grant(claim, granted)


def _amount(pods: PodSet, name: str, part: Fraction) -> int:
    least, wanted = pods.needs.get(name, 0), pods.requests.get(name, 0)
    amount = least + int((wanted - least) * part)
    return wanted if part == 1 else max(amount - amount % _STEPS.get(name, 1), least)


def _budgets(cluster: ClusterState, claim: Claim, name: str) -> Iterator[_Budget]:
    def request(pods: PodSet, granted: Mapping[str, int]) -> int:
        return pods.requests_at(granted).get(name, 0)

    for place, bookings in _places(claim).items():
        counts = Counter(booking.pod_set for booking in bookings)
        here = {pods: counts[pods.spec.name] for pods in claim.pods if counts[pods.spec.name]}
        node, own = bookings[0].node, sum(map(_amount_of, bookings))
        capacity = node.spec.allocatable.get(name, 0)
        if isinstance(place, Node):
            left = node.room.resources.get(name, 0)
            gpus = _Gpus(own, _still_to_start(node), node.gpus * WHOLE)
            further = min(gpus.free // WHOLE + _CPU_ONLY_PODS, max(node.room.resources["pods"], 0))
        else:
            capacity = capacity * place.size // node.gpus
            left = capacity - place.asked(name)
            gpus = _Gpus(own, place.free * WHOLE, place.size * WHOLE)
            further = place.free
        yield _Budget(capacity, left, gpus, here, request, further)
    queue = claim.queue
    if claim.is_workload and (limit := queue.spec.limits.get(name)) is not None:
        gpus, further = _under_cap(
            cluster, claim, [queue], queue.totals["gpus"], queue.spec.limits.get("gpus")
        )
        everyone = {pods: pods.count for pods in claim.pods}
        yield _Budget(limit, limit - queue.totals[name], gpus, everyone, request, further)
    if quotas := cluster.quotas_over(claim):
        for quota in quotas.specs:
            for entry in quota.hard.keys() & {f"requests.{name}", f"limits.{name}"}:
                yield _quota_budget(cluster, claim, quotas, quota, entry)


def _places(claim: Claim) -> dict[Node | VirtualNode, list[Booking]]:
    places: dict[Node | VirtualNode, list[Booking]] = {}
    for booking in claim.bookings:
        places.setdefault(booking.node, []).append(booking)
        if booking.cell and booking.cell.size < booking.node.gpus:
            places.setdefault(booking.cell, []).append(booking)
    return places


def _amount_of(booking: Booking) -> int:
    return booking.count * (booking.share.percent if booking.share else WHOLE)


def _still_to_start(node: Node) -> int:
    """The GPUs that are free, or held for a claim that has only its least so far."""
    unshared = sum(WHOLE - percent for percent, _ in node.room.cards.values())
    held = sum(_amount_of(booking) for booking in node.bookings if booking.stage is Stage.HELD)
    return sum(pool.free for pool in node.pools) * WHOLE + unshared + held


def _quota_budget(
    cluster: ClusterState, claim: Claim, quotas: Quotas, quota: NamespaceQuota, entry: str
) -> _Budget:
    def draw(pods: PodSet, granted: Mapping[str, int]) -> int:
        return pod_usage(pods, granted, "").get(entry, 0)

    def used(quota: NamespaceQuota, entry: str) -> int:
        return max(quotas.used(quota, entry, when) for when in (When.NOW, When.LATER))

    resources = [b.pool.spec.resource for b in claim.bookings if b.pool] or cluster.gpu_resources()
    caps = [
        (each.hard[key], used(each, key) * WHOLE)
        for each in quotas.covering(claim.pods[0].spec)
        for key in each.hard.keys() & {f"requests.{resource}" for resource in resources}
    ]
    cap, taken = min(caps) if caps else (None, sum(each.amount for each in quotas.charges))
    covered = {pods: pods.count for pods in claim.pods if quota in quotas.covering(pods.spec)}
    queues = _queues_in(cluster, claim.spec.namespace, quotas)
    (gpus, further), hard = _under_cap(cluster, claim, queues, taken, cap), quota.hard[entry]
    rounding = sum(covered.values()) if entry.startswith("limits.") else 0
    return _Budget(hard, hard - used(quota, entry), gpus, covered, draw, further, rounding)


def _queues_in(cluster: ClusterState, namespace: str, quotas: Quotas) -> set[Queue]:
    """Those that list the namespace, and any others that have work in it."""
    queues = {queue for queue in cluster.queues.values() if namespace in queue.spec.namespaces}
    return queues.union(cluster.pending.get(namespace, ()), (c.queue for c in quotas.charges))


def _under_cap(
    cluster: ClusterState, claim: Claim, queues: Iterable[Queue], taken: int, cap: int | None
) -> tuple[_Gpus, int]:
    """The GPUs that a limit is meant for, and how many more pods could start under it.

    It is meant for its own cap, else the queues' quotas or, for a borrower, all GPUs.
    """
    in_cluster = sum(index.size for index in cluster.hardware.by_model.values())
    meant_for = allowed = in_cluster if cap is None else min(cap, in_cluster)
    if cap is None and (claim.guaranteed or not claim.gpus):
        meant_for = min(sum(queue.quota.total() for queue in queues), in_cluster)
    total = max(meant_for * WHOLE, taken)
    further = max(allowed - taken // WHOLE, 0) + _CPU_ONLY_PODS
    return _Gpus(claim.amount, total - taken, total), further
