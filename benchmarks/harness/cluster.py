"""A real Kubernetes control plane with simulated nodes, tuned so that it is not the limit."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from controlplane.sandbox.control_plane import ControlPlane
from controlplane.sandbox.hardware import Layout
from controlplane.sandbox.simulation import Simulation

RACK_SIZE = 16
BLOCK_SIZE = 8  # racks
_FAST_CLIENT = ["--kube-api-qps=1000", "--kube-api-burst=2000"]
FLAGS = {
    "etcd": ["--unsafe-no-fsync"],
    "kube-controller-manager": _FAST_CLIENT,
    "kube-scheduler": _FAST_CLIENT,
}


class BenchmarkFailed(Exception):
    """The work was not done, so there is nothing to time."""


@dataclass(frozen=True, slots=True)
class Cluster:
    plane: ControlPlane
    simulation: Simulation

    def clear(self, namespace: str = "default") -> None:
        """Remove every Job and pod at once, and wait until they are gone."""
        kube = self.plane.kube
        # One by one: on a slow machine, deleting a collection outlasts the API server's time-out.
        with ThreadPoolExecutor(4) as pool:
            for kind in ("Job", "Pod"):
                names = [each["metadata"]["name"] for each in kube.list(kind, namespace)]
                list(pool.map(partial(kube.delete, kind, namespace=namespace, grace=0), names))
        self.wait_until_empty()

    def wait_until_empty(self) -> None:
        kube = self.plane.kube
        first = {"limit": 1}
        wait_until(
            lambda: not kube.request("GET", kube.path("Pod"), params=first).json()["items"],
            "every pod to go",
        )

    def requests(self) -> Counter[str]:
        """All that the API server has answered so far, from anyone, as `PATCH pods/status`."""
        counts: Counter[str] = Counter()
        for line in self.plane.kube.request("GET", "/metrics").text.splitlines():
            if line.startswith("apiserver_request_total{"):
                labels, _, value = line.partition("{")[2].rpartition("} ")
                found = dict(each.split("=") for each in labels.replace('"', "").split(","))
                target = f"{found['resource']}/{found['subresource']}".strip("/")
                counts[f"{found['verb']} {target}"] += int(float(value))
        return counts


@contextmanager
def running_cluster(
    directory: Path, nodes: int, flags: Mapping[str, Sequence[str]] | None = None
) -> Iterator[Cluster]:
    """`nodes` of 8 GPUs, in racks of 16. `flags` adds to a program's command line."""
    more = flags or {}
    merged = {name: [*FLAGS.get(name, ()), *more.get(name, ())] for name in {*FLAGS, *more}}
    with ExitStack() as cleanup:
        plane = cleanup.enter_context(ControlPlane(directory, flags=merged))
        simulation = Simulation(plane)
        cleanup.callback(simulation.stop)
        simulation.install(Layout.parse(f"h100={nodes}", RACK_SIZE, BLOCK_SIZE))
        simulation.start()
        yield Cluster(plane, simulation)


def wait_until(
    condition: Callable[[], object], what: str, seconds: float = 300, every: float = 0.2
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkFailed(f"Waited {seconds:.0f} s for {what}.")
        time.sleep(every)
