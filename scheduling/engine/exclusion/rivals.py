"""The pods that keep a pod off a node, by anti-affinity, a host port or a volume claim."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from scheduling.engine.exclusion.traits import Cause, Rule, Traits, domain_by
from scheduling.engine.hardware.matching import HOSTNAME
from scheduling.engine.hardware.nodes import Booking, Node
from scheduling.engine.state.claims import Claim, Holder, Pods

_BY_LABEL = None  # in place of a namespace: a selector may come to match any


class Rival(NamedTuple):
    booking: Booking
    cause: Cause


class RivalIndex:
    """Finds the pods whose effect reaches beyond their own node."""

    def __init__(self, *holders: Mapping[str, Holder]) -> None:
        self._holders = holders
        self.namespace_labels: dict[str, Mapping[str, str]] = {}
        # Those with anti-affinity by a rack, a zone, ..., by each namespace that it reaches.
        self._reaching: dict[str | None, dict[Holder, None]] = {}
        self._reach_of: dict[Holder, set[str | None]] = {}
        self._mounting: dict[tuple[str, str], dict[Holder, None]] = {}  # by namespace and claim

    def add(self, holder: Holder) -> None:
        for booking in holder.bookings:
            traits = booking.traits
            for namespace in _reach(traits):
                self._reaching.setdefault(namespace, {})[holder] = None
                self._reach_of.setdefault(holder, set()).add(namespace)
            for name in traits.volumes:
                self._mounting.setdefault((traits.namespace, name), {})[holder] = None

    def discard(self, holder: Holder) -> None:
        for namespace in self._reach_of.pop(holder, ()):
            del self._reaching[namespace][holder]
            if not self._reaching[namespace]:
                del self._reaching[namespace]
        for booking in holder.bookings if self._mounting else ():
            for key in ((booking.traits.namespace, name) for name in booking.traits.volumes):
                self._mounting.get(key, {}).pop(holder, None)
                if not self._mounting.get(key):
                    self._mounting.pop(key, None)

    def reaches(self, namespace: str) -> bool:
        """Whether any pod's anti-affinity could keep this namespace's pods off other nodes."""
        return namespace in self._reaching or _BY_LABEL in self._reaching

    def mounting(self, namespace: str, volume_claim: str) -> Iterable[Holder]:
        return self._mounting.get((namespace, volume_claim), ())

    def candidates(self, pods: Pods) -> Iterable[Holder]:
        """A superset of those that could be this pod's rivals from another node."""
        if _reaches_far(pods):
            return (holder for some in self._holders for holder in some.values())
        traits = pods.traits
        reaching = (self._reaching.get(key, ()) for key in (traits.namespace, _BY_LABEL))
        mounting = (self.mounting(traits.namespace, name) for name in traits.volumes)
        return dict.fromkeys(chain(*reaching, *mounting))


def _reach(traits: Traits) -> Iterator[str | None]:
    """The namespaces whose pods it may keep off other nodes than its own."""
    for term in traits.terms:
        if term.topology_key == HOSTNAME:
            continue
        if term.namespace_selector is None:
            yield from term.namespaces or (traits.namespace,)
        else:
            yield _BY_LABEL


def _reaches_far(pod: Pods) -> bool:
    return any(term.topology_key != HOSTNAME for term in pod.traits.terms)


class _FarRivals:
    """One pod's rivals on any node, looked up by the node that it might take."""

    def __init__(self, claim: Claim, pods: Pods, index: RivalIndex) -> None:
        self._claim, self._traits, self._index = claim.spec, pods.traits, index
        self._by_domain: dict[str, dict[str | None, list[Rival]]] = {}  # by key, then value
        self._by_volume: list[Rival] = []
        self.read = 0

    def add(self, booking: Booking) -> None:
        self.read += 1
        claim, theirs = self._claim, booking.traits
        for cause in self._traits.clashes(theirs, self._index.namespace_labels):
            if cause.key != HOSTNAME and (value := domain_by(booking.node.spec, cause.key)):
                rivals = self._by_domain.setdefault(cause.key, {}).setdefault(value, [])
                rivals.append(Rival(booking, cause))
        for name in self._traits.volumes if theirs.namespace == claim.namespace else ():
            if name in theirs.volumes:
                rule = Rule.ONE_POD if name in claim.read_write_once_pod else Rule.ONE_NODE
                self._by_volume.append(Rival(booking, Cause(rule, name)))

    def on(self, node: Node) -> Iterator[Rival]:
        for rival in self._by_volume:
            if rival.cause.rule is Rule.ONE_POD or rival.booking.node is not node:
                yield rival
        for key, by_value in self._by_domain.items():
            yield from by_value.get(domain_by(node.spec, key), ())


class Rivals:
    """Of one claim, for as long as no other claim's pods come or go."""

    def __init__(self, index: RivalIndex, claim: Claim) -> None:
        self._index, self._claim = index, claim
        self._others: dict[Pods, _FarRivals] = {}
        self._own: dict[Pods, _FarRivals] = {}
        self._gang: Sequence[Booking] = ()

    def of(self, pods: Pods, node: Node, gang: Sequence[Booking] = ()) -> list[Rival]:
        """At any stage. The claim's own pods count only if given, in a list that only grows."""
        found = list(self._far_others(pods).on(node))
        if gang:
            found += self._far_own(pods, gang).on(node)
        traits = pods.traits
        if traits.terms or traits.ports or node.repelling:
            found += (
                Rival(booking, cause)
                for booking in node.bookings
                if gang or booking.holder is not self._claim
                for cause in traits.clashes(booking.traits, self._index.namespace_labels)
                if cause.key == HOSTNAME
            )
        return found

    def _far_others(self, pods: Pods) -> _FarRivals:
        if pods not in self._others:
            far = self._others[pods] = _FarRivals(self._claim, pods, self._index)
            for holder in self._index.candidates(pods):
                for booking in holder.bookings if holder is not self._claim else ():
                    far.add(booking)
        return self._others[pods]

    def _far_own(self, pods: Pods, gang: Sequence[Booking]) -> _FarRivals:
        if gang is not self._gang:
            self._gang, self._own = gang, {}
        if pods not in self._own:
            self._own[pods] = _FarRivals(self._claim, pods, self._index)
        far = self._own[pods]
        for booking in gang[far.read :]:
            far.add(booking)
        return far


def rivals_in_place(index: RivalIndex, claim: Claim) -> Iterator[Rival]:
    """Those of a claim's pods on the nodes that it holds."""
    rivals = Rivals(index, claim)
    wary = claim.exclusive or index.reaches(claim.spec.namespace)
    for booking in claim.bookings:
        exposed = wary or booking.node.repelling
        if exposed and (pods := claim.pods_named(booking.pod_set)):
            yield from rivals.of(pods, booking.node)
