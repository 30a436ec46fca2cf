"""The shapes of the workloads' JSON columns. Most of them also appear in the API's replies."""

from typing import Literal

from typing_extensions import TypedDict

from controlplane.foundation.replies import Uid

PodProgress = Literal["Scheduling", "Initializing", "Running", "Unavailable"]


class PodCondition(TypedDict):
    type: str
    status: str
    reason: str | None
    message: str | None


class PodSummary(TypedDict):
    name: str
    node: str | None
    podSet: str | None
    phase: str
    progress: PodProgress
    conditions: list[PodCondition]
    exitCode: int | None
    reason: str | None
    message: str | None
    gone: bool


class AdoptedObject(TypedDict):
    kind: str
    name: str
    uid: Uid | None


class StopRequest(TypedDict):
    reason: str
    message: str
