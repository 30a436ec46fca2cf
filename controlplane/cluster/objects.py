"""Nodes and the settings, as the API shows them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cellwright.common.durations import format_time
from controlplane.cluster.installation import current_settings, the_installation
from controlplane.cluster.inventory.gpu_models import gpu_vendor
from controlplane.cluster.kueue.status import kueue_status
from controlplane.cluster.metrics.devices import Device, Reading
from controlplane.cluster.metrics.readings import current_readings
from controlplane.cluster.models import Exporter, Node, NodeProblem
from controlplane.foundation.kinds import public_object
from controlplane.foundation.quantities import format_amount
from controlplane.foundation.schema import Json

_MOST_DEVICES = 1024


def node_objects(nodes: Sequence[Node], free_gpus: Mapping[str, int]) -> list[Json]:
    """`free_gpus` is by node name; only the scheduler's records can tell."""
    problems = defaultdict(list)
    for problem in NodeProblem.objects.filter(node__in=nodes).order_by("since", "pk"):
        problems[problem.node_id].append(problem)
    readings = current_readings(node.name for node in nodes)
    return [
        _node_object(node, problems[node.name], free_gpus[node.name], readings.get(node.name))
        for node in nodes
    ]


def _node_object(
    node: Node, problems: list[NodeProblem], free_gpus: int, reading: Reading | None
) -> Json:
    metadata = {
        "name": node.name,
        "uid": node.uid,
        "labels": node.labels,
        "creationTimestamp": format_time(node.created_at),
    }
    # Its labels tell of GPUs, but no device plugin has said how many.
    uncounted = node.gpu_vendor and not any(map(gpu_vendor, node.allocatable))
    devices = reading.devices if reading else map(Device, range(min(node.gpus, _MOST_DEVICES)))
    status = {
        "gpus": None if uncounted else node.gpus,
        "freeGpus": None if uncounted else free_gpus,
        "gpuVendor": node.gpu_vendor or None,
        "gpuModel": node.gpu_model or None,
        "gpuProduct": node.gpu_product or None,
        "gpuMemoryMiB": node.gpu_memory_mib,
        "gpuPools": node.gpu_pools,
        "healthy": not problems,
        "problems": [_problem(problem) for problem in problems],
        "managed": node.managed,
        "simulated": node.simulated,
        "zone": node.zone or None,
        "topology": node.topology,
        "allocatable": {name: format_amount(name, n) for name, n in node.allocatable.items()},
        "devices": [_device(device) for device in devices],
        "readAt": format_time(reading.read_at if reading else None),
    }
    return public_object("Node", metadata, {"taints": node.taints}, status)


def _problem(problem: NodeProblem) -> Json:
    return {
        "reason": problem.reason,
        "subject": problem.subject or None,
        "message": problem.message,
        "since": format_time(problem.since),
        "drainAt": format_time(problem.drain_at),
    }


def device_figures(device: Device) -> Json:
    return {
        "index": device.index,
        "instance": device.instance or None,
        "profile": device.profile or None,
        "utilization": device.utilization,
        "memoryUsedMiB": device.memory_used_mib,
        "memoryTotalMiB": device.memory_total_mib,
        "powerWatts": device.power_watts,
        "temperatureCelsius": device.temperature_celsius,
        "xid": device.xid or None,
    }


def _device(device: Device) -> Json:
    pods = list(dict.fromkeys((user.namespace, user.pod) for user in device.users))
    namespace, pod = pods[0] if pods else (None, None)
    return {
        **device_figures(device),
        "namespace": namespace,
        "pod": pod,
        "sharedWith": [{"namespace": namespace, "pod": pod} for namespace, pod in pods[1:]],
    }


def settings_object() -> Json:
    installation = the_installation()
    metadata = {
        "name": "cluster",
        "uid": str(installation.uid),
        "creationTimestamp": format_time(installation.created_at),
    }
    sources = [exporter_object(source) for source in Exporter.objects.all()]
    status: Json = {"installation": str(installation.uid), "metricsSources": sources}
    status["kueue"] = kueue_status(installation)
    return public_object("Settings", metadata, current_settings().dump(), status)


def exporter_object(source: Exporter) -> Json:
    return {
        "url": source.url,
        "kind": source.kind,
        "node": source.node or None,
        "gpus": source.gpus,
        "error": source.error or None,
        "since": format_time(source.since),
        "scrapedAt": format_time(source.scraped_at),
        "seconds": source.seconds,
    }
