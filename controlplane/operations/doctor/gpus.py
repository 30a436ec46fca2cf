"""Checks exporters and node labels, from what the workers and the watcher last stored."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from django.utils import timezone

from controlplane.cluster import heartbeats
from controlplane.cluster.installation import current_settings
from controlplane.cluster.metrics.readings import current_readings
from controlplane.cluster.metrics.scraping import metrics_settings
from controlplane.cluster.metrics.sources import lifetime, longest_cycle
from controlplane.cluster.models import Exporter, Node
from controlplane.foundation.models import ControllerLease
from controlplane.operations.doctor.findings import Finding, Level, some
from scheduling.foreign import unfinished_pods
from workloads.utilization.controllers import MEASURE

_NOT_LISTED = Finding(Level.SKIPPED, "The watcher has not listed the cluster yet.")
_INSTALL = (
    "Run NVIDIA's DCGM exporter or AMD's device metrics exporter on each GPU node, or name yours "
    "in the settings' metrics.endpoints or metrics.prometheus."
)


def check_exporters() -> Iterator[Finding]:
    metrics = metrics_settings()
    if not metrics.enabled:
        yield Finding(Level.SKIPPED, "The settings' metrics.enabled is off.")
        return
    if not heartbeats.inventory_ready():
        yield _NOT_LISTED
        return
    recently = timezone.now() - lifetime(metrics) - longest_cycle(metrics)
    if not ControllerLease.objects.filter(name=MEASURE.name, acquired_at__gt=recently).exists():
        remedy = "Start `cellwright serve slow-worker` and `cellwright serve beat`."
        yield Finding(Level.FAILED, "No worker is reading them.", remedy)
    elif not (sources := list(Exporter.objects.all())):
        message = "None was found, so no GPU is measured and no idle one is reclaimed."
        yield Finding(Level.WARNING, message, _INSTALL)
    else:
        fine = Finding(Level.OK, "Every ready GPU node has a current reading.")
        yield from [*_failing(sources), *_gaps()] or [fine]


def _failing(sources: list[Exporter]) -> Iterator[Finding]:
    by_error = defaultdict(list)
    for source in sources:
        if source.error:
            by_error[source.error].append(source.node or source.url)
    remedy = "Check the exporter's pod, and that no network policy keeps the workers from it."
    for error, names in sorted(by_error.items(), key=lambda each: -len(each[1]))[:5]:
        yield Finding(Level.WARNING, f"{some(names)}: {error}", remedy)


def _gaps() -> Iterator[Finding]:
    readings = current_readings()
    nodes = Node.objects.filter(managed=True, ready=True).exclude(gpu_pools=[])
    if unread := set(nodes.values_list("name", flat=True)) - readings.keys():
        yield Finding(Level.WARNING, f"No current reading of {some(unread)}.", _INSTALL)
    unmeasured = [
        node
        for node, reading in readings.items()
        if all(device.utilization is None for device in reading.devices)
    ]
    if unmeasured:
        remedy = "Have the exporter publish DCGM_FI_DEV_GPU_UTIL, or AMD's gpu_gfx_activity."
        yield Finding(Level.WARNING, f"Readings of {some(unmeasured)} have no utilisation.", remedy)
    # An exporter takes a while to learn of a new pod.
    settled = timezone.now() - 3 * lifetime(metrics_settings())
    running = unfinished_pods().filter(gpus__gt=0, phase="Running", bound_at__lt=settled)
    anonymous = [
        node
        for node in set(running.values_list("node_name", flat=True)) & readings.keys()
        if not any(device.users for device in readings[node].devices)
    ]
    if anonymous:
        remedy = "Turn on the exporter's Kubernetes mapping: DCGM_EXPORTER_KUBERNETES=true."
        yield Finding(Level.WARNING, f"Readings of {some(anonymous)} name no pod.", remedy)


def check_labels() -> Iterator[Finding]:
    if not heartbeats.inventory_ready():
        yield _NOT_LISTED
        return
    nodes = list(Node.objects.defer("labels", "annotations"))
    managed = [node for node in nodes if node.managed]
    if not (with_gpus := [node for node in managed if node.gpu_pools]):
        if any(node.gpu_pools for node in nodes):
            remedy = "Correct the settings' nodeSelector, or label the nodes to match it."
            yield Finding(Level.FAILED, "No GPU node is managed.", remedy)
        else:
            remedy = "Install NVIDIA's or AMD's device plugin, so that nodes offer their GPUs."
            yield Finding(Level.FAILED, f"None of the {len(nodes)} nodes offers a GPU.", remedy)
        return
    models = Counter(node.gpu_model for node in with_gpus)
    counts = ", ".join(f"{count} {model}" for model, count in sorted(models.items()))
    fine = Finding(Level.OK, f"Every GPU node has a model and a place: {counts}.")
    yield from [*_models(managed), *_topology(with_gpus)] or [fine]


def _models(nodes: list[Node]) -> Iterator[Finding]:
    if unnamed := [node.name for node in nodes if node.gpu_pools and not node.gpu_model]:
        remedy = (
            "Run NVIDIA's GPU feature discovery or AMD's node labeller, or "
            f"`kubectl label node {min(unnamed)} kaiwo/gpu-model=MODEL`."
        )
        yield Finding(Level.WARNING, f"No label names the GPU model of {some(unnamed)}.", remedy)
    if empty := [node.name for node in nodes if node.gpu_model and not node.gpu_pools]:
        message = f"Labelled with a GPU model, but offering no GPU: {some(empty)}."
        yield Finding(Level.WARNING, message, "Check the device plugin's pod and the driver there.")


def _topology(nodes: list[Node]) -> Iterator[Finding]:
    chosen = current_settings().topology
    levels = {node.name: {level["label"] for level in node.topology} for node in nodes}
    if chosen is None and len(nodes) > 1 and not any(levels.values()):
        remedy = (
            "Label each node kaiwo/topology-rack=RACK, or list your own labels in the settings' "
            "topology. If the network is flat, set topology to []."
        )
        yield Finding(Level.WARNING, "No node names its rack, so gangs are placed blind.", remedy)
    # Among nodes of one model: another pool may well be wired differently.
    used: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        used[node.gpu_model] |= levels[node.name]
    lacking = defaultdict(list)
    for node in nodes:
        for label in used[node.gpu_model] - levels[node.name]:
            lacking[label].append(node.name)
    for label, names in sorted(lacking.items()):
        remedy = f"`kubectl label node {min(names)} {label}=VALUE`, and likewise for the others."
        yield Finding(
            Level.WARNING, f"Unlike their peers, these lack {label}: {some(names)}.", remedy
        )
    for label in chosen or ():
        if not Node.objects.filter(labels__has_key=label).exists():
            remedy = "Correct the settings' topology, or label the nodes."
            yield Finding(Level.WARNING, f"No node has the topology label {label}.", remedy)
