"""Rows in their public form."""

from collections import Counter

from cellwright.common.durations import format_time
from controlplane.foundation.kinds import public_object
from controlplane.foundation.schema import Json
from scheduling.models import Preemption, PriorityClass, Queue

_NO_STATUS = {
    "quotaGpus": None,
    "quotaByModel": None,
    "usedGpus": 0,
    "borrowedGpus": 0,
    "shortfallGpus": None,
    "pending": 0,
}


def queue_object(queue: Queue) -> Json:
    metadata = {**_metadata(queue), "labels": queue.labels, "annotations": queue.annotations}
    status = {**_NO_STATUS, **queue.status, "namespaces": queue.namespaces}
    return public_object("Queue", metadata, queue.settings.dump(), status)


def priority_class_object(row: PriorityClass) -> Json:
    spec = {"value": row.value, "description": row.description}
    if row.kueue_value is not None:
        spec["kueueValue"] = row.kueue_value
    return public_object("PriorityClass", _metadata(row), spec)


def preemption_object(row: Preemption) -> Json:
    metadata = {"uid": str(row.uid), "creationTimestamp": format_time(row.created_at)}
    spec = {
        "victim": row.victim,
        "victimName": row.victim_title,
        "victimQueue": row.victim_queue or None,
        "preemptor": row.preemptor or None,
        "preemptorName": row.preemptor_title or None,
        "preemptorQueue": row.preemptor_queue or None,
        "reason": row.reason,
        "message": row.message,
        "gpus": row.gpus,
        "placement": placement(row.slots),
        "requeue": row.requeue,
        "reportOnly": row.report_only,
        "gracePeriod": None if row.grace_seconds is None else f"{row.grace_seconds}s",
        "evidence": row.evidence,
    }
    status = {"phase": _phase(row), "finishedAt": format_time(row.finished_at)}
    return public_object("Preemption", {"name": str(row.uid), **metadata}, spec, status)


def placement(slots: list[Json]) -> list[Json]:
    gpus: Counter[str] = Counter()
    for slot in slots:
        gpus[slot["node"]] += slot["gpus"]
    return [{"node": node, "gpus": count} for node, count in sorted(gpus.items())]


def _phase(row: Preemption) -> str:
    if row.report_only:
        return "Reported"
    if "abandoned" in row.evidence:
        return "Abandoned"
    return "Finished" if row.finished_at else "InProgress"


def _metadata(row: Queue | PriorityClass) -> Json:
    return {
        "name": row.name,
        "uid": str(row.uid),
        "generation": row.version,
        "creationTimestamp": format_time(row.created_at),
    }
