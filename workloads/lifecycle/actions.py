"""What a decision asks for. Each can be done twice without harm."""

from collections.abc import Sequence
from dataclasses import dataclass

from controlplane.foundation.schema import Json
from scheduling.kueue.reports import Report
from workloads.lifecycle.records import Bundle, Progress, Reason, Ref

# Calls to the cluster. They are made after the decision is stored, and answer in their records.


@dataclass(frozen=True, slots=True)
class Create:
    bundle: Bundle
    objects: Sequence[Json]
    update: bool = False  # bring one that exists up to date


@dataclass(frozen=True, slots=True)
class Pin:
    pod: str
    patch: Json


@dataclass(frozen=True, slots=True)
class Inquire:
    """Read Kubernetes' events about these objects, into the bundle's complaint."""

    bundle: Bundle
    uids: Sequence[str]


@dataclass(frozen=True, slots=True)
class CheckVolumes:
    progress: Progress
    claim_names: Sequence[str]


@dataclass(frozen=True, slots=True)
class KeepLogs:
    bundle: Bundle
    attempt: int
    pods: Sequence[tuple[str, str | None]]  # pod, container


@dataclass(frozen=True, slots=True)
class Remove:
    """Delete objects, then the attempt's unfinished pods. Marks the bundle when none is left."""

    bundle: Bundle
    refs: Sequence[Ref]
    attempt: int | None = None
    grace_seconds: int | None = None
    lost_nodes: Sequence[str] = ()  # pods there will never answer
    logs: KeepLogs | None = None
    disruption: Reason | None = None  # set on each pod first, for a controller that is not ours
    done_at: int | None = None  # with this many pods succeeded, say so and delete nothing
    suspending: bool = False  # another's Job, which must not count these pods as failed


@dataclass(frozen=True, slots=True)
class PatchJob:
    """Gate, resume or suspend an adopted Job."""

    bundle: Bundle
    name: str
    patch: Json


@dataclass(frozen=True, slots=True)
class EmitEvent:
    """Post a Kubernetes event, for an owner who looks with kubectl."""

    about: Ref
    what: Reason
    warning: bool = False


ClusterAction = PatchJob | EmitEvent | Create | Pin | Inquire | CheckVolumes | KeepLogs | Remove


# Changes to claims. They are stored with the decision.


@dataclass(frozen=True, slots=True)
class Submit:
    uid: str


@dataclass(frozen=True, slots=True)
class Grow:
    """Submit a claim for one more pod of a gang that runs."""

    uid: str
    beside: Json  # one of the gang's slots


@dataclass(frozen=True, slots=True)
class GiveBack:
    """Free some slots of a claim that goes on running."""

    uid: str
    indices: Sequence[int]


@dataclass(frozen=True, slots=True)
class Requeue:
    """Wait again in the old turn, with today's demand."""

    uid: str
    keep_nodes: bool = False
    avoid_nodes: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Release:
    uid: str


@dataclass(frozen=True, slots=True)
class SetDuration:
    uid: str
    seconds: float | None  # from its placement until it is overdue


@dataclass(frozen=True, slots=True)
class Delegate:
    """Submit a claim that Kueue admits."""

    uid: str
    report: Report
    priority_class: str


@dataclass(frozen=True, slots=True)
class ReportClaim:
    uid: str
    report: Report


@dataclass(frozen=True, slots=True)
class RecordEviction:
    """Show an eviction by Kueue as a preemption."""

    uid: str
    reason: str  # Kueue's
    message: str
    preemptor: str  # the uid of a Job or a pod, if Kueue named one
    requeue: bool


ClaimAction = (
    Submit
    | Grow
    | GiveBack
    | Requeue
    | Release
    | SetDuration
    | Delegate
    | ReportClaim
    | RecordEviction
)
