"""The processes of `cellwright up`, without its supervisor, so that each can be handled alone."""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness.cluster import BenchmarkFailed, wait_until
from benchmarks.harness.postgresql import PostgreSQL
from controlplane.sandbox.kube import Object
from controlplane.sandbox.processes import LOOPBACK, Process, stop_all
from controlplane.sandbox.redis_server import Redis
from controlplane.up.data_dir import DataDir
from controlplane.up.options import Options
from controlplane.up.services import Services

DATABASES = ("sqlite", "postgresql")
_CHECKOUT = Path(__file__).parents[2]


class Api:
    """One client of the REST API, as the admin. Paths are relative to /api/v1/."""

    def __init__(self, url: str, token: str) -> None:
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(
            base_url=f"{url}/api/v1/", headers=headers, timeout=600, trust_env=False
        )

    def request(self, method: str, path: str, body: Object | None = None, **query: Any) -> Any:
        reply = self.http.request(method, path, json=body, params=query or None)
        if reply.is_error:
            raise BenchmarkFailed(f"{method} {path}: {reply.status_code} {reply.text}")
        return reply.json() if reply.content else None

    def apply(self, documents: Sequence[Object]) -> None:
        self.request("POST", "apply/", {"apiVersion": "v1", "kind": "List", "items": documents})

    def items(self, path: str, **query: Any) -> list[Object]:
        page = self.request("GET", path, limit=1000, **query)
        found: list[Object] = page["items"]
        while page["next"]:
            page = self.request("GET", page["next"])
            found += page["items"]
        return found


@dataclass(frozen=True, slots=True)
class Installation:
    data: DataDir
    services: Services
    redis: Redis
    postgresql: PostgreSQL | None
    url: str

    @property
    def processes(self) -> list[Process]:
        """Cellwright's own processes."""
        return [self.services.web, *self.services.background]

    @property
    def servers(self) -> list[Process]:
        return [each.process for each in (self.redis, self.postgresql) if each]

    def client(self) -> Api:
        """A new API client, with a connection of its own."""
        return Api(self.url, json.loads(self.data.client_file.read_text())["token"])

    def is_ready(self) -> bool:
        try:
            return httpx.get(f"{self.url}/readyz", timeout=5, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def has_started(self) -> bool:
        if ended := [each.name for each in self.processes if not each.running]:
            raise BenchmarkFailed(f"These ended as they started: {', '.join(ended)}.")
        return self.is_ready()

    def run(self, module: str, *arguments: str) -> str:
        """Run a module to its end, with the installation's settings. Returns its last line."""
        step = self.services.python(module, module, *arguments)
        step.env = {**(step.env or {}), "PYTHONPATH": str(_CHECKOUT)}
        step.start()
        try:
            wait_until(lambda: not step.running, module, seconds=1800)
            if step.exit_code:
                raise BenchmarkFailed(step.report("failed"))
        finally:
            step.stop()
        return step.tail(1)

    def logs(self) -> str:
        return "\n".join(f"--- {each.name}\n{each.tail()}" for each in self.processes)


@contextmanager
def running_installation(
    directory: Path, kubeconfig: Path, database: str, settings: str = "controlplane.settings"
) -> Iterator[Installation]:
    """Ready to schedule. PostgreSQL keeps its default, durable, commits.

    Under root it may run as nobody, so the folders above `directory` must let others through.
    """
    data = DataDir(directory / "cellwright")
    directory.mkdir(parents=True, exist_ok=True)
    with data.locked(), ExitStack() as cleanup:
        redis = Redis(data.run, log_dir=data.logs)
        cleanup.callback(redis.stop)
        redis.start()
        postgresql = None
        if database == "postgresql":
            postgresql = PostgreSQL(directory / "postgresql", durable=True)
            cleanup.callback(postgresql.stop)
            postgresql.start()

        listener = cleanup.enter_context(socket.create_server((LOOPBACK, 0), backlog=2048))
        port = listener.getsockname()[1]
        options = Options(
            data_dir=data.path,
            port=port,
            kubeconfig=kubeconfig,
            database_url=postgresql.url() if postgresql else None,
            observe=False,
            demo=False,
            nodes=None,
            rack_size=None,
            block_size=None,
        )
        services = Services(options, data.load(), redis.url, listener)
        installation = Installation(data, services, redis, postgresql, f"http://{LOOPBACK}:{port}")
        installation.run(
            "controlplane.up.steps", "prepare", str(data.path), installation.url, "cluster"
        )
        cleanup.callback(stop_all, installation.processes)
        variables = {"DJANGO_SETTINGS_MODULE": settings, "PYTHONPATH": str(_CHECKOUT)}
        for process in installation.processes:
            process.env = {**(process.env or {}), **variables}
            process.start()
        try:
            wait_until(installation.has_started, "Cellwright to be ready")
            yield installation
        except BenchmarkFailed as error:
            error.add_note(installation.logs())
            raise


def manifest(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": "cellwright/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
