"""What adopted work asks of the engine, or why it cannot ask yet."""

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
from scheduling.pod_templates import footprint_fields
from scheduling.specs import QueueSpec
from workloads.adoption.source import GatedPod, Kind, Source
from workloads.lifecycle.records import Reason
from workloads.render import Plan, placement
from workloads.render.plan import PodGroup

MALFORMED = "MalformedRequest"
WAITING_FOR_PODS = "WaitingForPods"
ADOPTION_OFF = "AdoptionOff"
INADMISSIBLE = "RefusedByAdmission"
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


def plan_adopted(source: Source, rules: Rules) -> tuple[Plan, Reason | None]:
    """The plan for the pods that there are, and what keeps it out of the line."""
    members = _members(source)
    alike = defaultdict(list)
    for each, count in members:
        alike[source.pod_set_of(each)].append((each, count))
    pod_sets = tuple(_pod_set(name, alike[name], source, rules.settings) for name in sorted(alike))
    priority, refusal = _priority(source, rules)
    demand = _demand(source, pod_sets, priority, rules.queue)
    plan = replace(
        blank_plan(),
        groups=(_stand_in([each for each, _ in members]),),
        replicas=sum(count for _, count in members),
        demand=demand,
        revision=hashlib.sha256(msgspec.json.encode(demand, order="sorted")).hexdigest()[:16],
    )
    return plan, _switched_off(rules.settings) or _fault(source, plan) or refusal or _lack(source)


def tolerations_for(applicant: GatedPod, settings: SettingsSpec) -> list[Json]:
    """Its own, and those for GPU nodes that every GPU workload gets."""
    pod = {"tolerations": deepcopy(applicant.pod.constraints.get("tolerations") or [])}
    for resource in applicant.gpus:
        keys = [WHOLE_GPU_RESOURCES.get(gpu_vendor(resource), resource), resource]
        if settings.nodes.add_taints_to_gpu_nodes:
            keys.append(settings.nodes.default_gpu_taint_key)
        placement.tolerate(pod, dict.fromkeys(keys), "NoSchedule")
    return pod["tolerations"]


def _members(source: Source) -> list[tuple[GatedPod, int]]:
    if source.kind is Kind.JOB:
        job = source.job
        return [(job.admitted or job.template, source.size)] if job and source.size else []
    return [(each, 1) for each in source.waiting[: source.size]]


def _pod_set(
    name: str, members: list[tuple[GatedPod, int]], source: Source, settings: SettingsSpec
) -> PodSet:
    """Of labels and volume claims it has those that all its pods share."""
    applicant, pods = members[0][0], [each.pod for each, _ in members]
    labels = dict(set.intersection(*(set(pod.labels.items()) for pod in pods)))
    volumes = set.intersection(*(set(pod.constraints.get("volumeClaims", ())) for pod in pods))
    constraints, gpus = applicant.pod.constraints, applicant.gpus
    tolerations = {"tolerations": tolerations_for(applicant, settings)}
    return PodSet(
        name=name,
        count=sum(count for _, count in members),
        gpus=sum(gpus.values()),
        gpu_resource=next(iter(gpus), ""),
        requests={
            key: size for key, size in applicant.requests.items() if size and key not in gpus
        },
        models=(source.terms.gpu_model,) if gpus and source.terms.gpu_model else (),
        node_selector=constraints.get("nodeSelector") or {},
        affinity=placement.engine_terms(constraints),
        tolerations=placement.engine_tolerations(tolerations),
        # A launcher need not be in its workers' rack.
        anywhere=not gpus and any(each.gpus for each in source.waiting),
        volume_claims=tuple(sorted(volumes)),
        **footprint_fields(applicant.footprint, labels),
    )


def _demand(
    source: Source, pod_sets: tuple[PodSet, ...], priority: int, queue: QueueSpec
) -> ClaimSpec:
    terms = source.terms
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
        pods_exist=source.kind is not Kind.JOB,
    )


def _stand_in(members: list[GatedPod]) -> PodGroup:
    """As much of a template as the life cycle reads: the volume claims and the scheduler."""
    constraints = [each.pod.constraints for each in members]
    claims = sorted({name for each in constraints for name in each.get("volumeClaims", ())})
    spec: Json = {"volumes": [{"persistentVolumeClaim": {"claimName": name}} for name in claims]}
    if constraints and constraints[0].get("schedulerName"):
        spec["schedulerName"] = constraints[0]["schedulerName"]
    return PodGroup("pods", len(members), {"spec": spec})


def _priority(source: Source, rules: Rules) -> tuple[int, Reason | None]:
    terms, top = source.terms, rules.queue.max_priority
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


def _fault(source: Source, plan: Plan) -> Reason | None:
    if source.fault:
        return Reason(MALFORMED, source.fault)
    if source.job and source.job.refusal:
        return Reason(INADMISSIBLE, source.job.refusal)
    if source.left_out and len(source.waiting) < source.size:
        applicant, why = source.left_out[0]
        return Reason(MALFORMED, f"Pod {applicant.pod.name}: {why}")
    if len(plan.demand.pod_sets) > _MOST_SHAPES:
        message = f"A gang's pods can differ in at most {_MOST_SHAPES} ways of being placed."
        return Reason(MALFORMED, message)
    return None


def _lack(source: Source) -> Reason | None:
    if source.job:
        return None if source.size else Reason(WAITING_FOR_PODS, "Its Job wants no pods.")
    if not source.waiting:
        return Reason(WAITING_FOR_PODS, "It queues again when its controller makes new pods.")
    if len(source.waiting) < source.size:
        message = f"{source.title} has {len(source.waiting)} of its {counted(source.size, 'pod')}."
        return Reason(WAITING_FOR_PODS, message)
    for pod in (each.pod for each in source.waiting[: source.size]):
        if others := [gate for gate in pod.gates if gate != GATE]:  # its GPUs would lie idle
            message = f"Pod {pod.name} is held by another's gate ({', '.join(others)})."
            return Reason(WAITING_FOR_PODS, message)
    return None
