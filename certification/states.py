"""The words for how far a run has come, and how it ended."""

from datetime import datetime
from enum import StrEnum

from controlplane.foundation.conditions import with_condition
from controlplane.foundation.schema import Choice, Json

CANCELLED = "Cancelled"


class Phase(Choice):
    PENDING = "Pending"  # a Workflow whose turn has not come
    IN_PROGRESS = "InProgress"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Result(StrEnum):
    RUNNING = "RUNNING"
    PASSED = "PASSED"
    INCOMPLETE = "INCOMPLETE"  # passed, but some nodes of the target were excluded
    FAILED = "FAILED"


class Outcome(StrEnum):
    """What a finished Job says about its nodes."""

    PASSED = "Passed"
    FAILED = "Failed"
    UNMEASURED = "Unmeasured"  # no pass, but no evidence against the hardware either
    NOT_RUN = "NotRun"  # nothing at all


class Standing(Choice):
    """What a finished Workflow says about one node."""

    PASSED = "Passed"
    SUSPECT = "Suspect"  # it failed, but only in company or for lack of data
    FAILED = "Failed"


def phase_conditions(
    conditions: list[Json], phase: Phase, reason: str, message: str, now: datetime
) -> list[Json]:
    """InProgress, Succeeded and Failed, of which at most one is true."""
    for each in (Phase.IN_PROGRESS, Phase.SUCCEEDED, Phase.FAILED):
        why = (reason, message) if each is phase else ("NotApplicable", "")
        conditions = with_condition(conditions, each.value, each is phase, *why, now)
    return conditions
