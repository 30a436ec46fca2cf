"""When the watcher stores what it has heard. Pure.

A pod changes half a dozen times as it starts, and only while it is gated does anything wait for
us. Storing the rest together spares a commit and a reconcile for each, just when Kubernetes is
busy with that pod.
"""

import math

from controlplane.cluster.watcher.feed import Seen, Update
from controlplane.foundation.schema import Json

ROUTINE_SECONDS = 0.2  # how long news waits that holds nothing up
LONGEST_SECONDS = 2.0  # and under load
_WAIT_FOR_COST = 20  # so that such news takes a twentieth of the watcher's time
# A Job makes its pods in growing batches, and then writes its status. They are pinned together.
NEXT_POD_SECONDS = 0.05


class Urgency:
    def __init__(self) -> None:
        self._quiet_until = -math.inf  # for routine news, after a commit that was slow
        self._deadline = self._gang_at = math.inf

    @property
    def store_at(self) -> float:
        return min(self._deadline, self._gang_at)

    def note(self, update: Update, now: float) -> None:
        routinely = max(now + ROUTINE_SECONDS, self._quiet_until)
        if not (isinstance(update, Seen) and _is_starting(update)):
            self._deadline = now
        elif update.kind == "Job":
            has_made_its_pods = update.columns["status"] and self._gang_at < math.inf
            self._no_later_than(now if has_made_its_pods else routinely)
        elif not update.columns["gates"]:
            self._no_later_than(routinely)
        elif _is_of_a_job(update.columns):
            self._gang_at = now + NEXT_POD_SECONDS
            self._no_later_than(now + ROUTINE_SECONDS)
        else:
            self._deadline = now

    def note_stored(self, began: float, now: float) -> None:
        self._quiet_until = now + min((now - began) * _WAIT_FOR_COST, LONGEST_SECONDS)
        self._deadline = self._gang_at = math.inf

    def _no_later_than(self, moment: float) -> None:
        self._deadline = min(self._deadline, moment)


def _is_starting(seen: Seen) -> bool:
    """Our own Job or pod, with no sign of an end."""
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
