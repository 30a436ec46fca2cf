"""Kubelet admission: whether a node rejects a pod that was bound to it."""

from collections import Counter
from collections.abc import Iterable

from controlplane.foundation.quantities import parse_resources
from controlplane.sandbox.kube import Object
from controlplane.sandbox.steps import Node


def requests_of(spec: Object) -> Counter[str]:
    """Sum the requests of a pod's containers and sidecars, and its overhead."""
    sidecars = (each for each in spec.get("initContainers", []) if each.get("restartPolicy"))
    total = Counter(parse_resources(spec.get("overhead", {})))
    for container in (*spec["containers"], *sidecars):
        total.update(parse_resources(container.get("resources", {}).get("requests", {})))
    return total


def rejection(spec: Object, node: Node, others: Iterable[Counter[str]]) -> tuple[str, str] | None:
    """The (reason, message) of a rejection, given the requests of the node's `others` pods."""
    used = sum(others, Counter[str]())
    for resource, wanted in requests_of(spec).items():
        capacity = node.allocatable.get(resource)
        if wanted and capacity is not None and used[resource] + wanted > capacity:
            return f"OutOf{resource}", (
                f"Node didn't have enough resource: {resource}, requested: {wanted}, "
                f"used: {used[resource]}, capacity: {capacity}"
            )
    if not spec.get("nodeSelector", {}).items() <= node.labels.items():
        cause = "node(s) didn't match Pod's node affinity/selector"
        return "NodeAffinity", f"Predicate NodeAffinity failed: {cause}"
    return None
