"""Computes from a pod spec what kube-scheduler and ResourceQuotas count. Pure."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import cast

import msgspec

from controlplane.cluster.columns import Footprint
from controlplane.cluster.watcher import wire
from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema import Json

_MAX_AMOUNT = 2**63 - 1
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_MERGED_KEYS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


def read_spec(spec: Json) -> wire.PodSpec:
    """Decode a template's pod spec, defaulting missing requests to limits as Kubernetes does."""
    pod = msgspec.json.decode(msgspec.json.encode(spec), type=wire.PodSpec)
    for resources in (pod.resources, *(each.resources for each in containers_of(pod))):
        if resources:
            resources.requests = resources.limits | resources.requests
    return pod


def containers_of(spec: wire.PodSpec) -> list[wire.Container]:
    return [*spec.init_containers, *spec.containers]


def amounts(quantities: Mapping[str, wire.Quantity]) -> dict[str, int]:
    return {name: _amount(name, quantity) for name, quantity in quantities.items()}


def _amount(resource: str, quantity: wire.Quantity) -> int:
    try:
        return min(parse_amount(resource, quantity), _MAX_AMOUNT)
    except ValueError:  # the API server has checked its form, so it is only too large for us
        return _MAX_AMOUNT


def pod_requests(spec: wire.PodSpec, *, overhead: bool = True) -> dict[str, int]:
    """The pod's effective requests: the most that it needs at any one time."""
    extra = Counter(amounts(spec.overhead) if overhead else {})
    return dict(_peak(spec, lambda resources: resources.requests) + extra)


def pod_limits(spec: wire.PodSpec, *, overhead: bool = True) -> dict[str, int]:
    """The pod's effective limits. Overhead is added only to limits that are set."""
    extra = amounts(spec.overhead) if overhead else {}
    peak = +_peak(spec, lambda resources: resources.limits)
    return {name: amount + extra.get(name, 0) for name, amount in peak.items()}


def _peak(
    spec: wire.PodSpec, side: Callable[[wire.Resources], Mapping[str, wire.Quantity]]
) -> Counter[str]:
    def of(resources: wire.Resources | None) -> Counter[str]:
        return Counter(amounts(side(resources)) if resources else {})

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.init_containers:
        peak |= sidecars + of(container.resources)
        if container.restart_policy == "Always":
            sidecars += of(container.resources)
    peak |= sum((of(container.resources) for container in spec.containers), sidecars)
    return Counter({**peak, **of(spec.resources)})


def footprint(spec: wire.PodSpec, labels: Mapping[str, str]) -> Footprint:
    """What a pod occupies apart from its requests. Empty parts are left out.

    `limits` and `scopes` are for ResourceQuotas. `hostPorts`, `antiAffinity` and `volumeClaims`
    can keep other pods off a node.
    """
    affinity = _affinity(spec)
    terms = (affinity.get("podAntiAffinity") or {}).get(REQUIRED) or []
    parts: Footprint = {
        "limits": pod_limits(spec),
        "scopes": quota_scopes(spec),
        "hostPorts": list(_host_ports(spec)),
        "antiAffinity": [_plain_term(term, labels) for term in terms if _selects(term)],
        "volumeClaims": volume_claims(spec),
    }
    return cast(Footprint, {name: part for name, part in parts.items() if part})


def volume_claims(spec: wire.PodSpec) -> list[str]:
    if b"persistentVolumeClaim" not in bytes(spec.volumes):
        return []
    claims = (each.get("persistentVolumeClaim") for each in msgspec.json.decode(spec.volumes))
    return [claim["claimName"] for claim in claims if claim]


def quota_scopes(spec: wire.PodSpec) -> dict[str, str]:
    """The ResourceQuota scopes that the pod is in, as labels. Their opposites are left out."""
    holds = {
        "Terminating": spec.active_deadline_seconds is not None,
        "BestEffort": _is_best_effort(spec),
        "CrossNamespacePodAffinity": any(map(_crosses_namespaces, _pod_affinity_terms(spec))),
    }
    scopes = {scope: "" for scope in holds if holds[scope]}
    return scopes | (
        {"PriorityClass": spec.priority_class_name} if spec.priority_class_name else {}
    )


def _is_best_effort(spec: wire.PodSpec) -> bool:
    return not any(
        _amount(name, side[name])
        for resources in (spec.resources, *(each.resources for each in containers_of(spec)))
        if resources
        for side in (resources.requests, resources.limits)
        for name in ("cpu", "memory")
        if name in side
    )


def _affinity(spec: wire.PodSpec) -> Json:
    """Decode the affinity only if it has pod (anti-)affinity, which is rare."""
    return msgspec.json.decode(spec.affinity) if b'"podA' in bytes(spec.affinity) else {}


def _pod_affinity_terms(spec: wire.PodSpec) -> Iterator[Json]:
    affinity = _affinity(spec)
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(kind) or {}
        yield from rules.get(REQUIRED) or []
        yield from (each["podAffinityTerm"] for each in rules.get(PREFERRED) or [])


def _crosses_namespaces(term: Json) -> bool:
    return bool(term.get("namespaces")) or term.get("namespaceSelector") is not None


def _selects(term: Json) -> bool:
    """An empty selector matches every pod, and a missing one matches none."""
    return term.get("labelSelector") is not None


def _plain_term(term: Json, labels: Mapping[str, str]) -> Json:
    """Normalize an anti-affinity term, so that each selector is one list of requirements."""
    selector = _requirements(term["labelSelector"])
    # The API server adds these when it makes the pod, so only a template lacks them.
    for field, operator in _MERGED_KEYS.items():
        for key in (key for key in term.get(field) or [] if key in labels):
            merged = {"key": key, "operator": operator, "values": [labels[key]]}
            selector += [] if merged in selector else [merged]
    by_label = term.get("namespaceSelector")
    return {
        "topologyKey": term["topologyKey"],
        "selector": selector,
        "namespaces": term.get("namespaces") or [],
        "namespaceSelector": None if by_label is None else _requirements(by_label),
    }


def _requirements(selector: Json) -> list[Json]:
    equal = sorted((selector.get("matchLabels") or {}).items())
    return [
        *({"key": key, "operator": "In", "values": [value]} for key, value in equal),
        *(selector.get("matchExpressions") or []),
    ]


def _host_ports(spec: wire.PodSpec) -> Iterator[Json]:
    """The host ports of the containers and sidecars."""
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    for container in (*sidecars, *spec.containers):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                address = "" if port.host_ip == "0.0.0.0" else port.host_ip
                yield {"port": number, "protocol": port.protocol or "TCP", "address": address}
