"""From a Kubernetes pod template to the engine's terms. Pure."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from controlplane.cluster.columns import Footprint
from controlplane.cluster.pod_rules.pod_specs import REQUIRED, footprint, read_spec
from controlplane.foundation.schema import Json
from scheduling.engine import AntiAffinityTerm, HostPort, NodeTerm, Requirement, Toleration

TERM_KEYS = ("matchExpressions", "matchFields")


class PodFields(TypedDict):
    """Keyword arguments for a PodSet."""

    labels: Mapping[str, str]
    anti_affinity: tuple[AntiAffinityTerm, ...]
    host_ports: tuple[HostPort, ...]
    limits: Mapping[str, int]
    quota_scopes: Mapping[str, str]


def template_fields(template: Json) -> PodFields:
    """Use as `PodSet(name, ..., **template_fields(template))`.

    The template is `{metadata, spec}`, with its spec as `AdmissionRules.complete` leaves it, and
    with each label of its pods that an anti-affinity term might select.
    """
    labels = (template.get("metadata") or {}).get("labels") or {}
    return footprint_fields(footprint(read_spec(template["spec"]), labels), labels)


def footprint_fields(parts: Footprint, labels: Mapping[str, str]) -> PodFields:
    """The same for a pod that exists, from its row's `footprint` and `labels`."""
    return {
        "labels": dict(labels),
        "anti_affinity": tuple(map(_term, parts.get("antiAffinity", ()))),
        "host_ports": tuple(HostPort(**port) for port in parts.get("hostPorts", ())),
        "limits": parts.get("limits", {}),
        "quota_scopes": parts.get("scopes", {}),
    }


def required_terms(pod: Json) -> list[Json]:
    """The pod's required node affinity terms. A node must match any one of them."""
    selector = ((pod.get("affinity") or {}).get("nodeAffinity") or {}).get(REQUIRED) or {}
    terms: list[Json] = selector.get("nodeSelectorTerms") or []
    return terms


def engine_terms(pod: Json) -> tuple[NodeTerm, ...]:
    return node_terms(required_terms(pod))


def node_terms(terms: Iterable[Json]) -> tuple[NodeTerm, ...]:
    return tuple(
        NodeTerm(*(requirements(term.get(key) or ()) for key in TERM_KEYS)) for term in terms
    )


def engine_tolerations(tolerations: Iterable[Json]) -> tuple[Toleration, ...]:
    keys = ("key", "operator", "value", "effect")
    return tuple(Toleration(**{k: each[k] for k in keys if each.get(k)}) for each in tolerations)


def requirements(expressions: Iterable[Json]) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(each["key"], each["operator"], tuple(each.get("values") or ()))
        for each in expressions
    )


def _term(term: Json) -> AntiAffinityTerm:
    by_label = term["namespaceSelector"]
    return AntiAffinityTerm(
        term["topologyKey"],
        requirements(term["selector"]),
        tuple(term["namespaces"]),
        None if by_label is None else requirements(by_label),
    )
