"""Celery's beat, which also looks for deadlines and wakes a worker only when one has come.

A task for each look would cost an idle installation more than all else that it does.
"""

import logging
import time
from collections.abc import Iterator
from typing import Any

from celery import beat
from django.db import connection

from certification.models import Certification, Job
from certification.wakeups import JOBS, RUNS
from controlplane.cluster import heartbeats
from controlplane.foundation.pulse import pulse
from controlplane.foundation.wakeups import Wakeup
from workloads.models import Workload
from workloads.utilization import cycle
from workloads.wakeups import RECONCILE

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0


def due_wakeups() -> Iterator[Wakeup]:
    if Workload.objects.any_due() or heartbeats.is_due("workers"):
        yield RECONCILE
    if Certification.objects.any_due():
        yield RUNS
    if Job.objects.any_due():
        yield JOBS
    if cycle.is_due():
        yield cycle.MEASURE


class Scheduler(beat.Scheduler):
    _send_at = _look_at = 0.0
    _failing = False

    def tick(self, *args: Any, **kwargs: Any) -> float:
        pulse()
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            self.look()
        if time.monotonic() >= self._send_at:
            wait = super().tick(*args, **kwargs)
            self._send_at = time.monotonic() + wait
        return max(min(self._look_at, self._send_at) - time.monotonic(), 0)

    def look(self) -> None:
        try:
            for wakeup in due_wakeups():
                wakeup.send()
        except Exception as error:  # the timed tasks must go on
            if not self._failing:
                logger.warning("Cannot look for deadlines, and will keep trying: %s", error)
            connection.close()
            self._failing = True
        else:
            self._failing = False
