"""Taints GPU nodes, if the settings ask for it."""

from controlplane.cluster.installation import current_settings
from controlplane.cluster.inventory.node_labels import patch_each
from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.models import Node


def taint_gpu_nodes() -> None:
    """Keep pods without GPUs off GPU nodes, if `nodes.addTaintsToGpuNodes` asks for it."""
    settings = current_settings()
    if settings.observing or not settings.nodes.add_taints_to_gpu_nodes:
        return
    kube, key = connect(), settings.nodes.default_gpu_taint_key
    nodes = Node.objects.filter(managed=True).only("taints", "gpu_pools")
    untainted = (n for n in nodes if n.gpu_pools and all(t["key"] != key for t in n.taints))
    patch_each(untainted, "taint", lambda node: _add_taint(kube, node.name, key))


def _add_taint(kube: Kube, name: str, key: str) -> None:
    node = kube.get("v1", "Node", None, name)
    taints = node["spec"].get("taints", []) if node else []
    if node and all(taint["key"] != key for taint in taints):
        # A patch replaces the whole list; the version keeps us from undoing another's change.
        patch = {
            "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
            "spec": {"taints": [*taints, {"key": key, "value": "true", "effect": "NoSchedule"}]},
        }
        kube.patch("v1", "Node", None, name, patch)
