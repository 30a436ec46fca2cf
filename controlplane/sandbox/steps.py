"""The steps of a simulated container's script, and the context that a script can read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from controlplane.foundation.quantities import parse_resources
from controlplane.sandbox import hardware
from controlplane.sandbox.faults import ANY_RACK, SLOW, NodeFaults
from controlplane.sandbox.kube import Object


@dataclass(frozen=True, slots=True)
class Print:
    text: str  # one line or several


@dataclass(frozen=True, slots=True)
class Sleep:
    seconds: float  # math.inf: until the pod is stopped


@dataclass(frozen=True, slots=True)
class Exit:
    code: int


Step = Print | Sleep | Exit
Script = Iterable[Step]  # reaching its end is Exit(0)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    faults: NodeFaults
    model: str | None  # a key of hardware.MODELS
    gpus: int
    allocatable: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, node: Object) -> Self:
        labels = node["metadata"].get("labels", {})
        model = hardware.model_of(labels)
        capacity = node.get("status", {}).get("capacity", {})
        gpus = int(capacity.get(hardware.MODELS[model].resource, 0)) if model else 0
        faults = NodeFaults.read(node["metadata"].get("annotations", {}))
        allocatable = parse_resources(node.get("status", {}).get("allocatable", {}))
        return cls(node["metadata"]["name"], labels, faults, model, gpus, allocatable)

    @property
    def rack(self) -> str | None:
        return self.labels.get(hardware.RACK_LABEL)


@dataclass(frozen=True, slots=True)
class Run:
    """One run of one container. `nodes` and `peers` return the current state at each call."""

    pod: Object
    argv: Sequence[str]  # command and args
    env: Mapping[str, str]  # with fields, Secrets and ConfigMaps resolved
    gpus: Sequence[int]  # the indices that this container holds on its node
    nodes: Callable[[], Mapping[str, Node]]  # every simulated node, by name
    peers: Callable[[], Sequence[Object]]  # the gang's bound pods, including this one, by name

    @property
    def node(self) -> Node:
        return self.nodes()[self.pod["spec"]["nodeName"]]

    def link_speed(self, node_names: Iterable[str]) -> float:
        """The share of normal bandwidth that a collective over these nodes reaches."""
        nodes = self.nodes()
        members = [nodes[name] for name in set(node_names) if name in nodes]
        if len(members) < 2:
            return 1
        speed = min(node.faults.link_speed for node in members)
        racks = {node.rack for node in members}
        # A link belongs to the rack, so it counts whichever of the rack's nodes is annotated.
        for node in nodes.values():
            if node.faults.slow_racks and node.rack in racks and (others := racks - {node.rack}):
                slow = ANY_RACK in node.faults.slow_racks or others & node.faults.slow_racks
                speed = min(speed, SLOW) if slow else speed
        return speed
