"""What the holder of a claim that Kueue admits tells the scheduler. Pure."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Shortage(StrEnum):
    """What a waiting claim lacks, of the things that stopping other work could give it."""

    NOTHING = ""
    QUOTA = "quota"  # Kueue has not admitted it
    ROOM = "room"  # Kueue has, and kube-scheduler finds no node for some of its pods


@dataclass(frozen=True, slots=True)
class Assignment:
    """A pod that holds a node."""

    pod_set: str
    index: int
    node: str


@dataclass(frozen=True, slots=True)
class Report:
    resource: str = ""  # the GPU resource that its pods ask for
    admitted_at: datetime | None = None
    assignments: tuple[Assignment, ...] = ()
    lacks: Shortage = Shortage.NOTHING
    reason: str = "Queued"  # while it is not admitted
    message: str = "Waiting for Kueue."
