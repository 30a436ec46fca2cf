"""A file that a process touches in its main loop, so that a probe can tell when it hangs.

The database's heartbeats would not serve: all replicas share one, and an outage of the database is
no reason to restart anything.
"""

import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

VARIABLE = "CELLWRIGHT_PULSE_PATH"
_EVERY_SECONDS = 2


def pulse_path() -> Path | None:
    return Path(path) if (path := os.environ.get(VARIABLE)) else None


def pulse(**_: object) -> None:
    """Call it as often as you like. It can also receive a Celery signal."""
    _touch(int(time.monotonic() // _EVERY_SECONDS))


@lru_cache(maxsize=1)
def _touch(period: int) -> None:
    if path := pulse_path():
        with suppress(OSError):  # the probe will say so
            path.touch()
