"""A private Redis server."""

import secrets
import socket
from pathlib import Path

from controlplane.sandbox import programs
from controlplane.sandbox.processes import LOOPBACK, Process, free_port, write_private


class Redis:
    """A Redis server on loopback, with a password and no persistence."""

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        password: str | None = None,
        log_dir: Path | None = None,
    ) -> None:
        self.port = port or free_port()
        self._password = password or secrets.token_hex(16)
        self.url = f"redis://:{self._password}@{LOOPBACK}:{self.port}/0"
        directory.mkdir(parents=True, exist_ok=True)
        # In a file, because any user can read a command line.
        config = directory.absolute() / "redis.conf"
        lines = [f"bind {LOOPBACK}", f"port {self.port}", f"requirepass {self._password}"]
        write_private(config, "\n".join([*lines, 'save ""', "appendonly no", ""]))
        self.process = Process(
            "redis",
            [programs.find("redis-server"), config],
            (log_dir or directory) / "redis.log",
            cwd=directory,
            is_ready=self._responds,
        )

    def start(self) -> None:
        self.process.start()
        self.process.wait_ready()

    def stop(self) -> None:
        self.process.stop()

    def _responds(self) -> bool:
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
                connection.sendall(f"AUTH {self._password}\r\n".encode())
                return connection.recv(16).startswith(b"+OK")
        except OSError:
            return False
