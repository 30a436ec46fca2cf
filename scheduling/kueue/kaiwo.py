"""Applying a KaiwoQueueConfig: it becomes queues, priority classes and settings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from django.db import transaction

from controlplane.accounts.models import User
from controlplane.accounts.permissions import require_admin
from controlplane.cluster.installation import current_settings, update_settings
from controlplane.cluster.kueue.spec import FlavorSpec, TopologySpec
from controlplane.cluster.models import Namespace
from controlplane.cluster.objects import settings_object
from controlplane.foundation.errors import FieldError, Invalid
from controlplane.foundation.kinds import Applied, Result
from controlplane.foundation.schema import API_VERSION, Json, read_envelope
from scheduling.hardware import current_hardware
from scheduling.kueue.kaiwo_queues import Converter, fit_priorities, kueue_only
from scheduling.kueue.kaiwo_spec import ClusterQueue, QueueConfigSpec, WorkloadPriorityClass
from scheduling.models import Queue
from scheduling.priorities import apply_priority_class
from scheduling.queues import apply_queues, lock_quotas

KAIWO_API_VERSION = "kaiwo.silogen.ai/v1alpha1"
SOURCE = "cellwright/kaiwo-queue-config"  # an annotation of a queue: the config that it came from

_WRITTEN_AS = {"quota": "resourceGroups", "limits": "resourceGroups", "weight": "fairSharing"}


@transaction.atomic
def apply_kaiwo_queue_config(
    document: Json, *, actor: User | None, dry_run: bool = False
) -> list[Applied]:
    """Fields that the file cannot set, such as a queue's teams, keep their values."""
    require_admin(actor, "change queues")
    manifest = read_envelope(QueueConfigSpec, document)
    config = manifest.spec
    lock_quotas()
    queues = _apply_queues(config, manifest.name, actor)
    classes = list(_apply_priority_classes(config.workload_priority_classes, actor))
    patch = _settings_patch(config)
    changed = update_settings(patch, actor=actor)
    warnings = [*manifest.unkept_metadata(), *_left_over(config, manifest.name)]
    warnings += _unused_topologies(config)
    if "topology" in patch:
        warnings.append(
            "spec.topologies[0] replaces the detected topology: cells now follow the node labels "
            f"{', '.join(patch['topology'])}."
        )
    result = Result.UPDATED if changed else Result.UNCHANGED
    return [*queues, *classes, Applied(result, settings_object(), warnings)]


def _flavors(config: QueueConfigSpec) -> dict[str, FlavorSpec]:
    known = current_settings().kueue.resource_flavors
    return {flavor.name: flavor for flavor in (*known, *config.resource_flavors)}


def _apply_queues(config: QueueConfigSpec, source: str, actor: User | None) -> list[Applied]:
    flavors, stored = _flavors(config), Queue.objects.in_bulk(field_name="name")
    namespaces = dict(Namespace.objects.values_list("name", "labels"))
    converter = Converter(flavors, current_hardware().nodes.values(), namespaces)
    documents, warnings = [], []
    for written in config.cluster_queues:
        queue = stored.get(written.name) or Queue(name=written.name)
        fields, said = converter.convert(written)
        documents.append(_queue_document(queue, fields, source))
        warnings.append([*said, *_differences(written, queue, fields, flavors)])
    try:
        applied = apply_queues(documents, actor=actor)
    except Invalid as error:
        raise Invalid(map(_as_written, error.errors)) from None
    return [
        replace(each, warnings=[f"spec.clusterQueues[{at}] {w}" for w in said] + each.warnings)
        for at, (each, said) in enumerate(zip(applied, warnings, strict=True))
    ]


def _queue_document(queue: Queue, fields: Json, source: str) -> Json:
    fields["kueue"]["managed"] = queue.spec.get("kueue", {}).get("managed", True)
    annotations = {**queue.annotations, SOURCE: source}
    metadata = {"name": queue.name, "labels": queue.labels, "annotations": annotations}
    spec = queue.spec | fields
    return {"apiVersion": API_VERSION, "kind": "Queue", "metadata": metadata, "spec": spec}


