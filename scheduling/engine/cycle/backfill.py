"""Room held for a claim that has waited too long.

A hold binds only the later claims of the same queue, and is worked out afresh from who runs where,
so nothing of it is stored. The held hosts get no new work, so they can only grow emptier.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scheduling.engine.exclusion.spacing import spacings
from scheduling.engine.exclusion.traits import domain_by
from scheduling.engine.hardware.matching import HOSTNAME, ZONE, domain_of, level_name
from scheduling.engine.hardware.nodes import Booking, Node, Pool
from scheduling.engine.quotas.virtual_cells import VirtualCell, VirtualNode
from scheduling.engine.state.claims import WHOLE, Claim, Pods
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.namespaces import When
from scheduling.engine.state.pending import Source
from scheduling.engine.state.queues import Queue


@dataclass(frozen=True, slots=True)
class Hold:
    claim: Claim
    hosts: frozenset[object]  # promised nodes, or real ones for a claim that can only borrow
    until: float | None  # when they will be empty, if everything on them has said

    def binds(self, claim: Claim, now: float) -> bool:
        if claim.order <= self.claim.order:
            return False
        runs = claim.spec.expected_duration
        return runs is None or self.until is None or now + runs > self.until


class _Candidate(NamedTuple):
    host: object
    place: Hashable  # the gang must stay within one
    size: int
    used: float
    node: Node | None
    pool: Pool | None
    bookings: Collection[Booking]


class Holds:
    """Keeps each hold until something changes in its queue, or anywhere for one on real nodes."""

    def __init__(self, cluster: ClusterState) -> None:
        self.cluster = cluster
        self._known: dict[tuple[Queue, Source], tuple[object, dict[Claim, Hold | None]]] = {}

    def against(self, claim: Claim, source: Source) -> list[Hold]:
        """The holds that a claim must respect: the first starving one's, for each of its models."""
        cluster = self.cluster
        if not claim.is_workload or claim.previous:
            return []
        holds = []
        models = set(self._models(claim))
        for head in self._starving_before(claim):
            if not models:
                break
            if models.isdisjoint(self._models(head)):
                continue
            if head.spec.namespace != claim.spec.namespace and cluster.over_quota(head):
                continue  # empty cells would not start it
            if hold := self._hold(head, source):
                models.difference_update(self._models(head))
                if hold.binds(claim, cluster.now):
                    holds.append(hold)
        return holds

    def limit_held_for(self, claim: Claim) -> Claim | None:
        """An earlier, starving claim that needs the room left under the queue's caps."""
        queue = claim.queue
        for head in self._starving_before(claim):
            if queue.over_limit(head):
                return head if queue.over_limit(claim, head) else None
        return None

    def quota_held_for(self, claim: Claim) -> Claim | None:
        """The same for the room left in its namespace's ResourceQuotas."""
        cluster = self.cluster
        if not claim.is_workload or claim.previous:
            return None
        for head in self._starving_before(claim):
            if head.spec.namespace == claim.spec.namespace and cluster.over_quota(head):
                return head if cluster.over_quota(claim, head) else None
        return None

    def may_pass(self, claim: Claim, head: Claim) -> bool:
        """Gated pods leave a ResourceQuota only by running, so they pass what waits for one."""
        if not self.cluster.is_gated_in_quota(claim):
            return False
        # Two strict queues could each hold back the pods that fill the other's namespace.
        related = head.spec.namespace == claim.spec.namespace or claim.queue.spec.strict_order
        return related and self.cluster.over_quota(head) is not None

    def _starving_before(self, claim: Claim) -> Iterator[Claim]:
        """The earlier claims that room may be held for."""
        for head in claim.queue.line.heads():
            # Those behind a head that it may pass can be stuck behind that head themselves.
            if head.order >= claim.order or self.may_pass(claim, head):
                return
            if self.cluster.is_starving(head) and not self._waits_for_unmanaged_pods(head):
                yield head

    def _waits_for_unmanaged_pods(self, claim: Claim) -> bool:
        """Such pods may never leave, and no room that is held would start it before they do."""
        cluster, spec = self.cluster, claim.spec
        for name in spec.read_write_once_pod:
            for user in cluster.rivals.mounting(spec.namespace, name):
                if not isinstance(user, Claim) and user not in cluster.leaving:
                    return True
        return cluster.over_quota(claim, when=When.UNMANAGED) is not None

    def _models(self, claim: Claim) -> list[str]:
        return self.cluster.models_for(claim) if claim.gpus else [""]

    def _hold(self, claim: Claim, source: Source) -> Hold | None:
        queue = claim.queue
        stamp = queue.changed if source is Source.QUOTA else self.cluster.changes
        known = self._known.get((queue, source))
        if known is None or known[0] != stamp:
            known = self._known[queue, source] = stamp, {}
        if claim not in known[1]:
            known[1][claim] = self._work_out(claim, source)
        return known[1][claim]

    def _work_out(self, claim: Claim, source: Source) -> Hold | None:
        cluster = self.cluster
        if source is Source.QUOTA:
            return (
                _emptiest(cluster, claim, _promised(cluster, claim)) if claim.uses_quota else None
            )
        if not claim.uses_spare or self._hold(claim, Source.QUOTA):
            return None  # it will have its queue's cells, whoever borrows
        if claim.queue.over_limit(claim) or cluster.over_quota(claim):
            return None
        return _emptiest(cluster, claim, _real(cluster, claim))


