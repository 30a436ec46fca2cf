"""Warnings about fields that are accepted, but are ignored or behave differently here."""

import re
from collections.abc import Iterator

from controlplane.foundation.schema import Metadata
from workloads.spec.convert import KUEUE_TOPOLOGY
from workloads.spec.fields import Issue
from workloads.spec.kubernetes.pods import PodTemplate
from workloads.spec.kubernetes.selectors import Affinity
from workloads.spec.workload import Framework, WorkloadSpec

_OUR_VARIABLES = ("HF_HOME", "NUM_GPUS", "NUM_GPUS_PER_REPLICA", "NUM_REPLICAS")


def find_warnings(metadata: Metadata, spec: WorkloadSpec) -> Iterator[Issue]:
    """Yield (path, text) pairs. The text continues a sentence that starts with the path."""
    yield from _unused_fields(spec)
    yield from _unused_in_controller(spec)
    yield from _unused_affinity("spec.affinity", spec.affinity)
    for path, template in spec.templates():
        yield from _unused_in_template(path, template)
    yield from _unexpanded(spec)
    yield from _for_kueue(metadata, spec)


def _unexpanded(spec: WorkloadSpec) -> Iterator[Issue]:
    names = {*_OUR_VARIABLES, *(variable.name for variable in spec.env)}
    texts = {f"spec.env[{at}].value": variable.value for at, variable in enumerate(spec.env)}
    texts |= {f"spec.command[{at}]": word for at, word in enumerate(spec.command)}
    texts["spec.entrypoint"] = spec.entrypoint or ""
    for path, text in texts.items():
        if used := sorted(names.intersection(re.findall(r"\$\(([-.\w]{1,253})\)", text))):
            hint = f"; for the variable, write ${used[0]}" if path == "spec.entrypoint" else ""
            yield path, f"stays as written: Kubernetes will not expand $({used[0]}){hint}."


def _for_kueue(metadata: Metadata, spec: WorkloadSpec) -> Iterator[Issue]:
    places = {"metadata": metadata, **{f"{at}.metadata": t.metadata for at, t in spec.templates()}}
    levels = (spec.required_topology_label, spec.preferred_topology_label)
    for path, each in places.items():
        for part, entries in (("labels", each.labels), ("annotations", each.annotations)):
            for key, value in entries.items():
                is_honoured = key in KUEUE_TOPOLOGY.values() and value in levels
                if key.startswith("kueue.x-k8s.io/") and not is_honoured:
                    yield f"{path}.{part}.{key}", "is not used: Cellwright admits the workload."


def _unused_fields(spec: WorkloadSpec) -> Iterator[Issue]:
    storage = spec.storage
    if storage and not storage.storage_enabled and (storage.data or storage.hugging_face):
        yield "spec.storage.storageEnabled", "is false, so no volume is made."
    if spec.required_topology_label and spec.preferred_topology_label:
        yield "spec.preferredTopologyLabel", "applies only within requiredTopologyLabel."
    if spec.is_service and spec.framework is Framework.RAY and (spec.entrypoint or spec.command):
        key = "entrypoint" if spec.entrypoint else "command"
        yield f"spec.{key}", "is not used: a Ray service runs its serveConfigV2."
    if spec.framework is Framework.RAY and spec.ports and not spec.is_service:
        yield "spec.ports", "is not used: a Ray job has no Service of its own."
    if spec.framework is Framework.RAY and spec.readiness_probe:
        yield "spec.readinessProbe", "is not used: KubeRay sets the probes."


def _unused_in_controller(spec: WorkloadSpec) -> Iterator[Issue]:
    if not spec.inline:
        return
    path, inline = spec.inline
    written = inline.spec.dump()
    reasons = {
        "suspend": "the workload starts when its queue admits it",
        "ttlSecondsAfterFinished": "Cellwright removes the objects of a finished workload",
        "strategy": "replicas are replaced one by one, with no surge",
        "revisionHistoryLimit": "each replica is a Deployment of its own",
    }
    for key, reason in reasons.items():
        if key in written:
            yield f"{path}.spec.{key}", f"is not used: {reason}."
    if written.get("shutdownAfterJobFinishes") is False:
        reason = "the GPUs are always given back"
        yield f"{path}.spec.shutdownAfterJobFinishes", f"is not used: {reason}."
    if (
        not spec.is_service
        and spec.job
        and spec.job.spec.template.spec.restart_policy == "OnFailure"
    ):
        yield f"{path}.spec.template.spec.restartPolicy", "becomes Never; see retries."
    if spec.ray_cluster:
        where, cluster = spec.ray_cluster
        for index, group in enumerate(cluster.worker_group_specs):
            if (group.max_replicas or 0) > (group.size or 1):
                yield (
                    f"{where}.workerGroupSpecs[{index}].maxReplicas",
                    "is not used: no autoscaling.",
                )


def _unused_in_template(path: str, template: PodTemplate) -> Iterator[Issue]:
    yield from _unused_affinity(f"{path}.spec.affinity", template.spec.affinity)
    if template.spec.scheduler_name not in (None, "default-scheduler"):
        yield f"{path}.spec.schedulerName", "is not used: the settings or the profile choose it."


def _unused_affinity(path: str, affinity: Affinity | None) -> Iterator[Issue]:
    for key, terms in (affinity.dump() if affinity else {}).items():
        if terms.get(preferred := "preferredDuringSchedulingIgnoredDuringExecution"):
            yield f"{path}.{key}.{preferred}", "has no effect: Cellwright chooses the nodes."
