"""A private PostgreSQL server, for the benchmarks and the tests."""

import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psycopg
from psycopg import sql

from controlplane.sandbox import programs
from controlplane.sandbox.errors import SandboxError
from controlplane.sandbox.processes import LOOPBACK, Process, free_port, write_private

NOBODY = 65534


class PostgreSQL:
    """A PostgreSQL server on loopback, with a password.

    Under root it runs as nobody, so the folders above `directory` must be world-traversable.
    """

    USER = "cellwright"

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        password: str | None = None,
        durable: bool = False,
    ) -> None:
        self.directory = directory.absolute()
        self.port = port or free_port()
        self._password = password or secrets.token_hex(16)
        self._data = self.directory / "data"
        self._paths = programs.find_all("initdb", "postgres")
        self._launcher, self._user = _drop_root(self._paths["postgres"])
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "dynamic_shared_memory_type": "mmap",  # leaves nothing in /dev/shm when killed
        }
        if not durable:
            settings |= dict.fromkeys(["fsync", "synchronous_commit", "full_page_writes"], "off")
        options = [f"--{name}={value}" for name, value in settings.items()]
        self.process = Process(
            "postgres",
            [*self._launcher, self._paths["postgres"], "-D", self._data, *options],
            self.directory / "postgres.log",
            cwd=self.directory,
            user=self._user,
            is_ready=self._responds,
            stop_signal=signal.SIGINT,  # SIGTERM would wait for clients to leave
            kill_signal=signal.SIGQUIT,  # SIGKILL would leak its shared memory
        )

    def url(self, database: str = "postgres") -> str:
        return f"postgres://{self.USER}:{self._password}@{LOOPBACK}:{self.port}/{database}"

    def start(self) -> None:
        if not self._data.exists():
            self._initialise()
        self.process.start()
        self.process.wait_ready()

    def stop(self) -> None:
        self.process.stop()

    def create_database(self, name: str) -> str:
        """Make an empty database, and return its URL."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self.url(name)

    def _initialise(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        password_file = self.directory / "password"
        write_private(password_file, self._password)
        if self._user is not None:
            for path in (self.directory, password_file):
                shutil.chown(path, self._user)
        options = [f"--username={self.USER}", f"--pwfile={password_file}", "--auth=password"]
        options += ["--encoding=UTF8", "--locale=C", "--no-sync"]
        result = subprocess.run(
            [*self._launcher, self._paths["initdb"], *options, self._data],
            cwd=self.directory,
            user=self._user,
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            raise SandboxError(f"initdb failed:\n{result.stderr}")

    def _responds(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


def _drop_root(postgres: Path) -> tuple[Sequence[str], int | None]:
    """Return a command prefix and a user id for PostgreSQL, which refuses to run as root."""
    if os.geteuid() != 0:
        return [], None
    if _runs([postgres, "--version"], user=NOBODY):
        return [], NOBODY
    # Other users cannot read a download under /root. A user namespace makes root look non-root.
    unshare = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    if _runs([*unshare, postgres, "--version"]):
        return unshare, None
    raise SandboxError(
        f"PostgreSQL refuses to run as root, and no other user can run {postgres}. Install your "
        "system's postgresql package and put its bin folder on PATH, or set XDG_CACHE_HOME to a "
        "folder that every user can read."
    )


def _runs(command: Sequence[str | Path], user: int | None = None) -> bool:
    try:
        return subprocess.run(command, user=user, capture_output=True, cwd="/").returncode == 0
    except OSError:
        return False
