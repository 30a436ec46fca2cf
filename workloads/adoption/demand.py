"""Plans adopted work: the demand of its claim, or why it can have no claim yet."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

import msgspec

from cellwright.common.text import counted, did_you_mean
from controlplane.cluster.inventory.gpu_models import WHOLE_GPU_RESOURCES, gpu_vendor
from controlplane.cluster.labels import GATE
from controlplane.cluster.settings_spec import Admission, SettingsSpec
from controlplane.foundation.schema import Json
from scheduling.engine import ClaimSpec, PodSet
from scheduling.pod_templates import engine_terms, engine_tolerations, footprint_fields
from scheduling.specs import QueueSpec
from workloads.adoption.work import AdoptedWork, GatedPod, Kind
from workloads.lifecycle.records import Reason
from workloads.render import Plan, placement
from workloads.render.plan import PodGroup

MALFORMED = "MalformedRequest"
WAITING_FOR_PODS = "WaitingForPods"
ADOPTION_OFF = "AdoptionOff"
INADMISSIBLE = "RefusedByAdmission"
ADOPTING = Reason("Adopting", "Its Job is being given Cellwright's gate.")
_MOST_SHAPES = 32


@dataclass(frozen=True, slots=True)
class Rules:
    settings: SettingsSpec
    queue: QueueSpec
    priority_classes: Mapping[str, int]


def adopts(settings: SettingsSpec) -> bool:
    return not settings.observing and settings.admission is Admission.BUILTIN


def blank_plan() -> Plan:
    """Nothing is rendered from it. To the life cycle it is a Job: work that runs to an end."""
    return Plan("job", "exec", "Job", {}, (), 0, 0, 1, ClaimSpec("", ()), "")


def plan_adopted(work: AdoptedWork, rules: Rules) -> tuple[Plan, Reason | None]:
    """The plan for the pods that there are, and what keeps it out of the queue."""
    members = _members(work)
    alike = defaultdict(list)
    for each, count in members:
        alike[work.pod_set_of(each)].append((each, count))
    pod_sets = tuple(_pod_set(name, alike[name], work, rules.settings) for name in sorted(alike))
    priority, refusal = _priority(work, rules)
    demand = _demand(work, pod_sets, priority, rules.queue)
    plan = replace(
        blank_plan(),
        groups=(_pod_group([each for each, _ in members]),),
        replicas=sum(count for _, count in members),
        demand=demand,
        revision=hashlib.sha256(msgspec.json.encode(demand, order="sorted")).hexdigest()[:16],
    )
    blocker = _switched_off(rules.settings) or _fault(work, plan) or refusal or _missing_pods(work)
    return plan, blocker


def tolerations_for(gated_pod: GatedPod, settings: SettingsSpec) -> list[Json]:
    """The pod's own tolerations, and those for GPU nodes that every GPU workload gets."""
    pod = {"tolerations": deepcopy(gated_pod.pod.constraints.get("tolerations") or [])}
    for resource in gated_pod.gpus:
        keys = [WHOLE_GPU_RESOURCES.get(gpu_vendor(resource), resource), resource]
        if settings.nodes.add_taints_to_gpu_nodes:
            keys.append(settings.nodes.default_gpu_taint_key)
        placement.tolerate(pod, dict.fromkeys(keys), "NoSchedule")
    return pod["tolerations"]


def _members(work: AdoptedWork) -> list[tuple[GatedPod, int]]:
    if work.kind is Kind.JOB:
        job = work.job
        return [(job.admitted or job.template, work.size)] if job and work.size else []
    return [(each, 1) for each in work.waiting[: work.size]]


def _pod_set(
    name: str, members: list[tuple[GatedPod, int]], work: AdoptedWork, settings: SettingsSpec
) -> PodSet:
    """The pod set has only the labels and volume claims that all its pods share."""
    gated_pod, pods = members[0][0], [each.pod for each, _ in members]
    labels = dict(set.intersection(*(set(pod.labels.items()) for pod in pods)))
    volumes = set.intersection(*(set(pod.constraints.get("volumeClaims", ())) for pod in pods))
    constraints, gpus = gated_pod.pod.constraints, gated_pod.gpus
    return PodSet(
        name=name,
        count=sum(count for _, count in members),
        gpus=sum(gpus.values()),
        gpu_resource=next(iter(gpus), ""),
        requests={
            key: size for key, size in gated_pod.requests.items() if size and key not in gpus
        },
        models=(work.terms.gpu_model,) if gpus and work.terms.gpu_model else (),
        node_selector=constraints.get("nodeSelector") or {},
        affinity=engine_terms(constraints),
        tolerations=engine_tolerations(tolerations_for(gated_pod, settings)),
        # A launcher need not be in its workers' rack.
        anywhere=not gpus and any(each.gpus for each in work.waiting),
        volume_claims=tuple(sorted(volumes)),
        **footprint_fields(gated_pod.footprint, labels),
    )


