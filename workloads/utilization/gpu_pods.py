"""A pod that has or wants GPUs, and the readings that belong to it. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from controlplane.cluster.metrics.devices import Device, Reading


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