def _differences(
    written: ClusterQueue, queue: Queue, fields: Json, flavors: dict[str, FlavorSpec]
) -> Iterator[str]:
    if "namespaces" not in fields:
        yield f"lists no namespaces, so its workloads run in {', '.join(queue.namespaces)}."
    if not (queue.spec.get("teams") or queue.spec.get("open")):
        yield "is for admins only, until the queue is given teams or is made open."
    if not current_settings().delegates and (unused := kueue_only(written.spec, flavors)):
        yield f"is kept whole, but these apply only with admission: kueue: {'; '.join(unused)}."


def _as_written(error: FieldError) -> FieldError:
    """The error of a converted queue, at the place in the config that it came from."""
    field = error.path.removeprefix("spec.").partition("[")[0].partition(".")[0]
    inner = f".spec.{_WRITTEN_AS[field]}" if field in _WRITTEN_AS else ""
    return FieldError(f"spec.clusterQueues[{(error.document or 1) - 1}]{inner}", error.message)


def _apply_priority_classes(
    classes: Sequence[WorkloadPriorityClass], actor: User | None
) -> Iterator[Applied]:
    fitted = fit_priorities([each.value for each in classes])
    for at, each in enumerate(classes):
        spec: Json = {"value": fitted[each.value], "description": each.description}
        warnings = []
        if spec["value"] != each.value:
            spec["kueueValue"] = each.value
            warnings.append(
                f"spec.workloadPriorityClasses[{at}].value is {spec['value']} here, where "
                "priorities are 0 to 1000 and work with no class has 0. The classes keep their "
                f"order, and Kueue gets {each.value}."
            )
        document = {"kind": "PriorityClass", "metadata": {"name": each.name}, "spec": spec}
        yield replace(apply_priority_class(document, actor=actor), warnings=warnings)


def _settings_patch(config: QueueConfigSpec) -> Json:
    """A flavor or a topology that the file leaves out stays while something names it."""
    settings = current_settings()
    options = (queue.settings.kueue for queue in Queue.objects.all())
    named = {name for each in options if each for name, _ in each.quotas()}
    named.update(flavor.name for flavor in config.resource_flavors)
    flavors = [flavor for name, flavor in _flavors(config).items() if name in named]
    in_use = {flavor.topology_name for flavor in flavors}
    topologies = {each.name: each for each in settings.kueue.topologies if each.name in in_use}
    for each in config.topologies:
        topologies[each.name] = TopologySpec(name=each.name, levels=each.levels)
    kueue = {
        "resourceFlavors": [flavor.dump() for flavor in flavors],
        "topologies": [topology.dump() for topology in topologies.values()],
    }
    patch: Json = {"kueue": kueue}
    if settings.topology is None and (levels := _undetected_levels(config)):
        patch["topology"] = levels
    return patch


def _undetected_levels(config: QueueConfigSpec) -> list[str] | None:
    """The first topology, if it has labels that would not be found without it."""
    hardware = current_hardware()
    levels = config.topologies[0].levels if config.topologies else []
    unknown = {label for label in levels if "kubernetes.io/" not in label}
    unknown -= {*hardware.level_labels, "kaiwo/topology-block", "kaiwo/topology-rack"}
    return levels if unknown else None


def _unused_topologies(config: QueueConfigSpec) -> list[str]:
    settings = current_settings()
    chosen = settings.topology or (config.topologies[0].levels if config.topologies else [])
    return [
        f"spec.topologies[{at}] applies only with admission: kueue. Cells follow one topology, "
        "which the Settings' `topology` can set."
        for at, each in enumerate(config.topologies)
        if each.levels != chosen and not settings.delegates
    ]


def _left_over(config: QueueConfigSpec, source: str) -> Iterator[str]:
    listed = {queue.name for queue in config.cluster_queues}
    for queue in Queue.objects.exclude(name__in=listed):
        if queue.annotations.get(SOURCE) == source:
            yield f"The queue {queue} is no longer listed. It stays until you delete it."
