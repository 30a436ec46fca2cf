"""The folder that holds all of an embedded installation."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import msgspec

from controlplane.sandbox.hardware import DEFAULT_NODES, Layout
from controlplane.sandbox.processes import write_private
from controlplane.up.options import Options, UpError


class Size(msgspec.Struct, rename="camel", frozen=True):
    nodes: str = DEFAULT_NODES
    rack_size: int = 4
    block_size: int = 2

    @property
    def layout(self) -> Layout:
        return Layout.parse(self.nodes, self.rack_size, self.block_size)


class State(msgspec.Struct, rename="camel"):
    """The state that is kept between starts."""

    secret_key: str = msgspec.field(default_factory=lambda: secrets.token_urlsafe(50))
    admin_password: str | None = msgspec.field(default_factory=lambda: secrets.token_hex(10))
    sandbox: bool | None = None  # None until a start has set up the database
    postgresql: bool = False
    size: Size = Size()
    installed_size: Size | None = None  # what the sandbox's Node objects were last made to match
    demo_done: bool = False


@dataclass(frozen=True, slots=True)
class DataDir:
    path: Path

    @property
    def client_file(self) -> Path:
        return self.path / "client.json"

    @property
    def database_url(self) -> str:
        return f"sqlite:///{quote(str(self.path / 'cellwright.sqlite3'))}"

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def service_kubeconfig(self) -> Path:
        """For Cellwright's own processes. `kubeconfig` is the sandbox's admin."""
        return self.sandbox / "cellwright.kubeconfig"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def run(self) -> Path:
        """The children's working folder. Nothing in it needs to be kept."""
        return self.path / "run"

    @property
    def variables(self) -> Path:
        """The environment of the last start's processes, for `doctor` to read."""
        return self.run / "variables.json"

    @property
    def sandbox(self) -> Path:
        return self.path / "sandbox"

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.run.mkdir(mode=0o700, exist_ok=True)
            lock = (self.path / "up.pid").open("a+")
        except OSError as error:
            advice = "Choose another with --data-dir."
            raise UpError(
                f"Cannot use the folder {self.path}: {error.strerror}. {advice}"
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise UpError(
                    f"Another `cellwright up` (process {lock.read().strip()}) is already using "
                    f"{self.path}. Stop it, or choose another folder with --data-dir."
                ) from None
            lock.truncate(0)
            print(os.getpid(), file=lock, flush=True)
            yield

    def load(self) -> State:
        path = self.path / "state.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=State)
        except FileNotFoundError:
            return State()
        except (OSError, msgspec.DecodeError) as error:
            raise UpError(f"Cannot read {path}: {error}. Restore it from a backup.") from None

    def save(self, state: State) -> None:
        text = msgspec.json.format(msgspec.json.encode(state)).decode()
        write_private(self.path / "state.json", text + "\n")


def check_same_use(state: State, options: Options) -> None:
    """A forgotten flag must not send the demo to a real cluster, or hide the real data."""
    folder, advice = options.data_dir, "or choose another folder with --data-dir."
    if state.sandbox is True and options.kubeconfig:
        raise UpError(
            f"{folder} holds a sandbox, whose workloads must not reach a real cluster. "
            f"Leave out --kubeconfig, {advice}"
        )
    if state.sandbox is False and not options.kubeconfig:
        raise UpError(f"{folder} belongs to a real cluster. Give its --kubeconfig, {advice}")
    if state.postgresql and not options.database_url:
        raise UpError(f"{folder} keeps its data in PostgreSQL. Give its --database-url, {advice}")
