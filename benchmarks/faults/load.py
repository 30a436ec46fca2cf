"""A steady stream of workloads, submitted as a careful pipeline would."""

import itertools
import random
import threading
import time
from collections.abc import Iterable
from typing import Any

import httpx

from benchmarks.faults.observer import Observer
from benchmarks.faults.record import Order
from benchmarks.harness.cluster import BenchmarkFailed
from benchmarks.harness.installation import manifest

# Of 64 GPUs. The rest stand in for a node that is removed, so every guarantee can be kept.
QUOTAS = {"steady": 16, "jobs": 24, "probes": 8}
SHAPES = [(1, 1), (1, 1), (1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (2, 8)]  # pods, GPUs each
STEADY_SHAPES = [(2, 4), (1, 4), (1, 2), (1, 1)]
MOST_UNFINISHED = 20  # about 100 GPUs, so that the cluster is full and some always wait
SUBMIT_EVERY_SECONDS = 0.5
RETRY_FOR_SECONDS = 180


class Load:
    def __init__(self, api: httpx.Client, observer: Observer, seed: int) -> None:
        self.accepted: dict[Order, str] = {}  # with each one's uid
        self._api = api
        self._observer = observer
        self._random = random.Random(seed)
        self._numbers = itertools.count(1)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_submitting, name="load", daemon=True)

    def start(self) -> None:
        queues = [
            manifest("Queue", name, {"quota": [{"gpus": gpus}]}) for name, gpus in QUOTAS.items()
        ]
        self._send("POST", "apply/", {"apiVersion": "v1", "kind": "List", "items": queues})
        self._send("PATCH", "settings/", {"spec": {"lifecycle": {"keepFinishedPods": "15s"}}})
        for pods, gpus in STEADY_SHAPES:
            self._submit(Order(self._name("steady"), "steady", pods, gpus, None))
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def check_alive(self) -> None:
        if not self._thread.is_alive():
            raise BenchmarkFailed("The load has stopped, so the run proves nothing.")

    def probe(self) -> str:
        """Submit a gang, which needs the web server, the scheduler, a worker and the watcher."""
        order = Order(self._name("probe"), "probes", 2, 1, 1)
        self._submit(order)
        return order.name

    def cancel(self, orders: Iterable[Order]) -> None:
        for order in orders:
            with self._observer.record() as record:
                record.cancelled(order.name)
            self._send("POST", f"workloads/{self.accepted[order]}/cancel/")

    def unfinished(self) -> list[Order]:
        """The jobs that the API server has not yet shown to succeed."""
        jobs = [order for order in list(self.accepted) if order.seconds is not None]
        with self._observer.record() as record:
            return [order for order in jobs if not record.is_done(order.name)]

    def _keep_submitting(self) -> None:
        while not self._stopping.wait(SUBMIT_EVERY_SECONDS):
            if len(self.unfinished()) < MOST_UNFINISHED:
                pods, gpus = self._random.choice(SHAPES)
                seconds, spare = self._random.randint(2, 8), self._random.random() < 0.5
                self._submit(Order(self._name("job"), "jobs", pods, gpus, seconds, spare))

    def _name(self, kind: str) -> str:
        return f"{kind}{next(self._numbers)}"

    def _submit(self, order: Order) -> None:
        with self._observer.record() as record:
            record.ordered(order)
        spec = {
            "queue": order.queue,
            "image": "busybox",
            "entrypoint": f"sleep {order.seconds or 10**6}",
            "replicas": order.pods,
            "gpusPerReplica": order.gpus_each,
            **({"priority": -1} if order.spare else {"borrow": False}),
        }
        body = manifest("Workload", order.name, spec)
        reply = self._send("POST", "workloads/", body, {"Idempotency-Key": order.name})
        self.accepted[order] = reply.json()["metadata"]["uid"]

    def _send(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> httpx.Response:
        """Repeat the request until the server answers with a status under 500."""
        deadline = time.monotonic() + RETRY_FOR_SECONDS
        while time.monotonic() < deadline:
            try:
                reply = self._api.request(method, path, json=body, headers=headers)
            except httpx.TransportError:
                reply = None
            if reply is not None and reply.is_client_error:
                raise BenchmarkFailed(f"{method} {path} was refused: {reply.text}")
            if reply is not None and reply.is_success:
                return reply
            time.sleep(0.2)
        raise BenchmarkFailed(f"{method} {path} failed for {RETRY_FOR_SECONDS} s.")
