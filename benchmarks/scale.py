"""A large cluster with many pending workloads, against a tenth of it.

    python -m benchmarks.scale --json

1,280 simulated nodes of 8 GPUs, on a real control plane, run 5,000 workloads while 10,000 wait in
10 full queues. All of them are submitted over REST, and scraping is off. Then it measures:

\b
submit  until the reply, to a full queue; and until the pod is bound, to a queue with room
resync  a new watcher and scheduler, until a workload runs; then a reconcile of every workload
idle    processor time, and writes in the API server's audit log, while nothing changes
upkeep  a scrape of /metrics, and a backup; these have no target
memory  of all Cellwright's processes, at its highest after any of these steps

The command fails if a target is missed.
"""

import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from benchmarks.harness import usage
from benchmarks.harness.bindings import Bindings, watching_bindings
from benchmarks.harness.cluster import BenchmarkFailed, running_cluster, wait_until
from benchmarks.harness.installation import DATABASES, Installation, manifest, running_installation
from benchmarks.harness.report import Target, conclude, say, scratch_folder
from controlplane.foundation.queries import in_batches
from controlplane.sandbox.control_plane import ADMINS
from controlplane.sandbox.kube import Object
from controlplane.sandbox.processes import stop_all

STEP = 128  # nodes; a size is a number of these
RUNNING, WAITING = 500, 1000  # workloads to a step
QUEUES = [f"q{number}" for number in range(10)]
ROOMY_QUEUE = "roomy"  # holds the GPUs that the others leave
RUNNING_GPUS = 2
WAITING_GPUS = (1, 1, 2, 4, 8, 16)
TRIALS = 21
GROWTH = 10
MOST_MIB = 2048

_USER = "cellwright"
_LOAD_SECONDS = 3600
_PAUSE_SECONDS = 0.3
_numbers = itertools.count(1)


def workload(queue: str, gpus: int) -> Object:
    spec = {"queue": queue, "gpus": gpus, "borrow": False}
    program = {"image": "example/train:1", "entrypoint": "sleep 86400"}
    return manifest("Workload", f"w{next(_numbers)}", spec | program)


class Writes:
    """Those that the API server has had from Cellwright, by its audit log."""

    def __init__(self, folder: Path) -> None:
        self._log, policy = folder / "audit.log", folder / "audit-policy.json"
        verbs = ["create", "update", "patch", "delete", "deletecollection"]
        rule = {"level": "Metadata", "users": [_USER], "verbs": verbs}
        kind = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}
        policy.write_text(json.dumps({**kind, "omitStages": ["RequestReceived"], "rules": [rule]}))
        self.flags = [f"--audit-policy-file={policy}", f"--audit-log-path={self._log}"]

    def count(self) -> int:
        return self._log.read_bytes().count(b"\n")


