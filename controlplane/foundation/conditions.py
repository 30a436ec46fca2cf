"""Kubernetes-style conditions, kept in their public form."""

from datetime import datetime

from cellwright.common.durations import format_time
from controlplane.foundation.schema import Json


def find_condition(conditions: list[Json], type_: str) -> Json | None:
    return next((condition for condition in conditions if condition["type"] == type_), None)


def is_true(conditions: list[Json], type_: str) -> bool:
    condition = find_condition(conditions, type_)
    return condition is not None and condition["status"] == "True"


def with_condition(
    conditions: list[Json], type_: str, status: bool, reason: str, message: str, now: datetime
) -> list[Json]:
    """Merge by type. The transition time moves only when the status does."""
    old = find_condition(conditions, type_)
    unmoved = old is not None and old["status"] == str(status)
    new = {
        "type": type_,
        "status": str(status),
        "reason": reason,
        "message": message,
        "lastTransitionTime": old["lastTransitionTime"] if old and unmoved else format_time(now),
    }
    return [new if each is old else each for each in conditions] if old else [*conditions, new]
