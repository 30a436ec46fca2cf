"""GpuWorkloads as API replies, and what they add to a workload's reply."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import Field

from cellwright.common.durations import format_time
from controlplane.cluster.columns import OwnerReference
from controlplane.cluster.metrics.readings import current_readings
from controlplane.cluster.models import Pod
from controlplane.cluster.objects import DeviceFigures
from controlplane.cluster.settings_spec import IdlePolicy
from controlplane.foundation.queries import in_batches, prepared
from controlplane.foundation.replies import Condition, Object, Reply, Stored, Time
from workloads.utilization import models
from workloads.utilization.columns import IdlePreemption, ResolvedIdlePolicy


def measured(uids: list[str]) -> dict[str, models.GpuWorkload]:
    """By uid, the rows of those workloads that have a current reading."""
    return {row.uid: row for row in _measured(uids, timezone.now())}


@prepared
def _measured(uids: list[str], now: datetime) -> QuerySet[models.GpuWorkload]:
    return models.GpuWorkload.objects.measured(now).filter(uid__in=uids).defer("recent")


class Idleness(Reply):
    since: Time
    deadline: Time | None
    policy: IdlePolicy | None
    report_only: bool
    message: str


def idleness(row: models.GpuWorkload) -> Idleness | None:
    if row.idle_since is None or not row.is_measured:
        return None
    return Idleness(
        since=row.idle_since,
        deadline=row.deadline,
        policy=row.policy["policy"] if row.deadline else None,
        report_only=row.policy["reportOnly"],
        message=row.message,
    )


class GpuWorkloadSpec(Reply):
    workload_ref: Stored[OwnerReference]
    foreign: bool = Field(description="Cellwright did not start it.")
    queue: str | None
    gpus: int
    gpu_resources: dict[str, int]
    idle: Stored[ResolvedIdlePolicy]


class DeviceHolder(Reply):
    pod: str
    node: str


class HeldDevice(DeviceFigures, DeviceHolder):
    pass


class GpuWorkloadStatus(Reply):
    phase: Literal[
        "PendingGpu", "PendingOther", "Active", "Idle", "Preempting", "Preempted", "Deleted"
    ]
    message: str
    conditions: Stored[list[Condition]]
    owner_chain: Stored[list[OwnerReference]]
    utilization: float | None
    devices: list[HeldDevice]
    idle_since: Time | None
    deadline: Time | None
    protected: str | None = Field(description="Why it is never stopped for being idle.")
    preemption: Stored[IdlePreemption | None]
    ended_at: Time | None
    expires_at: Time | None


class GpuWorkload(Object):
    kind: Literal["GpuWorkload"] = "GpuWorkload"
    spec: GpuWorkloadSpec
    status: GpuWorkloadStatus


def gpu_workload_objects(rows: Sequence[models.GpuWorkload]) -> list[GpuWorkload]:
    devices = _devices([row for row in rows if row.is_measured])
    return [_gpu_workload(row, devices[row.uid]) for row in rows]


def _gpu_workload(row: models.GpuWorkload, devices: list[HeldDevice]) -> GpuWorkload:
    idle = idleness(row)
    return GpuWorkload(
        metadata={
            "name": row.name,
            "namespace": row.namespace,
            "uid": row.uid,
            "owner": row.user or None,
            "creationTimestamp": format_time(row.created_at),
        },
        spec=GpuWorkloadSpec.of(
            row,
            workload_ref=row.root,
            foreign=row.workload_uid is None,
            gpu_resources=row.resources,
            idle=row.policy,
        ),
        status=GpuWorkloadStatus.of(
            row,
            conditions=row.conditions if row.is_measured else [],
            owner_chain=row.chain,
            utilization=row.utilization if row.is_measured else None,
            devices=devices,
            idle_since=idle and idle.since,
            deadline=idle and idle.deadline,
        ),
    )


def _devices(rows: Sequence[models.GpuWorkload]) -> dict[str, list[HeldDevice]]:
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
                        devices[owner].append(HeldDevice.of(device, pod=pod, node=node))
    return devices