class Run:
    def __init__(self, installation: Installation, bindings: Bindings, writes: Writes) -> None:
        self._installation = installation
        self._api = installation.client()
        self._bindings = bindings
        self._writes = writes
        self._memory: list[dict[str, Any]] = []

    def measure(self, steps: int, idle_seconds: float) -> dict[str, Any]:
        figures: dict[str, Any] = {"nodes": steps * STEP}
        parts: list[Callable[[], dict[str, Any]]] = [
            lambda: self._load(steps),
            self._resync,
            self._submit,
            lambda: self._idle(idle_seconds),
            self._operate,
        ]
        for part in parts:
            found = part()
            say(f"{figures['nodes']} nodes: {json.dumps(found)}")
            figures |= found
            self._note_memory()
        return figures | max(self._memory, key=lambda memory: memory["rssMiB"])

    def _load(self, steps: int) -> dict[str, Any]:
        began = time.perf_counter()
        self._api.request("PATCH", "settings/", {"spec": {"metrics": {"enabled": False}}})
        busy = steps * RUNNING * RUNNING_GPUS
        quotas = {
            **dict.fromkeys(QUEUES, busy // len(QUEUES)),
            ROOMY_QUEUE: steps * STEP * 8 - busy,
        }
        self._api.apply([manifest("Queue", q, {"quota": [{"gpus": n}]}) for q, n in quotas.items()])
        running = list(_spread(steps * RUNNING, (RUNNING_GPUS,)))
        for documents in in_batches([*running, *_spread(steps * WAITING, WAITING_GPUS)], 50):
            self._api.apply(documents)
        self._bindings.wait_for({each["metadata"]["name"]: 1 for each in running}, _LOAD_SECONDS)
        wait_until(
            lambda: self._pending() == steps * WAITING and not self._any("STARTING"),
            "every workload to run or wait",
            _LOAD_SECONDS,
            every=1,
        )
        if self._writes.count() < len(running):
            raise BenchmarkFailed("The audit log has missed Cellwright's writes.")
        seconds = round(time.perf_counter() - began, 1)
        return {"running": len(running), "waiting": self._pending(), "loadSeconds": seconds}

    def _pending(self) -> int:
        return sum(queue["status"]["pending"] or 0 for queue in self._api.items("queues/"))

    def _any(self, phase: str, **filters: Any) -> bool:
        page = self._api.request("GET", "workloads/", phase=phase, limit=1, **filters)
        return bool(page["items"])

    def _resync(self) -> dict[str, Any]:
        services = self._installation.services
        stop_all([services.watcher, services.scheduler])
        self._api.apply([workload(ROOMY_QUEUE, 1)])
        began = time.perf_counter()
        services.watcher.start()
        services.scheduler.start()
        wait_until(lambda: self._any("RUNNING", queue=ROOMY_QUEUE), "a workload to run", every=0.1)
        restart = time.perf_counter() - began
        reconcile = float(self._installation.run("benchmarks.harness.resync"))
        return {
            "restartSeconds": round(restart, 2),
            "reconcileAllSeconds": round(reconcile, 2),
            "resyncSeconds": round(restart + reconcile, 2),
        }

    def _submit(self) -> dict[str, Any]:
        accepted, bound = [], []
        for waiter in _spread(TRIALS, (1,)):
            began = time.perf_counter()
            self._api.request("POST", "workloads/", waiter)
            accepted.append(time.perf_counter() - began)
            time.sleep(_PAUSE_SECONDS)
            starter, began = workload(ROOMY_QUEUE, 1), time.perf_counter()
            self._api.request("POST", "workloads/", starter)
            bound.append(self._bindings.wait_for({starter["metadata"]["name"]: 1}) - began)
            time.sleep(_PAUSE_SECONDS)
        return {
            "submitAcceptedMs": round(1000 * statistics.median(accepted), 1),
            "submitBoundMs": round(1000 * statistics.median(bound), 1),
        }

    def _idle(self, seconds: float) -> dict[str, Any]:
        wait_until(lambda: not self._any("STARTING"), "the last workloads to run")
        processes = [*self._installation.processes, *self._installation.servers]
        writes, before, began = self._writes.count(), usage.cpu_seconds(processes), time.monotonic()
        time.sleep(seconds)
        used = usage.cpu_seconds_since(before, processes)
        return {
            "idleWrites": self._writes.count() - writes,
            "idleCores": round(sum(used.values()) / (time.monotonic() - began), 3),
            "idleCpuSeconds": used,
        }

    def _operate(self) -> dict[str, Any]:
        scrapes = []
        for _ in range(5):
            began = time.perf_counter()
            self._api.http.get(f"{self._installation.url}/metrics").raise_for_status()
            scrapes.append(time.perf_counter() - began)
        backup, began = self._installation.data.path / "scale.backup", time.perf_counter()
        self._installation.run("cellwright", "backup", str(backup))
        return {
            "metricsMs": round(1000 * statistics.median(scrapes), 1),
            "backupSeconds": round(time.perf_counter() - began, 1),
            "backupMiB": round(backup.stat().st_size / 2**20, 1),
        }

    def _note_memory(self) -> None:
        rss, pss = (usage.memory_mib(self._installation.processes, each) for each in ("Rss", "Pss"))
        sums = {"rssMiB": round(sum(rss.values())), "pssMiB": round(sum(pss.values()))}
        self._memory.append({**sums, "rssMiBByProcess": rss})


def _spread(count: int, sizes: tuple[int, ...]) -> Iterator[Object]:
    """Evenly over the queues, each of which gets every size in turn."""
    for number in range(count):
        turn, queue = divmod(number, len(QUEUES))
        yield workload(QUEUES[queue], sizes[turn % len(sizes)])


def measure(steps: int, database: str, idle_seconds: float) -> dict[str, Any]:
    with scratch_folder() as folder:
        writes = Writes(folder)
        flags = {"kube-apiserver": writes.flags}
        with running_cluster(folder / "cluster", steps * STEP, flags) as cluster:
            plane = cluster.plane
            identity = plane.authority.issue(_USER, ADMINS)
            kubeconfig = plane.write_kubeconfig(folder / "kubeconfig", identity)
            with (
                watching_bindings(plane) as bindings,
                running_installation(folder, kubeconfig, database) as installation,
            ):
                return Run(installation, bindings, writes).measure(steps, idle_seconds)


def judge(small: dict[str, Any], large: dict[str, Any]) -> list[Target]:
    def growth(name: str, most: float) -> Target:
        return Target(f"{name}, large over small", round(large[name] / small[name], 2), most)

    size = large["nodes"] / small["nodes"]
    return [
        growth("submitAcceptedMs", 2),
        growth("submitBoundMs", 2),
        growth("resyncSeconds", size),
        growth("rssMiB", size),
        Target("rssMiB", large["rssMiB"], MOST_MIB),
        Target("idleWrites", small["idleWrites"] + large["idleWrites"], 0),
        Target("idleCores", max(small["idleCores"], large["idleCores"]), 0.1),
    ]


@click.command(help=__doc__)
@click.option("--database", type=click.Choice(DATABASES), default="sqlite", show_default=True)
@click.option(
    "--growth",
    type=click.IntRange(2, 39),
    default=GROWTH,
    show_default=True,
    help="The large size, in times the small one.",
)
@click.option("--idle-seconds", type=click.FloatRange(min=1), default=60, show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(database: str, growth: int, idle_seconds: float, as_json: bool) -> None:
    small, large = (measure(steps, database, idle_seconds) for steps in (1, growth))
    figures = {"hardware": usage.hardware(), "database": database, "small": small, "large": large}
    conclude(figures, judge(small, large), as_json=as_json)


if __name__ == "__main__":
    main()
