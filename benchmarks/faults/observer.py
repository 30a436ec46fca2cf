"""Follows the pods in the API server, through its restarts, and keeps the record."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from benchmarks.faults.record import Pod, Record
from benchmarks.harness.cluster import BenchmarkFailed
from controlplane.cluster import labels
from controlplane.sandbox.kube import Kube, KubeError

_PODS = "/api/v1/pods"
_OURS = {"labelSelector": labels.WORKLOAD}


class Observer:
    def __init__(self, kube: Kube, gpus_a_node: int) -> None:
        self._kube = kube
        self._record = Record(gpus_a_node)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="observer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def record(self) -> Iterator[Record]:
        if not self._thread.is_alive() and not self._stopping.is_set():
            raise BenchmarkFailed("The observer has died, so the run proves nothing.")
        with self._lock:
            yield self._record

    def _follow(self) -> None:
        while not self._stopping.is_set():
            try:
                self._watch(self._list())
            except (httpx.TransportError, KubeError):
                self._stopping.wait(0.1)

    def _list(self) -> str:
        listing = self._kube.request("GET", _PODS, params=_OURS).json()
        with self._lock:
            self._record.saw_all(map(Pod.read, listing["items"]))
        return str(listing["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        query = {**_OURS, "watch": "true", "resourceVersion": version}
        with self._kube.http.stream("GET", _PODS, params=query, timeout=None) as reply:
            for event in map(json.loads, reply.iter_lines() if reply.is_success else ()):
                if event["type"] == "ERROR":
                    return
                pod = Pod.read(event["object"])
                with self._lock:
                    self._record.saw(pod)
                    if event["type"] == "DELETED":
                        self._record.saw_go(pod.uid)
                    self._record.check_gangs(time.monotonic())
