"""One pod on a simulated node, from admission to deletion."""

import asyncio
import math
import time
import zlib
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from controlplane.sandbox import hardware
from controlplane.sandbox.faults import PodBehaviour
from controlplane.sandbox.kube import Object
from controlplane.sandbox.kubelet import admission
from controlplane.sandbox.kubelet.api import seconds_of, timestamp
from controlplane.sandbox.kubelet.container import Container
from controlplane.sandbox.kubelet.signals import KILLED
from controlplane.sandbox.kubelet.tasks import Changes, spawn

if TYPE_CHECKING:
    from controlplane.sandbox.kubelet.fleet import Fleet


class Pod:
    def __init__(self, fleet: "Fleet", pod: Object) -> None:
        self.fleet = fleet
        self.api = fleet.api
        self.changes = Changes()
        self.update(pod)
        self.name: str = pod["metadata"]["name"]
        self.namespace: str = pod["metadata"]["namespace"]
        self.uid: str = pod["metadata"]["uid"]
        self.node_name: str = self.spec["nodeName"]
        self.requests = admission.requests_of(self.spec)
        self.log_dir = fleet.log_dir / self.uid
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

        status = pod.get("status", {})
        self.init_containers = self._containers("initContainers", "initContainerStatuses")
        self.main_containers = self._containers("containers", "containerStatuses")
        self.containers = [*self.init_containers, *self.main_containers]
        self._start_time = status.get("startTime") or timestamp(time.time())
        self._conditions = {each["type"]: each for each in status.get("conditions", [])}
        self._ended_earlier = status.get("phase") in ("Succeeded", "Failed")
        self._outcome: Object | None = {"phase": status["phase"]} if self._ended_earlier else None
        self._rejected = False
        self._tasks: list[asyncio.Task[object]] = []
        self._sidecars: list[asyncio.Task[object]] = []

    @property
    def finished(self) -> bool:
        return self._outcome is not None

    @property
    def deleted(self) -> bool:
        return "deletionTimestamp" in self.object["metadata"]

    @property
    def unreachable(self) -> bool:
        return self.fleet.nodes[self.node_name].faults.lost

    def update(self, pod: Object) -> None:
        self.object = pod
        self.spec: Object = pod["spec"]
        self.behaviour = PodBehaviour.read(pod["metadata"].get("annotations", {}))
        self.changes.notify()

    def start(self) -> None:
        if not self.finished:
            self._admit()
        self._tasks.append(spawn(self._sync_status()))
        if not self.finished:
            self._tasks.append(spawn(self._run()))

    def abandon(self) -> None:
        """Stop simulating the pod, because it or its node was deleted."""
        for task in [*self._tasks, *self._sidecars]:
            task.cancel()
        for container in self.containers:
            container.stop(KILLED)

    def emit_event(self, kind: str, reason: str, message: str) -> None:
        now = timestamp(time.time())
        subject = {"namespace": self.namespace, "name": self.name, "uid": self.uid}
        event = {
            "metadata": {"generateName": f"{self.name}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **subject},
            "source": {"component": "kubelet", "host": self.node_name},
            "type": kind,
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        spawn(self.api.call("POST", f"/api/v1/namespaces/{self.namespace}/events", event))

    def _containers(self, key: str, status_key: str) -> list[Container]:
        reported = {each["name"]: each for each in self.object["status"].get(status_key, [])}
        return [
            Container(self, spec, init=key == "initContainers", reported=reported.get(spec["name"]))
            for spec in self.spec.get(key, [])
        ]

    def _admit(self) -> None:
        """Assign GPUs as the device plugin would, or reject a pod that does not fit."""
        node = self.fleet.nodes[self.node_name]
        others = (pod.requests for pod in self.fleet.running_on(node.name) if pod is not self)
        if rejection := admission.rejection(self.spec, node, others):
            reason, message = rejection
            self._rejected = True
            self._fail(reason, message, prefix="Pod was rejected: ")
            return
        if node.model is None:
            return
        resource = hardware.MODELS[node.model].resource
        free = sorted(set(range(node.gpus)) - self.fleet.gpu_owners(node.name).keys())
        wanted = {
            container: int(container.spec.get("resources", {}).get("limits", {}).get(resource, 0))
            for container in self.containers
            if container.sidecar or not container.init
        }
        for container, count in wanted.items():
            container.gpus, free = free[:count], free[count:]

    async def _run(self) -> None:
        await self.changes.until(lambda: not self.unreachable)
        work = spawn(self._run_containers())
        work.add_done_callback(lambda _: self.changes.notify())
        self._tasks.append(work)
        deadline = seconds_of(self._start_time) + self.spec.get("activeDeadlineSeconds", math.inf)
        in_time = await self.changes.until(lambda: work.done() or self.deleted, deadline)
        timed_out = False if work.done() else await self._shut_down(work)
        for task in [work, *self._sidecars]:
            task.cancel()
        for container in self.containers:
            if container.running or self.deleted:
                container.stop(0 if container.sidecar else container.stop_code(timed_out))
        if in_time:
            succeeded = all(container.exit_code == 0 for container in self.main_containers)
            self._outcome = {"phase": "Succeeded" if succeeded else "Failed"}
        else:
            self._fail(
                "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
            )
        self.changes.notify()

    async def _run_containers(self) -> None:
        await asyncio.sleep(seconds_of(self._start_time) + self.behaviour.start_delay - time.time())
        for container in self.init_containers:
            if container.sidecar:
                self._sidecars.append(spawn(container.run()))
                await container.started()
            else:
                await container.run()
                if container.exit_code:
                    return
        await asyncio.gather(*(container.run() for container in self.main_containers))

    async def _shut_down(self, work: asyncio.Task[object]) -> bool:
        """Wait for the containers to exit after SIGTERM. True if the grace period ran out."""
        running = [each for each in self.containers if each.running and not each.sidecar]
        began = time.time()
        exits_at = began + max((each.shutdown_seconds for each in running), default=0)
        # A real kubelet ignores a second deletion that shortens the grace period.
        grace_ends = began + float(self.spec["terminationGracePeriodSeconds"])
        if self.deleted:
            grace_ends = seconds_of(self.object["metadata"]["deletionTimestamp"])
        await self.changes.until(work.done, min(exits_at, grace_ends))
        return exits_at > max(grace_ends, began)

    def _fail(self, reason: str, message: str, prefix: str = "") -> None:
        self._outcome = {"phase": "Failed", "reason": reason, "message": prefix + message}
        self.emit_event("Warning", reason, message)

    async def _sync_status(self) -> None:
        """Report each status change, and complete the pod's deletion after the last one."""
        sent = self._status() if self._ended_earlier else None

        def can_delete() -> bool:
            return self.finished and self.deleted and not self.unreachable

        def needs_sync() -> bool:
            return self._status() != sent or can_delete()

        while True:
            await self.changes.until(needs_sync)
            if self._status() == sent:
                break
            sent = self._status()
            # The uid keeps this off a later pod of the same name. Conditions merge by type, so
            # those that others set, such as DisruptionTarget, stay.
            body = {"metadata": {"uid": self.uid}, "status": sent}
            await self.api.call("PATCH", f"{self._path}/status", body)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
        await self.api.call("DELETE", self._path, options)

    def _status(self) -> Object:
        if self._ended_earlier:
            return {}
        if self._rejected:
            return {"startTime": self._start_time, **(self._outcome or {})}
        if self.unreachable:  # only what the node life-cycle controller would write
            return {"conditions": [self._condition("Ready", False)]}
        initialized = all(
            each.exit_code == 0 or (each.sidecar and each.running) for each in self.init_containers
        )
        ready = all(each.running for each in self.main_containers)
        started = all(
            "waiting" not in each.state or each.last_state for each in self.main_containers
        )
        return {
            "phase": "Running" if started else "Pending",
            "startTime": self._start_time,
            "podIP": str(IPv4Address("10.128.0.0") + zlib.crc32(self.uid.encode()) % 2**22),
            "conditions": [
                self._condition("Initialized", initialized),
                self._condition("ContainersReady", ready),
                self._condition("Ready", ready),
            ],
            "initContainerStatuses": [each.status() for each in self.init_containers],
            "containerStatuses": [each.status() for each in self.main_containers],
            **(self._outcome or {}),
        }

    def _condition(self, kind: str, value: bool) -> Object:
        if self._conditions.get(kind, {}).get("status") != str(value):
            since = timestamp(time.time())
            self._conditions[kind] = {
                "type": kind,
                "status": str(value),
                "lastTransitionTime": since,
            }
        return self._conditions[kind]
