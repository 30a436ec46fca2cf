"""An attempt as Kueue takes it: suspended, marked with its queue, and held to suitable nodes."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

from controlplane.cluster import labels
from controlplane.cluster.inventory.gpu_models import gpu_vendor
from controlplane.cluster.inventory.hardware import MODEL_LABELS
from controlplane.cluster.inventory.topology import CONTROL_PLANE_ROLES
from controlplane.cluster.kueue import names
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.schema import Json
from scheduling.engine import NodeSpec, PodSet
from scheduling.engine.hardware.matching import pool_matches
from workloads.columns import AttemptSlot
from workloads.render import placement
from workloads.render.context import Context
from workloads.render.objects import render_attempt
from workloads.render.plan import Identity, Plan
from workloads.spec.convert import KUEUE_TOPOLOGY

_LEVEL_LABELS = {"node": names.HOSTNAME, "zone": "topology.kubernetes.io/zone"}
_PREFERRED = KUEUE_TOPOLOGY["preferredTopologyLabel"]
_NOWHERE = AttemptSlot(podSet="", index=0, node="", gpus=0)  # says that this is no dry run


@dataclass(frozen=True, slots=True)
class Handover:
    """What rendering for Kueue needs beside the plan."""

    queue: str
    priority_class: str  # empty for priority 0
    settings: SettingsSpec = field(default_factory=SettingsSpec)
    nodes: Collection[NodeSpec] = ()
    level_labels: Mapping[str, str] = field(default_factory=dict)  # label key -> level name


def check_for_kueue(context: Context) -> None:
    """Name what only the engine can honour."""
    spec = context.spec
    if not context.facts.settings.delegates or context.facts.queue is None:
        return
    if spec.pinned_cell:
        context.refuse("spec.pinnedCell", "Kueue knows no cells. Use a nodeSelector.")
    if spec.borrow is not None and spec.borrow != context.queue.borrow:
        context.warn("spec.borrow", "has no effect: under Kueue a whole queue borrows, or not.")
    if spec.priority is not None and spec.priority < 0:
        context.warn("spec.priority", "is only the lowest: under Kueue it uses quota like any.")


def render_for_kueue(
    plan: Plan,
    identity: Identity,
    attempt: int,
    handover: Handover,
    volume_terms: Sequence[Sequence[Json]] = (),
    *,
    dry: bool = False,
    has_shell: bool = True,
) -> list[Json]:
    """Its pods keep our gate, which is lifted once Kueue has admitted them."""
    objects = render_attempt(
        plan, identity, attempt, [] if dry else [_NOWHERE], has_shell=has_shell
    )
    controller, marks = objects[-1], {names.QUEUE_NAME: names.name_in_kueue(handover.queue)}
    if handover.priority_class:
        marks[names.PRIORITY_CLASS] = handover.priority_class
    controller["metadata"]["labels"] |= marks
    spec, pod_sets = controller["spec"], {pods.name: pods for pods in plan.demand.pod_sets}
    for template in plan.driver.pod_templates(spec):
        _name_levels(template["metadata"].get("annotations", {}), handover)
        pods = pod_sets.get(template["metadata"]["labels"][labels.POD_SET])
        _hold_to_nodes(template["spec"], pods, plan.gpu_resource, handover)
        for terms in volume_terms:
            placement.require(template["spec"], terms)
    if plan.driver.can_suspend:
        plan.driver.suspend(spec)
    else:
        spec["template"]["metadata"]["labels"] |= marks  # Kueue admits its pods, one by one
    return objects


def release_patch(constraints: Json, avoided: Collection[str]) -> Json:
    """Lifts our gate. The nodes are named, because their label may not have been set yet."""
    pod = {"affinity": deepcopy(constraints.get("affinity") or {})}
    if avoided:
        placement.require(pod, [{"matchFields": _not_on(avoided)}])
    return {"spec": {**(pod if avoided else {}), "schedulingGates": None}}


def _name_levels(annotations: dict[str, str], handover: Handover) -> None:
    """Kueue knows a level only by its node label, and waits for ever for one that no node has."""
    known = {level: label for label, level in handover.level_labels.items()} | _LEVEL_LABELS
    for key in annotations.keys() & KUEUE_TOPOLOGY.values():
        label = annotations[key] = known.get(annotations[key], annotations[key])
        if key == _PREFERRED and not any(label in node.labels for node in handover.nodes):
            del annotations[key]


def _hold_to_nodes(pod: Json, pods: PodSet | None, resource: str, handover: Handover) -> None:
    settings = handover.settings
    barred = [labels.AVOID]
    if settings.nodes.exclude_master_nodes_from_node_pools:
        barred += CONTROL_PLANE_ROLES
    rules = [{"key": key, "operator": "DoesNotExist"} for key in barred]
    rules += [_one_of(key, [value]) for key, value in settings.node_selector.items()]
    term = {"matchExpressions": rules}
    if pods and pods.gpus:
        by_label, unsuited = _of_its_models(pods, resource, handover)
        term = {"matchExpressions": rules + by_label, "matchFields": _not_on(unsuited)}
    placement.require(pod, [term])


def _of_its_models(pods: PodSet, resource: str, handover: Handover) -> tuple[list[Json], set[str]]:
    """Rules for the nodes with suitable GPUs, and the other nodes that those would let through.

    Kueue picks a flavor by the labels that flavors have, so there is a rule for each of those.
    """
    suitable, others = [], []
    for node in handover.nodes:
        pools = [pool for pool in node.gpus if pool.resource == resource or pods.share]
        if any(pool_matches(pods, pool) for pool in pools):
            suitable.append(node)
        elif any(pool.vendor == gpu_vendor(resource) for pool in pools):
            others.append(node)
    if not (suitable and (others or pods.models)):
        return [], set()
    flavors = handover.settings.kueue.resource_flavors
    keys = [*MODEL_LABELS, *(key for flavor in flavors for key in flavor.node_labels)]
    values = {
        key: {node.labels[key] for node in suitable}
        for key in dict.fromkeys(keys)
        if all(key in node.labels for node in suitable)
    }
    let_through = (n for n in others if all(n.labels.get(k) in v for k, v in values.items()))
    return [_one_of(*each) for each in values.items()], {node.name for node in let_through}


def _one_of(key: str, values: Collection[str]) -> Json:
    return {"key": key, "operator": "In", "values": sorted(values)}


def _not_on(nodes: Collection[str]) -> list[Json]:
    """A rule about a node's name takes one value."""
    return [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in sorted(nodes)]
