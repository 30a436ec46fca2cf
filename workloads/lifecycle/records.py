"""What is remembered of a workload between decisions.

Stored as JSON by field name: add fields with defaults, and rename none without a migration.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from controlplane.foundation.schema import Json
from workloads.phases import Phase

DOWNLOAD = 0  # stands for the download job where an attempt's number is asked for
NO_INVENTORY = "NoInventory"  # the reason to wait of a workload that came before the first list
BACK_OFF = "BackOff"  # and of one that is to run again shortly


@dataclass(frozen=True, slots=True)
class Reason:
    reason: str
    message: str


@dataclass(slots=True)
class Ref:
    api_version: str
    kind: str
    name: str
    uid: str = ""  # known once the API server has answered
    seen: bool = False  # the watcher has reported it, so its absence means that it is gone
    shared: bool = False  # other workloads may use it too


@dataclass(slots=True)
class Bundle:
    """Kubernetes objects that are made and removed together. Named here before they are made."""

    refs: list[Ref] = field(default_factory=list)
    created_at: datetime | None = None
    removed: bool = False
    succeeded: bool = False  # as the API server said, when it was about to be removed
    logs_kept: bool = False
    error: Reason | None = None  # why the last call about it failed
    asked_at: datetime | None = None  # when that call was made
    # What Kubernetes' events say of a start that is slow, and when they were read.
    complaint: Reason | None = None
    inquired_at: datetime | None = None
    pulling: bool = False  # by those events, an image is being pulled just now
    excerpts: dict[str, str] = field(default_factory=dict)  # by pod, its kept log's telling line
    trouble: Reason | None = None  # the fault that keeps it from starting
    trouble_since: datetime | None = None


class NextAction(StrEnum):
    """What follows an attempt."""

    COMPLETE = "complete"
    FAIL = "fail"  # the user's failure: it uses up a retry
    GIVE_UP = "give-up"  # it could not start, and another try would not either
    RESTART = "restart"  # whole, on its healthy nodes
    REQUEUE = "requeue"
    PAUSE = "pause"  # give the GPUs back for a while, then queue again
    RETIRE = "retire"  # overdue or idle
    RELEASE = "release"  # stopped, or scaled down


AGAIN = (NextAction.REQUEUE, NextAction.RESTART, NextAction.PAUSE)  # the work is to run again


@dataclass(slots=True)
class AttemptResult:
    then: NextAction
    reason: str
    message: str
    grace_seconds: int | None = None
    avoid_nodes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Delegation:
    """An attempt that Kueue admits."""

    size: int  # its pods; it has slots only for those that have been bound
    priority: int
    waiting: Reason | None  # None once it is admitted

    @property
    def admitted(self) -> bool:
        return self.waiting is None


@dataclass(slots=True)
class AttemptProgress:
    claim: str
    revision: str
    bundle: Bundle = field(default_factory=Bundle)
    pins: dict[str, int] = field(default_factory=dict)  # pod uid: position in the slots
    pinned_at: datetime | None = None
    unbound_since: datetime | None = None
    failing_since: datetime | None = None  # its Job and its pods disagree on whether it has failed
    first_loss: str = ""  # the first pod to be deleted under it, if none had failed before
    interrupted: bool = False  # that pod was still running, so its exit code says nothing
    has_shell: bool = True  # as it was rendered
    logs_asked: bool = False  # for the message of its failure
    disruption: Reason | None = None  # kept, because an evicted pod is soon gone
    ready: bool = False
    ending: AttemptResult | None = None
    delegation: Delegation | None = None


@dataclass(slots=True)
class AttemptState:
    """An attempt: one placement of a job, or of one replica of a service."""

    number: int
    slots: list[Json]
    placed_at: datetime
    progress: AttemptProgress
    running_at: datetime | None = None
    ended_at: datetime | None = None
    reason: str = ""
    message: str = ""
    pods: list[Json] = field(default_factory=list)

    @property
    def size(self) -> int:
        delegation = self.progress.delegation
        return delegation.size if delegation else len(self.slots)

    @property
    def waits_for_kueue(self) -> Reason | None:
        return self.progress.delegation.waiting if self.progress.delegation else None

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(slot["node"] for slot in self.slots))


@dataclass(slots=True)
class Booking:
    revision: str  # of the demand that the claim holds
    placements: int = 0  # the last one that became an attempt


@dataclass(slots=True)
class VolumeReport:
    at: datetime
    names: list[str] = field(default_factory=list)  # the volume claims that it is about
    blocker: Reason | None = None  # why pods could not mount them
    unbound: list[str] = field(default_factory=list)
    complaint: str = ""  # a provisioner's, about one that is made only for its first pod
    node_terms: list[list[Json]] = field(default_factory=list)  # one list for each bound volume
    read_write_once: list[str] = field(default_factory=list)
    read_write_once_pod: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Leftover:
    attempt: int
    bundle: Bundle


@dataclass(slots=True)
class TerminalStatus:
    phase: Phase
    reason: str
    message: str


@dataclass(slots=True)
class AdoptionState:
    """What has been asked of an adopted Job or pods, and what their owner has been told."""

    request: Bundle = field(default_factory=Bundle)  # the last patch, or the pods to delete
    purpose: str = ""  # of that request
    told: dict[str, str] = field(default_factory=dict)  # by object uid, a digest
    podless_since: datetime | None = None


@dataclass(slots=True)
class Progress:
    generation: int = 1  # the last one that was acted on
    bookings: dict[str, Booking] = field(default_factory=dict)  # by claim uid
    volumes: Bundle = field(default_factory=Bundle)
    volume_report: VolumeReport | None = None
    download: Bundle = field(default_factory=Bundle)
    shared: Bundle = field(default_factory=Bundle)
    shared_digest: str = ""
    companions: Bundle = field(default_factory=Bundle)
    namesake: Bundle = field(default_factory=Bundle)  # an ended Job that has the name of ours
    has_shell: bool = True  # until an attempt has shown that its image has none
    failures: int = 0
    quick_restarts: int = 0  # in a row
    restarted_at: datetime | None = None
    disk_evictions: list[datetime] = field(default_factory=list)
    avoid_nodes: list[str] = field(default_factory=list)  # for the claim that follows a back-off
    retired: int = 0  # replicas that were ended as overdue or idle
    most_ready: int = 0  # replicas that have been ready together; an update takes one of these
    setback: Reason | None = None  # why it gave its GPUs back
    pauses: int = 0
    paused_until: datetime | None = None
    leftovers: list[Leftover] = field(default_factory=list)  # ended Jobs, kept for kubectl
    finale: TerminalStatus | None = None  # how it ends, once its objects are gone
    custody: AdoptionState | None = None  # only of adopted work


@dataclass(slots=True)
class Status:
    phase: Phase
    progress: Progress
    gangs: list[AttemptState]  # the open attempts
    reason: str = ""
    message: str = ""
    conditions: list[Json] = field(default_factory=list)
    waiting: Json | None = None
    placement: list[Json] = field(default_factory=list)
    guaranteed: bool | None = None
    attempts: int = 0
    ready_replicas: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def open_gangs(self) -> list[AttemptState]:
        return [gang for gang in self.gangs if gang.ended_at is None]
