"""The Kubernetes rules that keep two pods apart: anti-affinity, host ports and volume access."""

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
    READ_WRITE_ONCE = "ReadWriteOnce"
    READ_WRITE_ONCE_POD = "ReadWriteOncePod"


class Cause(NamedTuple):
    """Why two pods conflict."""

    rule: Rule
    subject: str  # a topology key, a port or a volume claim

    @property
    def key(self) -> str:
        """For anti-affinity and host ports: the node label whose value the pods cannot share."""
        return self.subject if self.rule is Rule.ANTI_AFFINITY else HOSTNAME

    def __str__(self) -> str:
        if self.rule is Rule.ANTI_AFFINITY:
            return f"required anti-affinity by {self.subject}"
        if self.rule is Rule.HOST_PORT:
            return f"host port {self.subject}"
        return f"the {self.rule.value} volume claim {self.subject}"


class Constraints(NamedTuple):
    """The parts of a pod that can conflict with another pod."""

    namespace: str = ""
    labels: Mapping[str, str] = {}
    anti_affinity: tuple[AntiAffinityTerm, ...] = ()
    ports: tuple[HostPort, ...] = ()
    volumes: tuple[str, ...] = ()  # the PersistentVolumeClaims that it mounts

    @classmethod
    def of(cls, claim: ClaimSpec, pods: PodSet) -> Constraints:
        volumes = claim.read_write_once + claim.read_write_once_pod
        if pods.volume_claims is not None:
            volumes = tuple(name for name in volumes if name in pods.volume_claims)
        return cls(claim.namespace, pods.labels, pods.anti_affinity, pods.host_ports, volumes)

    @classmethod
    def of_foreign(cls, pod: ForeignPod) -> Constraints:
        return cls(pod.namespace, pod.labels, pod.anti_affinity, pod.host_ports, pod.volume_claims)

    def conflicts_with(self, other: Constraints, namespaces: NamespaceLabels) -> Iterator[Cause]:
        """Each host port or anti-affinity term, of either pod, that keeps the two apart."""
        for port in self.ports:
            if any(_same_socket(port, theirs) for theirs in other.ports):
                protocol = "" if port.protocol == "TCP" else f"/{port.protocol}"
                yield Cause(Rule.HOST_PORT, f"{port.port}{protocol}")
        for pod, target in ((self, other), (other, self)):
            for term in pod.anti_affinity:
                if _selects(term, pod.namespace, target, namespaces):
                    yield Cause(Rule.ANTI_AFFINITY, term.topology_key)


NO_CONSTRAINTS = Constraints()


def domain_by(node: NodeSpec, key: str) -> str | None:
    """The node's value of a topology key. Anti-affinity does not apply where it is None."""
    return node.name if key == HOSTNAME else node.labels.get(key)


def _same_socket(one: HostPort, other: HostPort) -> bool:
    on_one_address = one.address == other.address or not (one.address and other.address)
    return (one.port, one.protocol) == (other.port, other.protocol) and on_one_address


def _selects(term: AntiAffinityTerm, own: str, pod: Constraints, labels: NamespaceLabels) -> bool:
    """Whether a term of a pod in the namespace `own` selects this pod."""
    by_label = term.namespace_selector
    if by_label is None:
        in_scope = pod.namespace in (term.namespaces or (own,))
    elif not by_label or pod.namespace in term.namespaces:
        in_scope = True
    else:
        in_scope = pod.namespace in labels and labels_match(by_label, labels[pod.namespace])
    return in_scope and labels_match(term.selector, pod.labels)
