"""The shapes of the workloads' JSON columns. Most of them also appear in the API's replies."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from controlplane.foundation.replies import Uid

REASON_LENGTH = 64

PodProgress = Literal["Scheduling", "Initializing", "Running", "Unavailable"]


class AttemptSlot(TypedDict):
    """Where one pod of an attempt runs. A copy of a claim's slot has its further keys too."""

    podSet: str
    index: int
    node: str
    gpus: int
    resource: NotRequired[str]
    requests: NotRequired[dict[str, int]]
    claim: NotRequired[str]  # the extra claim by which an adopted Job has grown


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
