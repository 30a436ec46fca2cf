"""Taints GPU nodes, if the settings ask for it."""

import logging

from controlplane.cluster.installation import current_settings
from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.kube.errors import Rejected, Unreachable
from controlplane.cluster.models import Node

logger = logging.getLogger(__name__)


def taint_gpu_nodes() -> None:
    """Keep pods without GPUs off GPU nodes, if `nodes.addTaintsToGpuNodes` asks for it."""
    settings = current_settings()
    if settings.observing or not settings.nodes.add_taints_to_gpu_nodes:
        return
    kube, key = connect(), settings.nodes.default_gpu_taint_key
    for node in Node.objects.filter(managed=True).only("taints", "gpu_pools"):
        if node.gpu_pools and all(taint["key"] != key for taint in node.taints):
            try:
                _add_taint(kube, node.name, key)
            except (Rejected, Unreachable) as error:
                logger.warning("Cannot taint %s: %s", node.name, error)
                if isinstance(error, Unreachable) or error.status == 403:
                    return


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
