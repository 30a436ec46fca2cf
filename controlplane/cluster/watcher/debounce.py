"""Decides when the watcher commits its batch. Pure.

A starting pod changes about six times, but waits for us only while it is gated. Batching the other
updates saves a commit and a reconcile for each.
"""

import math

from controlplane.cluster.watcher.feed import Seen, Update
from controlplane.foundation.schema import Json

ROUTINE_SECONDS = 0.2  # the delay for an update that nothing is waiting on
MAX_SECONDS = 2.0  # the most that this delay grows to under load
_WAIT_FOR_COST = 20  # so that such updates take 1/20 of the watcher's time
# A Job creates its pods in batches. Wait this long for the next, to pin them together.
NEXT_POD_SECONDS = 0.05


class Debouncer:
    def __init__(self) -> None:
        self._quiet_until = -math.inf  # delays routine updates after a slow commit
        self._deadline = self._gang_at = math.inf

    @property
    def store_at(self) -> float:
        return min(self._deadline, self._gang_at)

    def note(self, update: Update, now: float) -> None:
        routine_at = max(now + ROUTINE_SECONDS, self._quiet_until)
        if not (isinstance(update, Seen) and _is_starting(update)):
            self._deadline = now
        elif update.kind == "Job":
            has_made_its_pods = update.columns["status"] and self._gang_at < math.inf
            self._no_later_than(now if has_made_its_pods else routine_at)
        elif not update.columns["gates"]:
            self._no_later_than(routine_at)
        elif _is_of_a_job(update.columns):
            self._gang_at = now + NEXT_POD_SECONDS
            self._no_later_than(now + ROUTINE_SECONDS)
        else:
            self._deadline = now

    def note_stored(self, began: float, now: float) -> None:
        self._quiet_until = now + min((now - began) * _WAIT_FOR_COST, MAX_SECONDS)
        self._deadline = self._gang_at = math.inf

    def _no_later_than(self, moment: float) -> None:
        self._deadline = min(self._deadline, moment)


def _is_starting(seen: Seen) -> bool:
    """Whether it is our own Job or pod, and is neither finished nor being deleted."""
    columns = seen.columns
    if seen.kind not in ("Job", "Pod") or seen.deleted:
        return False
    if not columns["workload_uid"] or columns["deleting_at"]:
        return False
    if seen.kind == "Job":
        return not columns["status"].get("conditions")
    return columns["phase"] in ("Pending", "Running")


def _is_of_a_job(pod: Json) -> bool:
    return bool(pod["controller"] and pod["controller"]["kind"] == "Job")
