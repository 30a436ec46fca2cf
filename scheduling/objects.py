"""Queues, priority classes and preemptions as API replies."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field

from cellwright.common.durations import format_time
from controlplane.foundation.replies import (
    NodeGpus,
    Object,
    Reply,
    Stored,
    Time,
    Uid,
    Verbatim,
    manifest,
    metadata_of,
    with_example,
)
from controlplane.foundation.schema import Json
from scheduling import models
from scheduling.columns import StoredSlot
from scheduling.specs import PriorityClassSpec, QueueSpec

EXAMPLE = manifest(
    "Queue", "research", {"quota": [{"gpuModel": "h100", "gpus": 8}], "teams": ["research"]}
)
_EXAMPLE_STATUS = {
    "quotaGpus": 8,
    "quotaByModel": {"h100": 8},
    "usedGpus": 8,
    "borrowedGpus": 0,
    "shortfallGpus": 0,
    "pending": 2,
    "namespaces": ["research"],
}


class QueueStatus(Reply):
    quota_gpus: int | None = Field(description="Null until the cluster has been listed.")
    quota_by_model: dict[str, int] | None
    used_gpus: int
    borrowed_gpus: int
    shortfall_gpus: int | None = Field(description="In its quota, but Bad or held by foreign pods.")
    pending: int
    namespaces: list[str]


class Queue(Object):
    model_config = with_example(EXAMPLE | {"status": _EXAMPLE_STATUS})

    kind: Literal["Queue"] = "Queue"
    spec: Annotated[Json, Verbatim(QueueSpec)]
    status: QueueStatus


def queue_object(queue: models.Queue) -> Queue:
    figures = queue.status  # empty until the scheduler has seen the queue
    return Queue(
        metadata={
            **metadata_of(queue, generation=queue.version),
            "labels": queue.labels,
            "annotations": queue.annotations,
        },
        spec=queue.settings.dump(),
        status=QueueStatus(
            quota_gpus=figures.get("quotaGpus"),
            quota_by_model=figures.get("quotaByModel"),
            used_gpus=figures.get("usedGpus", 0),
            borrowed_gpus=figures.get("borrowedGpus", 0),
            shortfall_gpus=figures.get("shortfallGpus"),
            pending=figures.get("pending", 0),
            namespaces=queue.namespaces,
        ),
    )


class PriorityClass(Object):
    kind: Literal["PriorityClass"] = "PriorityClass"
    spec: Annotated[Json, Verbatim(PriorityClassSpec)]


def priority_class_object(row: models.PriorityClass) -> PriorityClass:
    spec = {"value": row.value, "description": row.description}
    if row.kueue_value is not None:
        spec["kueueValue"] = row.kueue_value
    return PriorityClass(metadata=metadata_of(row, generation=row.version), spec=spec)


class PreemptionSpec(Reply):
    victim: Uid
    victim_title: str = Field(alias="victimName")
    victim_queue: str | None
    preemptor: Uid | None
    preemptor_title: str | None = Field(alias="preemptorName")
    preemptor_queue: str | None
    reason: str = Field(examples=["Borrowed", "Priority", "Idle"])
    message: str
    gpus: int
    placement: Stored[list[NodeGpus]]
    requeue: bool
    report_only: bool
    grace_period: str | None = Field(examples=["30s"])
    evidence: Json = Field(description="The figures behind the decision; they vary by reason.")


class PreemptionStatus(Reply):
    phase: Literal["InProgress", "Finished", "Abandoned", "Reported"]
    finished_at: Time | None


class Preemption(Object):
    kind: Literal["Preemption"] = "Preemption"
    spec: PreemptionSpec
    status: PreemptionStatus


def preemption_object(row: models.Preemption) -> Preemption:
    uid = str(row.uid)
    grace_period = None if row.grace_seconds is None else f"{row.grace_seconds}s"
    return Preemption(
        metadata={"name": uid, "uid": uid, "creationTimestamp": format_time(row.created_at)},
        spec=PreemptionSpec.of(row, placement=placement(row.slots), grace_period=grace_period),
        status=PreemptionStatus(phase=_phase(row), finished_at=row.finished_at),
    )


def placement(slots: list[StoredSlot]) -> list[NodeGpus]:
    """Sum the slots' GPUs by node."""
    gpus: Counter[str] = Counter()
    for slot in slots:
        gpus[slot["node"]] += slot["gpus"]
    return [{"node": node, "gpus": count} for node, count in sorted(gpus.items())]


def _phase(row: models.Preemption) -> str:
    if row.report_only:
        return "Reported"
    if "abandoned" in row.evidence:
        return "Abandoned"
    return "Finished" if row.finished_at else "InProgress"
