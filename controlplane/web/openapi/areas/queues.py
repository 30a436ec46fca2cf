"""Queues and their quotas, priority classes, resource profiles, and preemptions."""

from typing import Annotated, Literal

from pydantic import Field

from controlplane.foundation.schema import Duration, Json
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import (
    Fault,
    Manifest,
    NodeGpus,
    Object,
    Reply,
    Time,
    Uid,
    document,
    with_example,
)
from scheduling.specs import PriorityClassSpec, QueueSpec
from workloads.profiles.spec import ProfileSpec

_SPEC = {"quota": [{"gpuModel": "h100", "gpus": 8}], "teams": ["research"]}
_PATCH = {"spec": {"quota": [{"gpuModel": "h100", "cells": {"level": "node", "count": 2}}]}}
_STATUS = {
    "quotaGpus": 8,
    "quotaByModel": {"h100": 8},
    "usedGpus": 8,
    "borrowedGpus": 0,
    "shortfallGpus": 0,
    "pending": 2,
    "namespaces": ["research"],
}


class QueueManifest(Manifest):
    kind: Literal["Queue"]
    spec: QueueSpec


class QueueStatus(Reply):
    quota_gpus: int | None = Field(description="Null until the cluster has been listed.")
    quota_by_model: dict[str, int] | None
    used_gpus: int
    borrowed_gpus: int
    shortfall_gpus: int | None = Field(description="Promised, but Bad or held by foreign pods.")
    pending: int
    namespaces: list[str]


class Queue(Object):
    model_config = with_example(document("Queue", "research", _SPEC, status=_STATUS))

    kind: Literal["Queue"]
    spec: QueueSpec
    status: QueueStatus


class VirtualCellStatus(Reply):
    gpu_model: str
    level: str
    gpus: int
    used_gpus: int
    zone: str | None
    nodes: list[str] = Field(description="Empty while it is bound to no hardware.")
    pinned: str | None
    healthy: bool


class NewBorrower(Reply):
    uid: Uid
    name: str
    gpus: int


class QuotaPreview(Reply):
    errors: list[Fault] = Field(description="Why the edit would be refused.")
    quota_gpus: int | None
    shortfall_gpus: int | None
    cells: list[VirtualCellStatus]
    left_gpus: dict[str, int] | None = Field(description="By model, those promised to nobody.")
    new_borrowers: list[NewBorrower] = Field(description="Guaranteed now, and then borrowed.")


class PriorityClassManifest(Manifest):
    kind: Literal["PriorityClass"]
    spec: PriorityClassSpec


class PriorityClass(Object):
    kind: Literal["PriorityClass"]
    spec: PriorityClassSpec


class ResourceProfileManifest(Manifest):
    kind: Literal["ResourceProfile"]
    spec: ProfileSpec


class ResourceProfile(Object):
    kind: Literal["ResourceProfile"]
    spec: ProfileSpec


class PreemptionSpec(Reply):
    victim: Uid
    victim_name: str
    victim_queue: str | None
    preemptor: Uid | None
    preemptor_name: str | None
    preemptor_queue: str | None
    reason: str = Field(examples=["Borrowed", "Priority", "Idle"])
    message: str
    gpus: int
    placement: list[NodeGpus]
    requeue: bool
    report_only: bool
    grace_period: Duration | None
    evidence: Json = Field(description="The figures behind the decision; they vary by reason.")


class PreemptionStatus(Reply):
    phase: Literal["InProgress", "Finished", "Abandoned", "Reported"]
    finished_at: Time | None


class Preemption(Object):
    kind: Literal["Preemption"]
    spec: PreemptionSpec
    status: PreemptionStatus


HivedSpec = Annotated[Json, Field(description="The content of a HiveD configuration file.")]


class HivedConfigManifest(Manifest):
    kind: Literal["HivedConfig"]
    spec: HivedSpec


class HivedConfigStatus(Reply):
    nodes: int
    gpus: int
    queues: dict[str, str] = Field(description="The queue of each virtual cluster.")


class HivedConfig(Object):
    kind: Literal["HivedConfig"]
    spec: HivedSpec
    status: HivedConfigStatus


OPERATIONS = [
    Operation("GET queues/", "listQueues", "List queues", Page(Queue)),
    Operation(
        "POST queues/",
        "createQueue",
        "Create a queue",
        Queue,
        body=QueueManifest,
        example=document("Queue", "research", _SPEC),
        statuses=(200, 201),
    ),
    Operation("GET queues/{name}/", "getQueue", "Read a queue", Queue),
    Operation(
        "PATCH queues/{name}/", "editQueue", "Edit a queue", Queue, QueueManifest, example=_PATCH
    ),
    Operation("DELETE queues/{name}/", "deleteQueue", "Delete a queue with no unfinished work"),
    Operation(
        "GET queues/{name}/cells/",
        "listQueueCells",
        "List its quota's cells",
        Page(VirtualCellStatus),
    ),
    Operation(
        "POST queues/{name}/preview/",
        "previewQuota",
        "Say what a PATCH with this body would do",
        QuotaPreview,
        body=QueueManifest,
        is_patch=True,
        optional_body=True,
        example=_PATCH,
        description="It changes nothing, and the queue need not exist.",
    ),
    Operation(
        "GET priority-classes/", "listPriorityClasses", "List priority classes", Page(PriorityClass)
    ),
    Operation(
        "GET priority-classes/{name}/", "getPriorityClass", "Read a priority class", PriorityClass
    ),
    Operation("DELETE priority-classes/{name}/", "deletePriorityClass", "Delete a priority class"),
    Operation(
        "GET resource-profiles/", "listResourceProfiles", "List profiles", Page(ResourceProfile)
    ),
    Operation(
        "GET resource-profiles/{name}/", "getResourceProfile", "Read a profile", ResourceProfile
    ),
    Operation("DELETE resource-profiles/{name}/", "deleteResourceProfile", "Delete a profile"),
    Operation(
        "GET preemptions/", "listPreemptions", "List preemptions, newest first", Page(Preemption)
    ),
    Operation("GET preemptions/{uid}/", "getPreemption", "Read a preemption", Preemption),
]
