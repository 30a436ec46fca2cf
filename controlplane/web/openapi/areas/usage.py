"""What holds GPUs, how busy it keeps them, and what that has cost."""

from datetime import date
from typing import Literal

from pydantic import Field

from controlplane.cluster.settings_spec import Aggregation, IdlePolicy
from controlplane.foundation.schema import Duration
from controlplane.web.openapi.areas.nodes import DeviceFigures
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import Condition, Object, Reply, Time, Uid


class OwnerReference(Reply):
    api_version: str
    kind: str
    name: str
    uid: Uid


class ResolvedIdlePolicy(Reply):
    enabled: bool
    source: str | None = Field(description="The scope that opted it in or out.")
    threshold: float
    grace_period: Duration
    policy: IdlePolicy
    aggregation: Aggregation
    ttl: Duration
    report_only: bool


class GpuWorkloadSpec(Reply):
    workload_ref: OwnerReference
    foreign: bool = Field(description="Cellwright did not start it.")
    queue: str | None
    gpus: int
    gpu_resources: dict[str, int]
    idle: ResolvedIdlePolicy


class HeldDevice(DeviceFigures):
    pod: str
    node: str


class IdlePreemption(Reply):
    uid: Uid
    preempted_for: str | None
    reason: str
    message: str
    time: Time


class GpuWorkloadStatus(Reply):
    phase: Literal[
        "PendingGpu", "PendingOther", "Active", "Idle", "Preempting", "Preempted", "Deleted"
    ]
    message: str
    conditions: list[Condition]
    owner_chain: list[OwnerReference]
    utilization: float | None
    devices: list[HeldDevice]
    idle_since: Time | None
    deadline: Time | None
    protected: str | None = Field(description="Why it is never stopped for being idle.")
    preemption: IdlePreemption | None
    ended_at: Time | None
    expires_at: Time | None


class GpuWorkload(Object):
    kind: Literal["GpuWorkload"]
    spec: GpuWorkloadSpec
    status: GpuWorkloadStatus


class UtilizationSample(Reply):
    time: Time
    utilization: float | None


class UsageRow(Reply):
    """It has the keys that `groupBy` asks for."""

    queue: str | None = None
    team: str | None = None
    user: str | None = None
    namespace: str | None = None
    workload: str | None = None
    uid: Uid | None = None
    gpu_model: str | None = None
    day: date | None = None
    allocated_gpu_hours: float
    busy_gpu_hours: float
    idle_gpu_hours: float
    unmeasured_gpu_hours: float
    guaranteed_gpu_hours: float
    borrowed_gpu_hours: float
    foreign_gpu_hours: float
    unpriced_gpu_hours: float
    cost: float | None
    currency: str | None


class UsagePage(Reply):
    items: list[UsageRow]
    next: str | None
    since: date
    until: date


class Exporter(Reply):
    url: str
    kind: Literal["listed", "discovered", "prometheus"]
    node: str | None
    gpus: int | None
    error: str | None
    since: Time | None
    scraped_at: Time | None
    seconds: float | None


OPERATIONS = [
    Operation(
        "GET gpu-workloads/",
        "listGpuWorkloads",
        "List everything that holds GPUs, whoever started it",
        Page(GpuWorkload),
    ),
    Operation(
        "GET gpu-workloads/{key}/", "getGpuWorkload", "Read one, by uid or name", GpuWorkload
    ),
    Operation(
        "GET gpu-workloads/{key}/history/",
        "getGpuWorkloadHistory",
        "Read its utilisation over time",
        Page(UtilizationSample),
    ),
    Operation(
        "GET usage/",
        "getUsage",
        "Sum GPU-hours and their cost",
        UsagePage,
        other_replies={"text/csv": "queue,allocatedGpuHours\nresearch,12.5\n"},
        description="Days are in UTC. By default it covers the last 30, by queue.",
    ),
    Operation("GET exporters/", "listExporters", "List the sources of readings", Page(Exporter)),
]
