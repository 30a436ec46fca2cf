"""What a pod that Cellwright did not make asks for, as the engine wants it."""

from dataclasses import replace

from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.cluster.models import Pod
from scheduling.engine import ForeignPod, PodSet
from scheduling.pod_templates import (
    engine_terms,
    engine_tolerations,
    footprint_fields,
)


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
        affinity=engine_terms(pod.constraints),
        tolerations=engine_tolerations(pod.constraints.get("tolerations") or []),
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
