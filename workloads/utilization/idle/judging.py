"""Ties readings to pods, and says whether their owner is busy, idle or unknown. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from controlplane.cluster.metrics.devices import Device, Reading
from controlplane.cluster.settings_spec import Aggregation


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


_AGGREGATE: dict[Aggregation, Callable[[Sequence[float]], float]] = {
    Aggregation.MAX: max,
    Aggregation.MIN: min,
    Aggregation.AVG: mean,
}


@dataclass(slots=True)
class GpuPod:
    uid: str
    namespace: str
    name: str
    node: str
    gpus: dict[str, int]  # by resource name
    running: bool = True
    bound_at: datetime | None = None
    deleting: bool = False
    lacks_gpus: bool = False  # kube-scheduler says that too few are free
    # Of a HiveD pod, which has a place in a queue though Cellwright did not start it.
    indices: Sequence[int] = ()
    queue: str = ""
    guaranteed: bool = False

    # Set by `attribute`.
    reading: Reading | None = None
    devices: list[Device] = field(default_factory=list)


class Verdict(Enum):
    BUSY = auto()
    IDLE = auto()
    UNKNOWN = auto()


@dataclass(slots=True)
class Measurement:
    """The GPUs of one owner's pods. At least one was measured."""

    by_pod: list[list[float]]
    complete: bool  # every GPU of every pod was
    read_at: datetime  # of the oldest reading
    expires_at: datetime

    @property
    def mean(self) -> float:
        return sum(map(sum, self.by_pod)) / sum(map(len, self.by_pod))

    @property
    def busiest(self) -> float:
        return max(map(max, self.by_pod))

    def aggregated(self, aggregation: Aggregation) -> float:
        return _AGGREGATE[aggregation]([mean(values) for values in self.by_pod])

    def verdict(self, value: float, threshold: float) -> Verdict:
        if value >= threshold:
            return Verdict.BUSY
        return Verdict.IDLE if self.complete else Verdict.UNKNOWN


def attribute(pods: Iterable[GpuPod], readings: Mapping[str, Reading]) -> None:
    """Give each running pod the devices that its own node's exporter names it for."""
    named = defaultdict(list)
    for node, of_node in readings.items():
        for device in of_node.devices:
            for user in device.users:
                named[node, user.namespace, user.pod].append((user.uid, device))
    for pod in pods:
        reading = readings.get(pod.node)
        # A reading from before the pod came is of an earlier pod of the same name.
        if reading and pod.running and pod.bound_at and pod.bound_at <= reading.read_at:
            found = named.get((pod.node, pod.namespace, pod.name), ())
            pod.reading = reading
            pod.devices = [device for uid, device in found if uid in ("", pod.uid)]
            if pod.indices:
                pod.devices = [device for device in reading.devices if device.index in pod.indices]


def measure(pods: Sequence[GpuPod]) -> Measurement | None:
    by_pod, read_at, expires_at, complete = [], [], [], True
    for pod in pods:
        values = []
        for device in pod.devices:
            if device.utilization is not None:
                values.append(device.utilization)
            complete &= device.utilization is not None and not device.at_least
        complete &= len(values) >= sum(pod.gpus.values())
        if values and pod.reading:
            by_pod.append(values)
            read_at.append(pod.reading.read_at)
            expires_at.append(pod.reading.expires_at)
    return Measurement(by_pod, complete, min(read_at), min(expires_at)) if by_pod else None


def idle_since(
    verdict: Verdict, since: datetime | None, now: datetime, *, unbroken: bool
) -> datetime | None:
    """The clock runs only through an unbroken row of idle readings of the same pods."""
    if verdict is not Verdict.IDLE:
        return None
    return since if since and unbroken else now
