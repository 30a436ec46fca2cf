"""The loop of the `schedule` command."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from controlplane.cluster.heartbeats import beat
from controlplane.foundation.pacing import Pacer
from controlplane.foundation.pulse import pulse
from scheduling.scheduler.core import Scheduler
from scheduling.scheduler.wakeup_listener import WakeupListener

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0  # the longest that a lost wake-up, a free lease or a signal goes unnoticed
_BEAT_SECONDS = 3.0
_LONGEST_BACKOFF_SECONDS = 10.0


class Process:
    def __init__(self, on_tick: Callable[[], None] = lambda: None) -> None:
        """`on_tick` is called at least once a second, while this scheduler leads."""
        self._on_tick = on_tick
        # kube-scheduler asks the extender of one pod at a time, so a pause would gather nothing.
        self._pauses = not settings.EXTENDER_PORT
        self.stopping = threading.Event()
        self._scheduler = Scheduler()
        self._listener = WakeupListener()
        self._failures = 0
        self._beat_at = 0.0

    def run(self) -> None:
        """Schedule until `stopping` is set, then hand the lease to a standby."""
        pacer = Pacer()
        try:
            while not self.stopping.is_set():
                pulse()
                try:
                    self._tick(pacer)
                    self._failures = 0
                except Exception as error:
                    self._recover(error)
        finally:
            self._listener.close()
            with suppress(DatabaseError):
                self._scheduler.lease.release()

    def _tick(self, pacer: Pacer) -> None:
        began = time.monotonic()
        ran = self._scheduler.step()
        session = self._scheduler.session
        if session is None:
            self._listener.close()
            self.stopping.wait(_POLL_SECONDS)
            return
        self._on_tick()
        if time.monotonic() >= self._beat_at:
            beat("scheduler")
            self._beat_at = time.monotonic() + _BEAT_SECONDS
        if ran and self._pauses:
            self.stopping.wait(pacer.pause(began))
        due_at = session.due_at
        until_due = (due_at - timezone.now()).total_seconds() if due_at else _POLL_SECONDS
        self._listener.wait(min(max(until_due, 0.001), _POLL_SECONDS))

    def _recover(self, error: Exception) -> None:
        if isinstance(error, DatabaseError):
            logger.warning("The database failed, so the scheduler starts afresh: %s", error)
        else:
            logger.exception("A scheduling cycle failed, so the scheduler starts afresh.")
            with suppress(DatabaseError):
                beat("scheduler", "The scheduler's passes fail; its log says why.")
        connection.close()
        self._beat_at = 0.0
        self.stopping.wait(min(0.1 * 2**self._failures, _LONGEST_BACKOFF_SECONDS))
        self._failures = min(self._failures + 1, 10)
