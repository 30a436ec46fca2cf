"""What keeps two pods apart: anti-affinity, host ports and volume claims, as Kubernetes has it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from scheduling.engine.hardware.matching import HOSTNAME, labels_match
from scheduling.engine.specs import (
    AntiAffinityTerm,
    ClaimSpec,
    ForeignPod,
    HostPort,
    NodeSpec,
    PodSet,
)

NamespaceLabels = Mapping[str, Mapping[str, str]]  # by namespace


class Rule(Enum):
    ANTI_AFFINITY = "required anti-affinity"
    HOST_PORT = "host port"
    ONE_NODE = "ReadWriteOnce"
    ONE_POD = "ReadWriteOncePod"


class Cause(NamedTuple):
    rule: Rule
    subject: str  # a topology key, a port or a volume claim

    @property
    def key(self) -> str:
        """For anti-affinity and ports: two pods cannot share a value of this node label."""
        return self.subject if self.rule is Rule.ANTI_AFFINITY else HOSTNAME

    def __str__(self) -> str:
        if self.rule is Rule.ANTI_AFFINITY:
            return f"required anti-affinity by {self.subject}"
        if self.rule is Rule.HOST_PORT:
            return f"host port {self.subject}"
        return f"the {self.rule.value} volume claim {self.subject}"


class Traits(NamedTuple):
    """Of one pod."""

    namespace: str = ""
    labels: Mapping[str, str] = {}
    terms: tuple[AntiAffinityTerm, ...] = ()
    ports: tuple[HostPort, ...] = ()
    volumes: tuple[str, ...] = ()  # the claims that it mounts

    @classmethod
    def of(cls, claim: ClaimSpec, pods: PodSet) -> Traits:
        volumes = claim.read_write_once + claim.read_write_once_pod
        if pods.volume_claims is not None:
            volumes = tuple(name for name in volumes if name in pods.volume_claims)
        return cls(claim.namespace, pods.labels, pods.anti_affinity, pods.host_ports, volumes)

    @classmethod
    def of_foreign(cls, pod: ForeignPod) -> Traits:
        return cls(pod.namespace, pod.labels, pod.anti_affinity, pod.host_ports, pod.volume_claims)

    def clashes(self, other: Traits, namespaces: NamespaceLabels) -> Iterator[Cause]:
        """Why the two pods cannot share a node or a wider domain, whichever of them says so."""
        for port in self.ports:
            if any(_same_socket(port, theirs) for theirs in other.ports):
                protocol = "" if port.protocol == "TCP" else f"/{port.protocol}"
                yield Cause(Rule.HOST_PORT, f"{port.port}{protocol}")
        for pod, target in ((self, other), (other, self)):
            for term in pod.terms:
                if _selects(term, pod.namespace, target, namespaces):
                    yield Cause(Rule.ANTI_AFFINITY, term.topology_key)


NO_TRAITS = Traits()


def domain_by(node: NodeSpec, key: str) -> str | None:
    """None for a node without the label, where anti-affinity by it keeps nothing apart."""
    return node.name if key == HOSTNAME else node.labels.get(key)


def _same_socket(one: HostPort, other: HostPort) -> bool:
    on_one_address = one.address == other.address or not (one.address and other.address)
    return (one.port, one.protocol) == (other.port, other.protocol) and on_one_address


def _selects(term: AntiAffinityTerm, home: str, pod: Traits, namespaces: NamespaceLabels) -> bool:
    by_label = term.namespace_selector
    if by_label is None:
        reaches = pod.namespace in (term.namespaces or (home,))
    elif not by_label or pod.namespace in term.namespaces:
        reaches = True
    else:
        reaches = pod.namespace in namespaces and labels_match(by_label, namespaces[pod.namespace])
    return reaches and labels_match(term.selector, pod.labels)
