"""What a pod that Cellwright did not make asks for, as the engine wants it."""

from dataclasses import replace

from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.cluster.models import Pod
from controlplane.foundation.schema import Json
from scheduling.engine import ForeignPod, NodeTerm, PodSet, Requirement, Toleration
from scheduling.pod_templates import footprint_fields, requirements


def split_requests(pod: Pod) -> tuple[dict[str, int], dict[str, int]]:
    """Its GPUs by resource name, and everything else."""
    gpus = gpu_requests(pod.requests)
    others = {name: size for name, size in pod.requests.items() if size and name not in gpus}
    return gpus, others


def pod_set_of(pod: Pod) -> PodSet:
    gpus, others = split_requests(pod)
    resource = max(gpus, key=lambda name: gpus[name], default="")
    return PodSet(
        name="pod",
        gpus=gpus.get(resource, 0),
        gpu_resource=resource,
        requests=others,
        node_selector=pod.constraints.get("nodeSelector") or {},
        affinity=_required_terms(pod.constraints.get("affinity") or {}),
        tolerations=tuple(map(_toleration, pod.constraints.get("tolerations") or [])),
        **footprint_fields(pod.footprint, pod.labels),
    )


def with_traits(usage: ForeignPod, pod: Pod) -> ForeignPod:
    """Add the pod's labels, host ports and anti-affinity, which can keep others off its node."""
    fields = footprint_fields(pod.footprint, pod.labels)
    return replace(
        usage,
        namespace=pod.namespace,
        labels=pod.labels,
        anti_affinity=fields["anti_affinity"],
        host_ports=fields["host_ports"],
        volume_claims=tuple(pod.footprint.get("volumeClaims", ())),
    )


def _required_terms(affinity: Json) -> tuple[NodeTerm, ...]:
    required = affinity.get("nodeAffinity", {}).get(
        "requiredDuringSchedulingIgnoredDuringExecution"
    )
    return tuple(
        NodeTerm(_requirements(term, "matchExpressions"), _requirements(term, "matchFields"))
        for term in (required or {}).get("nodeSelectorTerms", [])
    )


def _requirements(term: Json, key: str) -> tuple[Requirement, ...]:
    return requirements(term.get(key) or [])


def _toleration(toleration: Json) -> Toleration:
    return Toleration(
        key=toleration.get("key", ""),
        operator=toleration.get("operator") or "Equal",
        value=toleration.get("value", ""),
        effect=toleration.get("effect", ""),
    )
