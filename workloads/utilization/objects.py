"""GpuWorkloads as the API shows them, and what they add to a workload."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q, QuerySet
from django.utils import timezone

from cellwright.common.durations import format_time
from controlplane.cluster.metrics.readings import current_readings
from controlplane.cluster.models import Pod
from controlplane.cluster.objects import device_figures
from controlplane.foundation.kinds import public_object
from controlplane.foundation.queries import in_batches, prepared
from controlplane.foundation.schema import Json
from workloads.utilization.models import GpuWorkload


def add_utilization(workloads: Sequence[Json], *, measured: bool = True) -> None:
    """Add `utilization`, `idle` and their conditions to Workload objects, in one query."""
    by_uid = {workload["metadata"]["uid"]: workload["status"] for workload in workloads}
    for status in by_uid.values():
        status.update(utilization=None, idle=None)
    for row in _measured(list(by_uid), timezone.now()) if measured else ():
        status = by_uid[row.uid]
        status.update(utilization=row.utilization, idle=_idle(row))
        status["conditions"] = [*status.get("conditions", []), *row.conditions]


@prepared
def _measured(uids: list[str], now: datetime) -> QuerySet[GpuWorkload]:
    return GpuWorkload.objects.measured(now).filter(uid__in=uids).defer("recent")


def _idle(row: GpuWorkload) -> Json | None:
    if row.idle_since is None or not row.is_measured:
        return None
    return {
        "since": format_time(row.idle_since),
        "deadline": format_time(row.deadline),
        "policy": row.policy["policy"] if row.deadline else None,
        "reportOnly": row.policy["reportOnly"],
        "message": row.message,
    }


def gpu_workload_objects(rows: Sequence[GpuWorkload]) -> list[Json]:
    devices = _devices([row for row in rows if row.is_measured])
    return [_gpu_workload_object(row, devices[row.uid]) for row in rows]


def _gpu_workload_object(row: GpuWorkload, devices: list[Json]) -> Json:
    metadata = {
        "name": row.name,
        "namespace": row.namespace,
        "uid": row.uid,
        "owner": row.user or None,
        "creationTimestamp": format_time(row.created_at),
    }
    spec = {
        "workloadRef": row.root,
        "foreign": row.workload_uid is None,
        "queue": row.queue or None,
        "gpus": row.gpus,
        "gpuResources": row.resources,
        "idle": row.policy,
    }
    idle = _idle(row)
    status = {
        "phase": row.phase,
        "message": row.message,
        "conditions": row.conditions if row.is_measured else [],
        "ownerChain": row.chain,
        "utilization": row.utilization if row.is_measured else None,
        "devices": devices,
        "idleSince": idle and idle["since"],
        "deadline": idle and idle["deadline"],
        "protected": row.protected or None,
        "preemption": row.preemption,
        "endedAt": format_time(row.ended_at),
        "expiresAt": format_time(row.expires_at),
    }
    return public_object("GpuWorkload", metadata, spec, status)


def _devices(rows: Sequence[GpuWorkload]) -> dict[str, list[Json]]:
    """By owner, the current reading of each of its GPUs."""
    ours = Q(workload_uid__in=[row.workload_uid for row in rows if row.workload_uid])
    foreign = Q(owner_uid__in=[row.uid for row in rows if not row.workload_uid])
    pods = Pod.objects.filter(ours | foreign, gpus__gt=0, phase="Running")
    columns = ("node_name", "namespace", "name", "workload_uid", "owner_uid")
    owners = {
        (node, namespace, name): owner_uid or str(workload_uid)
        for node, namespace, name, workload_uid, owner_uid in pods.values_list(*columns)
    }
    devices = defaultdict(list)
    for nodes in in_batches(sorted({node for node, _, _ in owners})):
        for node, reading in sorted(current_readings(nodes).items()):
            for device in reading.devices:
                for namespace, pod in {(user.namespace, user.pod) for user in device.users}:
                    if owner := owners.get((node, namespace, pod)):
                        devices[owner].append({"pod": pod, "node": node, **device_figures(device)})
    return devices
