"""Heartbeats, by which the watcher, the scheduler and the workers report that they work."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from controlplane.cluster.models import Heartbeat, Installation
from controlplane.foundation import histograms
from controlplane.foundation.queries import prepared, upsert_rows

PARTS = ("watcher", "scheduler", "workers")
KUEUE = "kueue"  # has a row only while admission is Kueue's and Kueue is not there
SILENCE = timedelta(seconds=30)  # a part that says nothing for this long is down
_REWRITE_AFTER = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class Problem:
    part: str
    message: str
    since: datetime | None  # None: the part has never run


def beat(part: str, problem: str = "") -> None:
    """Record that a part is alive. Call it as often as you like: it writes every few seconds."""
    histograms.store_if_due()
    now = timezone.now()
    last = _heartbeat.first(part)
    if last and last.problem == problem and now - last.seen_at < _REWRITE_AFTER:
        return
    unchanged = last and bool(last.problem) == bool(problem) and now - last.seen_at < SILENCE
    since = last.since if last and unchanged else now
    upsert_rows(Heartbeat, [{"part": part, "seen_at": now, "problem": problem, "since": since}])


def beat_for_workers() -> None:
    beat("workers")


def is_due(part: str) -> bool:
    """Whether the part's heartbeat is old enough to be written again."""
    last = _heartbeat.first(part)
    return last is None or timezone.now() - last.seen_at >= _REWRITE_AFTER


def problems() -> list[Problem]:
    """The parts that are down or cannot work; empty when a workload would be scheduled."""
    now = timezone.now()
    beats = Heartbeat.objects.in_bulk([*PARTS, KUEUE])
    found = []
    for part in PARTS:
        last = beats.get(part)
        if last is None:
            found.append(Problem(part, f"No word from the {part} yet.", None))
        elif now - last.seen_at > SILENCE:
            found.append(Problem(part, f"No recent word from the {part}.", last.seen_at))
        elif last.problem:
            found.append(Problem(part, last.problem, last.since))
    if last := beats.get(KUEUE):
        found.append(Problem(KUEUE, last.problem, last.since))
    return found


def healthy_since(part: str) -> datetime | None:
    """Since when the part has done its job without a break; None if it is not doing it now."""
    last = _heartbeat.first(part)
    is_healthy = last and not last.problem and timezone.now() - last.seen_at <= SILENCE
    return last.since if last and is_healthy else None


def inventory_ready() -> bool:
    """Whether the cluster has ever been listed in full. Nothing is decided before."""
    return bool(_listed())


@prepared
def _heartbeat(part: str) -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(part=part)


@prepared
def _listed() -> QuerySet[Installation, int]:
    return Installation.objects.filter(listed_at__isnull=False).values_list("pk", flat=True)
