"""Converts KaiwoJob, KaiwoService and batch/v1 Job documents to Workload documents."""

from functools import reduce
from typing import Any

from controlplane.cluster.kueue.names import PRIORITY_CLASS
from controlplane.cluster.labels import KUEUE_QUEUE, QUEUE
from controlplane.foundation.errors import FieldError
from controlplane.foundation.schema import Json
from workloads.spec.manifest import Converted, Origin

KAIWO_API_VERSION = "kaiwo.silogen.ai/v1alpha1"
KUEUE_TOPOLOGY = {
    "requiredTopologyLabel": "kueue.x-k8s.io/podset-required-topology",
    "preferredTopologyLabel": "kueue.x-k8s.io/podset-preferred-topology",
}

_KAIWO_QUEUE = "kaiwo"
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off", "none")
# Go serializes these as "" when unset, so manifests saved from a cluster have them.
_BLANK_IS_ABSENT = {
    *("accessMode", "branch", "clusterQueue", "commit", "endpointUrl", "entrypoint", "file"),
    *("glob", "gpuVendor", "key", "mountPath", "preferredTopologyLabel", "priorityClass"),
    *("requiredTopologyLabel", "secretKey", "secretName", "storageClassName", "subPath"),
}


def from_workload(document: Json) -> Converted:
    """Kaiwo's spellings are accepted in a Workload too."""
    spec = document.get("spec")
    if not isinstance(spec, dict):
        return Converted(document, Origin())
    return _normalize(document, _without_blanks(spec), Origin())


def from_kaiwo(document: Json) -> Converted:
    kind = document["kind"]
    origin = Origin(kind, {"spec.queue": "spec.clusterQueue"}, _KAIWO_QUEUE)
    spec = document.get("spec") or {}
    if not isinstance(spec, dict):
        return Converted(document, origin)
    spec = {**_without_blanks(spec), "type": "service" if kind == "KaiwoService" else "job"}
    # Kaiwo's schema fills these in, so they do not say what the user wanted.
    for key, unset in (("gpus", "0"), ("gpusPerReplica", "0"), ("replicas", "1")):
        if str(spec.get(key)) == unset:
            del spec[key]
    return _normalize(document, spec, origin)


def from_job(document: Json) -> Converted:
    written = document.get("spec") or {}
    spec: Json = {"job": {"spec": written}}
    if isinstance(written, dict) and "companions" in written:
        spec["job"]["spec"] = written = dict(written)
        spec["companions"] = written.pop("companions")
    paths = {"spec.job": "", "spec.replicas": "spec.parallelism"}
    for key, annotation in KUEUE_TOPOLOGY.items():
        steps = ("spec", "template", "metadata", "annotations", annotation)
        if level := reduce(_step_into, steps, document):
            spec[key], paths[f"spec.{key}"] = level, ".".join(steps)
    paths["spec.gpus"] = paths["spec.resources"] = "spec.template.spec.containers[0].resources"
    return _normalize(document, spec, Origin("Job", paths))


def _step_into(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _normalize(document: Json, spec: Json, origin: Origin) -> Converted:
    spec, paths = dict(spec), dict(origin.paths)
    errors, warnings = [], []
    if "queue" in spec:
        paths.pop("spec.queue", None)
    if (queue := spec.pop("clusterQueue", None)) is not None:
        if spec.setdefault("queue", queue) != queue:
            errors.append(FieldError("spec.clusterQueue", "Give queue or clusterQueue, not both."))
        paths["spec.queue"] = "spec.clusterQueue"
    if spec.pop("user", None):
        warnings.append("spec.user is not used: the owner is the user who submits it.")
    if spec.pop("version", None):
        warnings.append("spec.version is not used.")
    errors += _infer_kind(spec)
    document = _read_labels(document, spec, paths)
    origin = Origin(origin.kind, paths, origin.default_queue)
    return Converted({**document, "spec": spec}, origin, warnings, errors)


def _infer_kind(spec: Json) -> list[FieldError]:
    """Infer `type` and `framework` from `ray: true` and from inline objects."""
    ray = str(spec.pop("ray", None)).lower()
    if spec.get("type") is None and (spec.get("deployment") or spec.get("rayService")):
        spec["type"] = "service"
    if spec.get("framework") is None and (
        ray in _TRUE or spec.get("rayJob") or spec.get("rayService")
    ):
        spec["framework"] = "ray"
    if ray not in (*_TRUE, *_FALSE):
        return [FieldError("spec.ray", "Must be true or false.")]
    if ray in _TRUE and str(spec["framework"]).lower() != "ray":
        return [FieldError("spec.ray", f"Contradicts the framework {spec['framework']}.")]
    return []


def _read_labels(document: Json, spec: Json, paths: dict[str, str]) -> Json:
    """Move a queue or a priority class that a label names into the spec."""
    metadata = document.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(metadata.get("labels"), dict):
        return document
    labels = dict(metadata["labels"])
    fields = {QUEUE: "queue", KUEUE_QUEUE: "queue", PRIORITY_CLASS: "priorityClass"}
    for label, key in fields.items():
        if (name := labels.pop(label, None)) and not spec.get(key):
            spec[key] = name
            paths[f"spec.{key}"] = f"metadata.labels.{label}"
    return {**document, "metadata": {**metadata, "labels": labels}}


def _without_blanks(spec: Json) -> Json:
    return {
        key: _pruned(value) if key in ("storage", "secretVolumes") else value
        for key, value in spec.items()
        if not (value == "" and key in _BLANK_IS_ABSENT)
    }


def _pruned(value: Any) -> Any:
    if isinstance(value, list):
        return [_pruned(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: each for key, each in value.items() if each != "" or key not in _BLANK_IS_ABSENT}
    pruned = {key: _pruned(each) for key, each in kept.items()}
    return {key: each for key, each in pruned.items() if each != {}}
