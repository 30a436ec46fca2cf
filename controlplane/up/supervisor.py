"""Keeps processes running, and their logs from growing without end."""

import math
import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from controlplane.sandbox.errors import SandboxError
from controlplane.sandbox.processes import Process

STEADY_SECONDS = 10  # a process that lived this long is started again at once
MAX_DELAY_SECONDS = 16
MAX_LOG_BYTES = 20 * 2**20
ROTATE_SECONDS = 30


@dataclass(slots=True)
class _Restart:
    delay: float = 0  # before the next one
    due: float | None = None


class Supervisor:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._processes: dict[Process, _Restart] = {}
        self._rotated_at = time.monotonic()

    def start(self, *processes: Process) -> None:
        for process in processes:
            process.start()
        self.watch(*processes)

    def watch(self, *processes: Process) -> None:
        """Supervise processes that are already running."""
        self._processes |= {process: _Restart() for process in processes}

    def run_until(
        self, condition: Callable[[], bool], timeout: float = math.inf, tick: float = 0.2
    ) -> bool:
        """Supervise until the condition holds or the time is up. Say whether it holds."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                return False
            for process, restart in self._processes.items():
                if not process.running:
                    self._restart(process, restart)
            self._rotate_logs()
            time.sleep(tick)
        return True

    def _restart(self, process: Process, restart: _Restart) -> None:
        now = time.monotonic()
        if restart.due is None:
            if now - process.started_at > STEADY_SECONDS:
                restart.delay = 0
            when = f"in {restart.delay:g} s" if restart.delay else "now"
            self._say(
                f"{process.name} {_describe_exit(process.exit_code)}; starting it again {when}. "
                f"Its log is {process.log}"
            )
            process.kill()  # its own children
            restart.due = now + restart.delay
            restart.delay = min(restart.delay * 2 or 1, MAX_DELAY_SECONDS)
        if now >= restart.due:
            restart.due = None
            try:
                process.start()
            except (SandboxError, OSError) as error:
                process.started_at = now
                self._say(str(error))

    def _rotate_logs(self) -> None:
        if time.monotonic() - self._rotated_at < ROTATE_SECONDS:
            return
        self._rotated_at = time.monotonic()
        for process in self._processes:
            with suppress(OSError):  # a full disk is no reason to stop supervising
                if process.log.stat().st_size > MAX_LOG_BYTES:
                    # Copied and emptied, because the process keeps the file open.
                    shutil.copyfile(process.log, process.log.with_suffix(".log.1"))
                    os.truncate(process.log, 0)


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "is not running"
    if code < 0:
        return f"ended on signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"
