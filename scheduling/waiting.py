"""Why a claim or a workload waits, as it is stored and as the API shows it."""

from collections.abc import Iterable

from typing_extensions import TypedDict


class Waiting(TypedDict):
    reason: str
    message: str
    blockedBy: list[str]  # the uids of the holders and foreign owners that are in its way


def waiting_for(reason: str, message: str, blocked_by: Iterable[str] = ()) -> Waiting:
    return {"reason": reason, "message": message, "blockedBy": list(blocked_by)}
