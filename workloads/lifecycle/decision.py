"""One decision under way: the situation, the status that it updates, and what it asks for."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from controlplane.foundation.conditions import with_condition
from workloads.lifecycle.actions import ClaimAction, ClusterAction
from workloads.lifecycle.observed import ObservedState
from workloads.lifecycle.records import Status

RETRY = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class Note:
    reason: str
    message: str
    warning: bool = False


@dataclass(slots=True)
class Decision:
    observed: ObservedState
    status: Status
    calls: list[ClusterAction] = field(default_factory=list)
    claims: list[ClaimAction] = field(default_factory=list)
    events: list[Note] = field(default_factory=list)
    again_at: datetime | None = None
    forget: bool = False  # it was deleted, and nothing of it is left in the cluster

    @property
    def now(self) -> datetime:
        return self.observed.now

    def reached(self, moment: datetime) -> bool:
        """Whether that time has come. If not, the workload is looked at again then."""
        if moment <= self.now:
            return True
        self.again_at = min(self.again_at or moment, moment)
        return False

    def timed_out(self, since: datetime, limit: timedelta) -> bool:
        """Like `reached`, but time does not count while the cluster cannot be seen."""
        watching_since = self.observed.watching_since
        if watching_since is None:
            return self.reached(self.now + RETRY)
        return self.reached(max(since, watching_since) + limit)

    def may_repeat(self, last: datetime | None, every: timedelta = RETRY) -> bool:
        """Paces a call that is repeated until it has its effect."""
        if last is not None and not self.reached(last + every):
            return False
        self.reached(self.now + every)
        return True

    def set_condition(self, type_: str, status: bool, reason: str, message: str) -> None:
        conditions = self.status.conditions
        self.status.conditions = with_condition(
            conditions, type_, status, reason, message, self.now
        )

    def note(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.events.append(Note(reason, message, warning))

    def lost_nodes(self) -> list[str]:
        """Its nodes that have left the cluster, or been not ready for too long."""
        limit = self.observed.settings.node_loss_timeout
        return [
            node
            for node, since in self.observed.down_nodes.items()
            if since is None or self.timed_out(since, limit)
        ]
