"""Pauses between passes, so that under load each handles more and there are fewer."""

import time
from collections.abc import Callable

GAP_SECONDS = 0.1  # a loop that has waited this long for work is not under load
RUSH_SECONDS = 1.0  # how long passes follow each other without a pause
PAUSE_SECONDS = 0.25


class Pacer:
    """Goes by the clock, since a pass waits for the database and the cluster more than it works."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._busy_since = self._free_at = -GAP_SECONDS

    def pause(self, began: float) -> float:
        """Ask after a pass, which `began` then. Returns the seconds to wait before the next."""
        if began - self._free_at >= GAP_SECONDS:
            self._busy_since = began
        pause = PAUSE_SECONDS if began - self._busy_since > RUSH_SECONDS else 0.0
        self._free_at = self._clock() + pause
        return pause
