"""Rows as the API's objects."""

from collections.abc import Sequence

from django.utils import timezone

from cellwright.common.durations import format_time
from controlplane.cluster.models import Event, OwnedObject
from controlplane.foundation.kinds import public_object
from controlplane.foundation.schema import Json
from scheduling.models import Claim
from workloads.models import Attempt, Volume, Workload
from workloads.utilization.objects import add_utilization


def workload_objects(workloads: Sequence[Workload], *, new: bool = False) -> list[Json]:
    """For rows read with their `owner`. Two queries, however many there are; one if all are new."""
    positions = Claim.objects.positions([each.uid for each in workloads if each.waiting])
    objects = [_workload_object(each, positions.get(each.uid)) for each in workloads]
    add_utilization(objects, measured=not new)
    return objects


def workload_object(workload: Workload, *, new: bool = False) -> Json:
    return workload_objects([workload], new=new)[0]


def detailed_object(workload: Workload) -> Json:
    """With its attempts, and the pods of the latest or, for a service, of every replica."""
    history = list(workload.history.all())
    current = [each for each in history if each.ended_at is None] or history[-1:]
    detailed = workload_object(workload)
    detailed["status"]["pods"] = [pod for attempt in current for pod in attempt.pods]
    detailed["status"]["history"] = [_attempt(attempt) for attempt in history[-100:]]
    return detailed


def workload_document(workload: Workload) -> Json:
    """What could be applied to make it again."""
    metadata = {
        "name": workload.name,
        "namespace": workload.namespace,
        "labels": workload.labels,
        "annotations": workload.annotations,
    }
    return public_object("Workload", metadata, workload.spec)


def _workload_object(workload: Workload, position: int | None) -> Json:
    document, started = workload_document(workload), workload.started_at
    document["metadata"] |= {
        "uid": str(workload.uid),
        "owner": workload.owner.username if workload.owner else None,
        "creationTimestamp": format_time(workload.created_at),
        "generation": workload.generation,
    }
    ran = (workload.finished_at or timezone.now()) - started if started else None
    status = {
        "phase": workload.phase,
        "reason": workload.reason or None,
        "message": workload.message or None,
        "conditions": workload.conditions,
        "waiting": workload.waiting and {**workload.waiting, "position": position},
        "gpus": workload.gpus,
        "placement": workload.placement,
        "guaranteed": workload.guaranteed,
        "attempts": workload.attempts,
        "startTime": format_time(started),
        "completionTime": format_time(workload.finished_at),
        "duration": int(ran.total_seconds()) if ran is not None else None,
    }
    if workload.adopted:
        status["adopted"] = workload.adopted
    if workload.type == "service":
        status["readyReplicas"] = workload.ready_replicas
    return {**document, "status": status}


def _attempt(attempt: Attempt) -> Json:
    return {
        "attempt": attempt.number,
        "nodes": list(dict.fromkeys(slot["node"] for slot in attempt.slots)),
        "placedTime": format_time(attempt.placed_at),
        "startTime": format_time(attempt.running_at),
        "endTime": format_time(attempt.ended_at),
        "reason": attempt.reason or None,
        "message": attempt.message or None,
    }


def event_object(event: Event) -> Json:
    return {
        "type": event.type,
        "reason": event.reason,
        "message": event.message,
        "time": format_time(event.at),
    }


def volume_object(volume: Volume) -> Json:
    """For a row read with its `owner`, `queue` and `workloads`."""
    metadata = {
        "name": volume.name,
        "namespace": volume.namespace,
        "uid": str(volume.uid),
        "owner": volume.owner.username if volume.owner else None,
        "creationTimestamp": format_time(volume.created_at),
    }
    status = {
        "queue": volume.queue.name if volume.queue else None,
        "usedBy": [str(each.uid) for each in volume.workloads.all() if not each.finished_at],
        "deleting": volume.doomed,
    }
    return public_object("Volume", metadata, status=status)


def unknown_object(row: OwnedObject) -> Json:
    return {
        "kind": row.kind,
        "namespace": row.namespace,
        "name": row.name,
        "uid": row.uid,
        "creationTimestamp": format_time(row.created_at),
    }
