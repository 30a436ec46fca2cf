"""Finds the pods that keep a pod off a node, by anti-affinity, a host port or a volume."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduling.engine.hardware.exclusion import Cause, Constraints, Rule, domain_by
from scheduling.engine.hardware.matching import HOSTNAME
from scheduling.engine.hardware.nodes import Booking, Node, PodOwner
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.pod_sets import PodSetInfo

_ANY_NAMESPACE = None  # stands for a namespace selector, which may come to match any namespace


class Conflict(NamedTuple):
    booking: Booking
    cause: Cause


class ConflictIndex:
    """Indexes the owners whose pods can conflict with pods on other nodes than their own."""

    def __init__(self, *owners: Mapping[str, PodOwner]) -> None:
        self._owners = owners
        self.namespace_labels: dict[str, Mapping[str, str]] = {}
        self._by_key: dict[Hashable, dict[PodOwner, None]] = {}  # see `_index_keys`
        self._keys_of: dict[PodOwner, set[Hashable]] = {}

    def add(self, owner: PodOwner) -> None:
        for key in (key for pod in owner.bookings for key in _index_keys(pod.constraints)):
            self._by_key.setdefault(key, {})[owner] = None
            self._keys_of.setdefault(owner, set()).add(key)

    def discard(self, owner: PodOwner) -> None:
        for key in self._keys_of.pop(owner, ()):
            del self._by_key[key][owner]
            if not self._by_key[key]:
                del self._by_key[key]

    def may_affect(self, claim: Claim) -> bool:
        """False if its pods can conflict only on a node that has pods with anti-affinity."""
        keys = self._by_key
        return claim.has_constraints or claim.spec.namespace in keys or _ANY_NAMESPACE in keys

    def mounting(self, namespace: str, volume_claim: str) -> Iterable[PodOwner]:
        return self._by_key.get((namespace, volume_claim), ())

    def candidates(self, pods: PodSetInfo) -> Iterable[PodOwner]:
        """Every owner that could conflict with this pod from another node, and perhaps more."""
        own = pods.constraints
        if any(term.topology_key != HOSTNAME for term in own.anti_affinity):
            return (owner for some in self._owners for owner in some.values())
        keys = own.namespace, _ANY_NAMESPACE, *((own.namespace, name) for name in own.volumes)
        return dict.fromkeys(owner for key in keys for owner in self._by_key.get(key, ()))


def _index_keys(pod: Constraints) -> Iterator[Hashable]:
    """Each namespace that its anti-affinity affects beyond its node; each (namespace, volume)."""
    for term in pod.anti_affinity:
        if term.topology_key == HOSTNAME:
            continue
        if term.namespace_selector is None:
            yield from term.namespaces or (pod.namespace,)
        else:
            yield _ANY_NAMESPACE
    yield from ((pod.namespace, name) for name in pod.volumes)


class _RemoteConflicts:
    """One pod's conflicts that extend beyond a node, looked up by the node that it might take."""

    def __init__(self, claim: Claim, pods: PodSetInfo, index: ConflictIndex) -> None:
        self._claim, self._constraints, self._index = claim.spec, pods.constraints, index
        self._by_domain: dict[str, dict[str | None, list[Conflict]]] = {}  # by key, then value
        self._by_volume: list[Conflict] = []
        self.seen = 0  # bookings added so far

    def add(self, booking: Booking) -> None:
        self.seen += 1
        claim, theirs = self._claim, booking.constraints
        for cause in self._constraints.conflicts_with(theirs, self._index.namespace_labels):
            if cause.key != HOSTNAME and (value := domain_by(booking.node.spec, cause.key)):
                conflicts = self._by_domain.setdefault(cause.key, {}).setdefault(value, [])
                conflicts.append(Conflict(booking, cause))
        for name in self._constraints.volumes if theirs.namespace == claim.namespace else ():
            if name in theirs.volumes:
                one_pod = name in claim.read_write_once_pod
                rule = Rule.READ_WRITE_ONCE_POD if one_pod else Rule.READ_WRITE_ONCE
                self._by_volume.append(Conflict(booking, Cause(rule, name)))

    def on(self, node: Node) -> Iterator[Conflict]:
        for conflict in self._by_volume:
            if conflict.cause.rule is Rule.READ_WRITE_ONCE_POD or conflict.booking.node is not node:
                yield conflict
        for key, by_value in self._by_domain.items():
            yield from by_value.get(domain_by(node.spec, key), ())


class ConflictFinder:
    """Finds one claim's conflicts. It caches, so it is valid only while other pods stay put."""

    def __init__(self, index: ConflictIndex, claim: Claim) -> None:
        self._index, self._claim = index, claim
        self._others: dict[PodSetInfo, _RemoteConflicts] = {}
        self._own: dict[PodSetInfo, _RemoteConflicts] = {}
        self._gang: Sequence[Booking] = ()

    def of(self, pods: PodSetInfo, node: Node, gang: Sequence[Booking] = ()) -> list[Conflict]:
        """A pod's conflicts on a node, with pods at any stage.

        The claim's own pods count only if they are given as `gang`, a list that may only grow
        between calls.
        """
        found = list(self._of_others(pods).on(node))
        if gang:
            found += self._of_own_gang(pods, gang).on(node)
        constraints, namespaces = pods.constraints, self._index.namespace_labels
        if constraints.anti_affinity or constraints.ports or node.anti_affinity_pods:
            found += (
                Conflict(booking, cause)
                for booking in node.bookings
                if gang or booking.owner is not self._claim
                for cause in constraints.conflicts_with(booking.constraints, namespaces)
                if cause.key == HOSTNAME
            )
        return found

    def _of_others(self, pods: PodSetInfo) -> _RemoteConflicts:
        if pods not in self._others:
            remote = self._others[pods] = _RemoteConflicts(self._claim, pods, self._index)
            for owner in self._index.candidates(pods):
                for booking in owner.bookings if owner is not self._claim else ():
                    remote.add(booking)
        return self._others[pods]

    def _of_own_gang(self, pods: PodSetInfo, gang: Sequence[Booking]) -> _RemoteConflicts:
        if gang is not self._gang:
            self._gang, self._own = gang, {}
        if pods not in self._own:
            self._own[pods] = _RemoteConflicts(self._claim, pods, self._index)
        remote = self._own[pods]
        for booking in gang[remote.seen :]:
            remote.add(booking)
        return remote


def conflicts_in_place(index: ConflictIndex, claim: Claim) -> Iterator[Conflict]:
    """The conflicts of a claim's pods on the nodes where they are booked."""
    conflicts = ConflictFinder(index, claim)
    may_conflict = index.may_affect(claim)
    for booking in claim.bookings:
        exposed = may_conflict or booking.node.anti_affinity_pods
        if exposed and (pods := claim.pods_named(booking.pod_set)):
            yield from conflicts.of(pods, booking.node)
