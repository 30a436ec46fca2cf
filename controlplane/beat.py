"""Celery's beat, which also asks each controller every second whether it is due, and wakes it.

Asking in a task would cost an idle installation more than all else that it does.
"""

import logging
import time
from collections.abc import Iterator
from typing import Any

from celery import beat
from django.db import connection

from controlplane.foundation.controllers import Controller, installed_controllers
from controlplane.foundation.pulse import pulse

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


def due_controllers() -> Iterator[Controller]:
    return (controller for controller in installed_controllers() if controller.is_due())


class Scheduler(beat.Scheduler):
    _send_at = _poll_at = 0.0
    _failing = False

    def tick(self, *args: Any, **kwargs: Any) -> float:
        pulse()
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + _POLL_SECONDS
            self.poll()
        if time.monotonic() >= self._send_at:
            wait = super().tick(*args, **kwargs)
            self._send_at = time.monotonic() + wait
        return max(min(self._poll_at, self._send_at) - time.monotonic(), 0)

    def poll(self) -> None:
        try:
            for controller in due_controllers():
                controller.wake()
        except Exception as error:  # the timed tasks must go on
            if not self._failing:
                logger.warning("Cannot look for deadlines, and will keep trying: %s", error)
            connection.close()
            self._failing = True
        else:
            self._failing = False
