"""Child processes that never outlive their parent, and loopback ports for them."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from controlplane.sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"

# The guard waits for its stdin to close, which happens even if we are killed, and then signals the
# child's process group. PR_SET_PDEATHSIG would miss grandchildren, fire when the starting thread
# ends, and be lost with a change of user.
_GUARD = 'read -r _; kill -s "$1" -- "-$2"'


@dataclass(eq=False)
class Process:
    """One program, which can be started again after it stops. Its output goes to `log`."""

    name: str
    command: Sequence[str | Path]
    log: Path
    env: Mapping[str, str] | None = None
    cwd: Path | None = None
    user: int | None = None
    pass_fds: Sequence[int] = ()
    is_ready: Callable[[], bool] = lambda: True
    stop_signal: signal.Signals = signal.SIGTERM
    kill_signal: signal.Signals = signal.SIGKILL
    grace_seconds: float = 10
    started_at: float = field(default=0, init=False)
    _child: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _guard: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def exit_code(self) -> int | None:
        """None while it runs, before it starts and after `stop`; negative for a signal."""
        return self._child.poll() if self._child else None

    def start(self) -> None:
        self.kill()  # workers that a crashed run left behind
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            try:
                self._child = subprocess.Popen(
                    self.command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self.env,
                    cwd=self.cwd,
                    user=self.user,
                    pass_fds=self.pass_fds,
                    start_new_session=True,  # Ctrl-C reaches only us, and we stop it in order
                )
            except OSError as error:
                raise SandboxError(f"Cannot run {self.name}: {error}") from error
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", self.kill_signal.name[3:], str(self._child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.started_at = time.monotonic()

    def wait_ready(self, timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        while not self.is_ready():
            if not self.running:
                raise SandboxError(self.report(f"exited with status {self.exit_code} on start"))
            if time.monotonic() > deadline:
                raise SandboxError(self.report(f"was not ready within {timeout:.0f} s"))
            time.sleep(0.05)

    def stop(self) -> None:
        stop_all([self])

    def kill(self) -> None:
        """Kill the process and its descendants."""
        if self._guard:
            self._guard.communicate()
            self._guard = None
        elif self._child:  # we were interrupted between starting the two
            self._child.kill()
        if self._child:
            self._child.wait()
            self._child = None

    def tail(self, lines: int = 20) -> str:
        try:
            with self.log.open("rb") as log:
                log.seek(max(self.log.stat().st_size - 64 * 1024, 0))
                return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])
        except FileNotFoundError:
            return ""

    def report(self, what: str) -> str:
        return f"{self.name} {what}. The end of {self.log}:\n{self.tail()}"


def stop_all(processes: Iterable[Process]) -> None:
    """Signal all the processes at once, and kill those that exceed their grace period."""
    began = time.monotonic()
    children = {process: process._child for process in processes if process._child}
    for process, child in children.items():
        child.send_signal(process.stop_signal)
    for process, child in children.items():
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(began + process.grace_seconds - time.monotonic(), 0))
        process.kill()


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def port_is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


_allocated: set[int] = set()


def free_port(preferred: int | None = None) -> int:
    """A loopback port that nothing listens on: `preferred`, if that is free."""
    port = preferred if preferred and port_is_free(preferred) else None
    while port is None:
        # Below the range of outgoing connections, which could take it before it is bound.
        candidate = random.SystemRandom().randrange(15000, 32000)
        if candidate not in _allocated and port_is_free(candidate):
            port = candidate
    _allocated.add(port)
    return port


def write_private(path: Path, text: str) -> None:
    """Replace a file atomically. No other user can read it, even for a moment."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    temporary.unlink(missing_ok=True)
    with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
    temporary.replace(path)
