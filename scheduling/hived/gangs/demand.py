"""Builds a gang's demand from a pod and its annotation, and checks that it is allowed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from cellwright.common.text import did_you_mean
from controlplane.cluster.labels import HIVED_ENABLE
from controlplane.cluster.models import Pod
from controlplane.foundation.errors import Forbidden, Invalid
from controlplane.foundation.quantities import parse_amount
from scheduling.engine import ClaimSpec, NodeTerm, PodSet, Requirement
from scheduling.hived.configuration.config import Configuration, queue_name
from scheduling.hived.gangs.annotations import SchedulingSpec
from scheduling.models import Queue
from scheduling.pod_sets import pod_set_of


def pod_set_name(gpus: int) -> str:
    return f"{gpus}-gpu"


def gang_demand(spec: SchedulingSpec, pods: Mapping[int, Pod], config: Configuration) -> ClaimSpec:
    """`pods` has an example of each size that has been seen, and of the annotation's own."""
    pod_sets = []
    for gpus in spec.sizes:
        pod_set = pods_like(pods.get(gpus) or pods[spec.leaf_cell_number], spec, gpus)
        if gpus not in pods:
            pod_set = replace(pod_set, requests=_sku_requests(spec, gpus, config))
        pod_sets.append(pod_set)
    return ClaimSpec(
        id="",
        pod_sets=tuple(pod_sets),
        priority=spec.priority,
        borrow=spec.priority < 0,
        lazy_preemption=spec.lazy_preemption_enable,
        pinned=spec.pinned_cell_id,
    )


def pods_like(pod: Pod, spec: SchedulingSpec, gpus: int) -> PodSet:
    """The gang's pods of one size, with the requests and constraints of this one."""
    example = pod_set_of(pod)
    return replace(
        example,
        name=pod_set_name(gpus),
        count=spec.sizes[gpus],
        gpus=gpus,
        requests={name: size for name, size in example.requests.items() if name != HIVED_ENABLE},
        models=(spec.leaf_cell_type,) if spec.leaf_cell_type and not spec.pinned_cell_id else (),
        gpu_resource="",
        by_index=True,
    )


def restricted_to(pods: PodSet, nodes: Collection[str]) -> PodSet:
    """Restrict the pods to these nodes, replacing any earlier restriction."""
    # A pod's own terms name one node each, so the empty name marks ours.
    named = Requirement("metadata.name", "In", ("", *sorted(nodes)))
    terms = [
        replace(term, match_fields=(*(r for r in term.match_fields if "" not in r.values), named))
        for term in pods.affinity or (NodeTerm(),)
    ]
    return replace(pods, affinity=tuple(terms))


def _sku_requests(spec: SchedulingSpec, gpus: int, config: Configuration) -> dict[str, int]:
    sku = config.spec.physical_cluster.sku_types.get(spec.leaf_cell_type)
    amounts = {"cpu": sku.cpu, "memory": sku.memory} if sku else {}
    return {name: parse_amount(name, amount) * gpus for name, amount in amounts.items()}


def admitting_queue(spec: SchedulingSpec, namespace: str, config: Configuration) -> Queue:
    """The queue of its virtual cluster. Raises if it could never run there as it is written."""
    queue = Queue.objects.filter(name=queue_name(spec.virtual_cluster)).first()
    if queue is None or not (queue.name in config.quotas or queue.spec.get("quota")):
        hint = did_you_mean(spec.virtual_cluster, config.virtual_clusters.values())
        raise Invalid.at("", f"There is no virtual cluster {spec.virtual_cluster}.{hint}")
    check_access(spec, namespace, queue)
    if problem := _why_not_its_cells(spec, queue, config) or _why_too_large(spec, config):
        raise Invalid.at("", problem)
    return queue


def check_access(spec: SchedulingSpec, namespace: str, queue: Queue) -> None:
    """A queue with neither teams nor namespaces is open to every namespace, as in HiveD."""
    settings, name = queue.settings, spec.virtual_cluster
    if (settings.teams or settings.namespaces) and namespace not in queue.namespaces:
        raise Forbidden(f"The virtual cluster {name} is not open to the namespace {namespace}.")
    if spec.priority > settings.max_priority:
        raise Forbidden(f"The highest priority in {name} is {settings.max_priority}.")


def _why_not_its_cells(spec: SchedulingSpec, queue: Queue, config: Configuration) -> str | None:
    lines, name = queue.settings.quota or [], spec.virtual_cluster
    if pin := spec.pinned_cell_id:
        if all(line.pinned is None or line.pinned.name != pin for line in lines):
            return f"The virtual cluster {name} has no pinned cell {pin}."
        return "An opportunistic pod cannot name a pinned cell." if spec.priority < 0 else None
    if not (wanted := spec.leaf_cell_type):
        return None
    known = sorted({chain.leaf_type for chain in config.physical.chains.values()})
    if wanted not in known:
        return f"The cluster has no leaf cell type {wanted}; it has {', '.join(known) or 'none'}."
    # Only the lines that the configuration wrote are sure to be spelt as its types are.
    others = set(known) - {wanted}
    if spec.priority >= 0 and all(line.pinned or line.gpu_model in others for line in lines):
        return f"The virtual cluster {name} has no cells of the leaf cell type {wanted}."
    return None


def _why_too_large(spec: SchedulingSpec, config: Configuration) -> str | None:
    """Refuse a gang that the hardware could never hold. One beyond its quota just waits."""
    physical = config.physical
    if pinned := physical.pins.get(spec.pinned_cell_id):
        chain, what = pinned.chain, f"the pinned cell {pinned.pin}"
        places = [(chain.sizes[min(pinned.level, chain.node_level)], chain.sizes[pinned.level])]
    else:
        what = "any one chain"
        places = [
            (chain.sizes[chain.node_level], gpus)
            for chain, gpus in physical.gpus.items()
            if spec.leaf_cell_type in ("", chain.leaf_type) or spec.pinned_cell_id
        ]
    total = sum(gpus * count for gpus, count in spec.sizes.items())
    for node, gpus in places:
        if total <= gpus and all(node // k * (gpus // node) >= n for k, n in spec.sizes.items()):
            return None
    shape = " + ".join(f"{count} × {size}" for size, count in spec.sizes.items())
    return f"Needs {shape} GPUs, each pod's on one node, which is more than {what} can hold."
