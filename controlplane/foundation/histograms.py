"""Histograms and counters that every process adds to, and that any web process can show.

An observation only touches memory. A process stores what it has gathered every few seconds, with
its heartbeat or after a task, so one that is killed loses its last few seconds.
"""

import math
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from django.db import transaction

from controlplane.foundation.models import MetricTotal
from controlplane.foundation.queries import upsert_rows

SUM = "sum"
FORGOTTEN_PREEMPTIONS = "forgotten_preemptions"  # by reason, those whose records have expired
CONTROLLER_FAILURES = "controller_failures"
_STORE_SECONDS = 10
_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, math.inf)
_SLOW = (0.1, 1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 14400, 28800, 86400, 259200, math.inf)


class _Unstored:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.values: dict[tuple[str, str, str], float] = defaultdict(float)
        self.stored_at = -math.inf


_unstored = _Unstored()


@dataclass(frozen=True, slots=True)
class Histogram:
    name: str
    bounds: tuple[float, ...]

    def observe(self, seconds: float, label: str = "") -> None:
        bound = self.bounds[bisect_left(self.bounds, seconds)]
        with _unstored.lock:
            _unstored.values[self.name, label, str(float(bound))] += 1
            _unstored.values[self.name, label, SUM] += max(seconds, 0)


DECISION = Histogram("scheduler_decision_seconds", _QUICK)
COMMIT = Histogram("scheduler_commit_seconds", _QUICK)
RECONCILE = Histogram("workload_reconcile_seconds", _QUICK)
WAIT = Histogram("queue_wait_seconds", _SLOW)
CONTROLLER_DURATION = Histogram("controller_duration_seconds", (0.01, 0.1, 1, 5, 30, math.inf))


def count(metric: str, label: str, amount: int = 1) -> None:
    with _unstored.lock:
        _unstored.values[metric, label, SUM] += amount


def store_if_due() -> None:
    if _unstored.values and time.monotonic() - _unstored.stored_at > _STORE_SECONDS:
        store()


def store() -> None:
    with _unstored.lock:
        values, _unstored.values = _unstored.values, defaultdict(float)
        _unstored.stored_at = time.monotonic()
    if values:
        add(values)


@transaction.atomic
def add(values: dict[tuple[str, str, str], float]) -> None:
    """By metric, label and part."""
    # In one order everywhere, so that two processes cannot deadlock.
    rows = [
        {"metric": metric, "label": label, "part": part, "value": value}
        for (metric, label, part), value in sorted(values.items())
    ]
    upsert_rows(MetricTotal, rows, key=("metric", "label", "part"), add=("value",))
