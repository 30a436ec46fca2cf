"""Kubernetes-style conditions, kept in their public form."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar, cast

from cellwright.common.durations import format_time

# One of our own, a `replies.Condition`, or any that Kubernetes has written.
C = TypeVar("C", bound=Mapping[str, Any])


def find_condition(conditions: Sequence[C], type_: str) -> C | None:
    return next((condition for condition in conditions if condition["type"] == type_), None)


def is_true(conditions: Sequence[C], type_: str) -> bool:
    condition = find_condition(conditions, type_)
    return condition is not None and condition["status"] == "True"


def with_condition(
    conditions: Sequence[C], type_: str, status: bool, reason: str, message: str, now: datetime
) -> list[C]:
    """Merge by type. The transition time moves only when the status does."""
    old = find_condition(conditions, type_)
    unmoved = old is not None and old["status"] == str(status)
    fields = {"type": type_, "status": str(status), "reason": reason, "message": message}
    since = old["lastTransitionTime"] if old and unmoved else format_time(now)
    new = cast(C, {**fields, "lastTransitionTime": since})
    return [new if each is old else each for each in conditions] if old else [*conditions, new]
