"""Jobs and services, their logs and their volumes."""

from typing import Literal

from pydantic import Field

from controlplane.cluster.settings_spec import IdlePolicy
from controlplane.foundation.schema import Json
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import (
    Condition,
    Manifest,
    NodeGpus,
    Object,
    Rendered,
    Reply,
    Time,
    Uid,
    document,
    with_example,
)
from workloads.phases import Phase
from workloads.spec import WorkloadSpec

SPEC = {"image": "example/train:1", "entrypoint": "python train.py", "gpus": 8}
EXAMPLE = document("Workload", "train", SPEC)


class WorkloadManifest(Manifest):
    kind: Literal["Workload"]
    spec: WorkloadSpec


class Waiting(Reply):
    reason: str = Field(examples=["QuotaInUse", "NoSpareGpus", "Fragmented"])
    message: str
    position: int | None = Field(description="In its queue's line, counted from 1.")
    blocked_by: list[Uid]


class Idleness(Reply):
    since: Time
    deadline: Time | None
    policy: IdlePolicy | None
    report_only: bool
    message: str


class PodCondition(Reply):
    type: str
    status: str
    reason: str | None
    message: str | None


class PodSummary(Reply):
    name: str
    node: str | None
    pod_set: str | None
    phase: str
    progress: Literal["Scheduling", "Initializing", "Running", "Unavailable"]
    conditions: list[PodCondition]
    exit_code: int | None
    reason: str | None
    message: str | None
    gone: bool


class Attempt(Reply):
    attempt: int
    nodes: list[str]
    placed_time: Time | None
    start_time: Time | None
    end_time: Time | None
    reason: str | None
    message: str | None


class AdoptedObject(Reply):
    kind: str
    name: str
    uid: Uid | None


class WorkloadStatus(Reply):
    phase: Phase
    reason: str | None
    message: str | None
    conditions: list[Condition]
    waiting: Waiting | None = Field(description="Null unless it waits.")
    gpus: int
    placement: list[NodeGpus]
    guaranteed: bool | None = Field(description="False while it borrows.")
    attempts: int
    start_time: Time | None
    completion_time: Time | None
    duration: int | None = Field(description="Seconds since it started, until it ended.")
    utilization: float | None = Field(description="Of its GPUs, in percent.")
    idle: Idleness | None
    adopted: AdoptedObject | None = Field(None, description="What another controller made.")
    ready_replicas: int | None = Field(None, description="Of a service.")
    pods: list[PodSummary] | None = Field(None, description="Only when read by its uid.")
    history: list[Attempt] | None = Field(None, description="Only when read by its uid.")


_STATUS: Json = {
    **dict.fromkeys(("guaranteed", "startTime", "completionTime", "duration", "utilization")),
    "phase": "PENDING",
    "reason": "Queued",
    "message": "Waiting for the scheduler.",
    "conditions": [],
    "waiting": {
        "reason": "Queued",
        "message": "Waiting for the scheduler.",
        "position": 1,
        "blockedBy": [],
    },
    "gpus": 8,
    "placement": [],
    "attempts": 0,
    "idle": None,
}
_METADATA = {"namespace": "default", "uid": "0b7c6a1e-5f0d-4c53-9a39-3d1f6f1f2a10", "owner": "ci"}


class Workload(Object):
    model_config = with_example(
        document("Workload", "train", SPEC, metadata=_METADATA, status=_STATUS)
    )

    kind: Literal["Workload"]
    spec: WorkloadSpec
    status: WorkloadStatus
    rendered: Rendered = None


class Event(Reply):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str
    time: Time


class VolumeStatus(Reply):
    queue: str | None
    used_by: list[Uid] = Field(description="Unfinished workloads.")
    deleting: bool


class WorkloadVolume(Object):
    kind: Literal["Volume"]
    status: VolumeStatus


class UnknownObject(Reply):
    kind: str
    namespace: str
    name: str
    uid: Uid
    creation_timestamp: Time | None


OPERATIONS = [
    Operation("GET workloads/", "listWorkloads", "List workloads, newest first", Page(Workload)),
    Operation(
        "POST workloads/",
        "submitWorkload",
        "Submit a workload",
        Workload,
        body=WorkloadManifest,
        example=EXAMPLE,
        statuses=(200, 201),
        description="A name is unique among the unfinished workloads of a namespace: the same spec "
        "again gives 200 and the existing one, another spec 409. What can never run as written "
        "is refused; what only has to wait is accepted.",
    ),
    Operation("GET workloads/{uid}/", "getWorkload", "Read a workload, with its pods", Workload),
    Operation(
        "PATCH workloads/{uid}/",
        "editWorkload",
        "Edit an unfinished workload",
        Workload,
        body=WorkloadManifest,
        example={"spec": {"priority": 100}},
    ),
    Operation(
        "DELETE workloads/{uid}/",
        "deleteWorkload",
        "Stop a workload and forget it",
        description="Its usage stays, and so do its volumes unless `volumes` is true.",
    ),
    Operation(
        "POST workloads/{uid}/cancel/",
        "cancelWorkload",
        "Stop a workload, and keep its history",
        Workload,
    ),
    Operation(
        "GET workloads/{uid}/logs/",
        "getWorkloadLogs",
        "Read or follow its logs",
        other_replies={"text/plain": "step 1 loss 2.31\n"},
        description="Where there are several pods, each line starts with its pod's name.",
    ),
    Operation("GET workloads/{uid}/events/", "listWorkloadEvents", "List its events", Page(Event)),
    Operation(
        "GET volumes/", "listVolumes", "List the volumes made for workloads", Page(WorkloadVolume)
    ),
    Operation("GET volumes/{uid}/", "getVolume", "Read a volume", WorkloadVolume),
    Operation("DELETE volumes/{uid}/", "deleteVolume", "Delete a volume and its data"),
    Operation(
        "GET unknown-objects/",
        "listUnknownObjects",
        "List this installation's Kubernetes objects that its database does not know",
        Page(UnknownObject),
    ),
]