def fits_empty_cells(cluster: ClusterState, claim: Claim, *, strictly: bool = True) -> bool:
    """Whether the queue's cells would hold it if nothing else ran in them.

    Not `strictly`, it is enough that they might, were they bound in the right places.
    """
    views = cluster.views_for(claim).values()
    if all(view.index.size * WHOLE < claim.amount for view in views):
        return False
    places: dict[Hashable, list[_Candidate]] = {}
    for candidate in _promised(cluster, claim, strictly=strictly):
        hosts = places.setdefault(candidate.place, [])
        hosts.append(candidate)
        # Usually the first few will do, so look after 1, 2, 4, ... of them.
        if len(hosts).bit_count() == 1 and _enough_of(cluster, claim, hosts):
            return True
    return any(_enough_of(cluster, claim, hosts) for hosts in places.values())


def _promised(
    cluster: ClusterState, claim: Claim, *, strictly: bool = True
) -> Iterable[_Candidate]:
    level = level_name(claim.spec.required_level, cluster.config) if strictly else ""
    for model, view in cluster.views_for(claim).items():
        for host in view.index.hosts:
            chain = host.virtual.chain
            cell = _enclosing(host, level) if level not in ("", ZONE) else None
            place = model, chain.zone if claim.spec.one_zone or level else "", cell
            if chain.healthy and (not claim.spec.zones or chain.zone in claim.spec.zones):
                node = host.pool.node if host.pool and strictly else None
                used = host.size - host.free
                yield _Candidate(host, place, host.size, used, node, host.pool, host.charges)


def _real(cluster: ClusterState, claim: Claim) -> Iterable[_Candidate]:
    spec = claim.spec
    level = level_name(spec.required_level, cluster.config)

    def place(node: Node, model: str) -> Hashable:
        zone = node.spec.zone if spec.one_zone else ""
        return model, zone, level and domain_of(node.spec, level)

    if not claim.gpus:
        for node in cluster.nodes.values():
            cpu = node.spec.allocatable.get("cpu", 0) or 1
            # A GPU node counts as fuller than any other.
            used = 1 - node.room.resources.get("cpu", 0) / cpu + bool(node.gpus)
            yield _Candidate(node, place(node, ""), 0, used, node, None, node.bookings)
        return
    for model in cluster.models_for(claim):
        for pool in cluster.hardware.by_model[model].hosts:
            node, used = pool.node, pool.size - pool.free
            yield _Candidate(node, place(node, model), pool.size, used, node, pool, node.bookings)


