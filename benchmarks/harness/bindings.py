"""When the API server announced each pod's binding."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import httpx
import msgspec

from benchmarks.harness.cluster import BenchmarkFailed
from controlplane.sandbox.control_plane import ControlPlane

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""


class _Pod(msgspec.Struct):
    metadata: _Metadata


class _Event(msgspec.Struct):
    type: str
    object: _Pod


class Bindings:
    """A pod belongs to the workload that its name starts with, up to the first dash."""

    def __init__(self) -> None:
        self._times: dict[str, list[float]] = defaultdict(list)
        self._missing: dict[str, int] = {}
        self._changed = threading.Condition()

    def note(self, pod: str) -> None:
        now, workload = time.perf_counter(), pod.partition("-")[0]
        with self._changed:
            self._times[workload].append(now)
            if self._missing.get(workload) == len(self._times[workload]):
                del self._missing[workload]
                if not self._missing:
                    self._changed.notify()

    def wait_for(self, pods: Mapping[str, int], seconds: float = 300) -> float:
        """`pods` counts them by workload. Returns when the last was bound, by `perf_counter`."""
        with self._changed:
            self._missing = {name: n for name, n in pods.items() if len(self._times[name]) < n}
            if not self._changed.wait_for(lambda: not self._missing, seconds):
                some = ", ".join(list(self._missing)[:5])
                raise BenchmarkFailed(
                    f"After {seconds:.0f} s, {len(self._missing)} workloads have a pod that is "
                    f"not bound, among them {some}."
                )
            return max(self._times[name][count - 1] for name, count in pods.items())


@contextmanager
def watching_bindings(plane: ControlPlane) -> Iterator[Bindings]:
    bindings, stopping = Bindings(), threading.Event()
    listing = plane.kube.request("GET", "/api/v1/pods", params={"limit": 1}).json()
    arguments = (plane, listing["metadata"]["resourceVersion"], bindings, stopping)
    thread = threading.Thread(target=_watch, args=arguments, daemon=True)
    thread.start()
    try:
        yield bindings
    finally:
        stopping.set()


def _watch(plane: ControlPlane, version: str, bindings: Bindings, stop: threading.Event) -> None:
    with suppress(httpx.TransportError):  # the control plane has stopped
        while not stop.is_set():  # the API server ends a watch that falls behind
            for event in _events(plane, version):
                if event.type == "ERROR":
                    raise BenchmarkFailed("The watch that times the pods has expired.")
                if event.type == "ADDED":  # to the pods that have a node
                    bindings.note(event.object.metadata.name)
                version = event.object.metadata.resource_version


def _events(plane: ControlPlane, version: str) -> Iterator[_Event]:
    query = {"watch": "true", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
    headers = {"Accept": _METADATA_ONLY}
    with plane.kube.http.stream(
        "GET", "/api/v1/pods", params=query, headers=headers, timeout=None
    ) as reply:
        for line in reply.raise_for_status().iter_lines():
            yield msgspec.json.decode(line, type=_Event)