def _demand(
    work: AdoptedWork, pod_sets: tuple[PodSet, ...], priority: int, queue: QueueSpec
) -> ClaimSpec:
    terms = work.terms
    return ClaimSpec(
        id="",
        pod_sets=pod_sets,
        priority=priority,
        borrow=priority < 0 or (queue.borrow if terms.borrow is None else terms.borrow),
        lazy_preemption=queue.lazy_preemption,
        required_level=terms.required_topology or "",
        preferred_level=terms.preferred_topology or "",
        one_zone=not terms.multi_zone,
        expected_duration=terms.duration.total_seconds() if terms.duration else None,
        pods_exist=work.kind is not Kind.JOB,
    )


def _pod_group(members: list[GatedPod]) -> PodGroup:
    """As much of a template as the life cycle reads: the volume claims and the scheduler."""
    constraints = [each.pod.constraints for each in members]
    claims = sorted({name for each in constraints for name in each.get("volumeClaims", ())})
    spec: Json = {"volumes": [{"persistentVolumeClaim": {"claimName": name}} for name in claims]}
    if constraints and constraints[0].get("schedulerName"):
        spec["schedulerName"] = constraints[0]["schedulerName"]
    return PodGroup("pods", len(members), {"spec": spec})


def _priority(work: AdoptedWork, rules: Rules) -> tuple[int, Reason | None]:
    terms, top = work.terms, rules.queue.max_priority
    priority = min(0, top) if terms.priority is None else terms.priority
    if name := terms.priority_class:
        if name not in rules.priority_classes:
            hint = did_you_mean(name, list(rules.priority_classes))
            return 0, Reason(MALFORMED, f"There is no priority class {name!r}.{hint}")
        priority = rules.priority_classes[name]
    if priority > top:
        message = f"Its priority, {priority}, is above the queue's top priority, {top}."
        return priority, Reason("PriorityTooHigh", message)
    if priority < 0 and terms.borrow is False:
        return priority, Reason(MALFORMED, "Priority -1 runs only on borrowed GPUs.")
    return priority, None


def _switched_off(settings: SettingsSpec) -> Reason | None:
    if adopts(settings):
        return None
    why = "is in observe mode" if settings.observing else "leaves admission to Kueue"
    return Reason(ADOPTION_OFF, f"Cellwright {why}, and does not touch others' work.")


def _fault(work: AdoptedWork, plan: Plan) -> Reason | None:
    if work.fault:
        return Reason(MALFORMED, work.fault)
    if work.job and work.job.refusal:
        return Reason(INADMISSIBLE, work.job.refusal)
    if work.left_out and len(work.waiting) < work.size:
        gated_pod, why = work.left_out[0]
        return Reason(MALFORMED, f"Pod {gated_pod.pod.name}: {why}")
    if len(plan.demand.pod_sets) > _MOST_SHAPES:
        message = f"A gang's pods can differ in at most {_MOST_SHAPES} ways of being placed."
        return Reason(MALFORMED, message)
    return None


def _missing_pods(work: AdoptedWork) -> Reason | None:
    if work.job:
        return None if work.size else Reason(WAITING_FOR_PODS, "Its Job wants no pods.")
    if not work.waiting:
        return Reason(WAITING_FOR_PODS, "It queues again when its controller makes new pods.")
    if len(work.waiting) < work.size:
        message = f"{work.title} has {len(work.waiting)} of its {counted(work.size, 'pod')}."
        return Reason(WAITING_FOR_PODS, message)
    for pod in (each.pod for each in work.waiting[: work.size]):
        if others := [gate for gate in pod.gates if gate != GATE]:  # its GPUs would lie idle
            message = f"Pod {pod.name} is held by another's gate ({', '.join(others)})."
            return Reason(WAITING_FOR_PODS, message)
    return None