def _enclosing(host: VirtualNode, level: str) -> VirtualCell:
    """The largest promised cell around a host that lies within one cell of the level."""
    virtual = host.virtual
    top = virtual.chain.level_named(level) or 0
    while virtual.parent and virtual.level < top:
        virtual = virtual.parent
    return virtual


def _emptiest(cluster: ClusterState, claim: Claim, candidates: Iterable[_Candidate]) -> Hold | None:
    places: dict[Hashable, list[_Candidate]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.used):
        places.setdefault(candidate.place, []).append(candidate)
    options = [chosen for hosts in places.values() if (chosen := _enough_of(cluster, claim, hosts))]
    if not options:
        return None
    best = min(options, key=lambda chosen: sum(candidate.used for candidate in chosen))
    ends = [_expected_end(booking) for candidate in best for booking in candidate.bookings]
    known = [end for end in ends if end is not None]
    until = max(known, default=None) if len(known) == len(ends) else None
    return Hold(claim, frozenset(candidate.host for candidate in best), until)


def _enough_of(cluster: ClusterState, claim: Claim, hosts: list[_Candidate]) -> list[_Candidate]:
    """The first hosts that would hold the gang if they were empty; none if all would not."""
    taken: dict[int, int] = {}  # position -> GPUs
    apart = [each for each in spacings(claim.spec) if each.cause.key != HOSTNAME]
    occupied: set[tuple[int, Hashable]] = set()  # the position of a spacing, and a domain
    for pods in claim.gpu_pods or claim.cpu_pods:
        left = pods.count
        keys = {at: each.cause.key for at, each in enumerate(apart) if pods.spec in each.pod_sets}
        for position, host in enumerate(hosts):
            domains = {(at, d) for at, key in keys.items() if (d := _domain(cluster, host, key))}
            if not occupied.isdisjoint(domains):
                continue
            if count := min(left, _capacity(claim, pods, host, taken.get(position, 0))):
                occupied |= domains
                taken[position] = taken.get(position, 0) + count * pods.gpus
                left -= count
            if not left:
                break
        else:
            return []
    return [hosts[position] for position in taken]


def _domain(cluster: ClusterState, candidate: _Candidate, key: str) -> Hashable:
    """Equal for hosts that are sure to share a value of a node label; None if it is not known."""
    host = candidate.host
    if not isinstance(host, VirtualNode) or host.virtual.view.pinned:
        node = candidate.pool.node if candidate.pool else candidate.node
        return node and domain_by(node.spec, key)
    chain, level = host.virtual.chain, level_name(key, cluster.config)
    if level == ZONE:
        return None if chain.pool.tree else chain.zone or None
    return _enclosing(host, level)


def _capacity(claim: Claim, pods: Pods, host: _Candidate, taken: int) -> int:
    count = (host.size - taken) // pods.gpus if pods.gpus else pods.count
    if pods.share:
        count *= 100 // pods.share.percent
    if claim.exclusive and any(pods.traits.clashes(pods.traits, {})):
        count = min(count, 1)
    if host.node is None or count <= 0:
        return max(count, 0)
    if not claim.allows(pods, host.node, host.pool):
        return 0
    if pods.spec.nodes:
        count = min(count, pods.spec.nodes.count(host.node.name))
    allocatable = host.node.spec.allocatable
    return min([count, *(allocatable.get(name, 0) // n for name, n in pods.requests[:-1])])


def _expected_end(booking: Booking) -> float | None:
    claim = booking.holder
    if not isinstance(claim, Claim):
        return None if booking.count else 0.0  # daemons stay, and are in nobody's way
    if claim.started_at is None or claim.spec.expected_duration is None:
        return None
    return claim.started_at + claim.spec.expected_duration
