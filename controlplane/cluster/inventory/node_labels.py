"""Adds Kaiwo's labels to nodes, if the settings ask for it."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from controlplane.cluster.installation import current_settings
from controlplane.cluster.inventory.kaiwo_labels import (
    DEFAULT_TOPOLOGY,
    GPU_MODEL,
    NODEPOOL,
    POOL_NAME,
    WORKER,
)
from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.kube.errors import Missing, Rejected, Unreachable
from controlplane.cluster.models import Node
from controlplane.foundation.quantities import GIB, parse_amount

logger = logging.getLogger(__name__)

_MAX_MODEL_LENGTH = 30  # so that the pool's name fits a label


def label_nodes() -> None:
    """Give nodes Kaiwo's labels, if `nodes.addLabelsToNodes` asks for it."""
    settings = current_settings()
    if settings.observing or not settings.nodes.add_labels_to_nodes:
        return
    kube = connect()

    def label(node: Node) -> None:
        if patch := _missing_labels(kube, node):
            set_labels(kube, node.name, patch)

    nodes = Node.objects.filter(managed=True, cordoned=False).defer("annotations")
    patch_each(nodes, "label", label)


def patch_each(nodes: Iterable[Node], verb: str, patch: Callable[[Node], None]) -> None:
    """Log each failure, and stop at one that would recur for every node."""
    for node in nodes:
        try:
            patch(node)
        except (Rejected, Unreachable) as error:
            logger.warning("Cannot %s %s: %s", verb, node.name, error)
            if isinstance(error, Unreachable) or error.status == 403:
                return


def set_labels(kube: Kube, node: str, labels: Mapping[str, str | None]) -> None:
    """Patch a node's labels; None removes one. A deleted node is ignored."""
    with suppress(Missing):
        kube.patch("v1", "Node", None, node, {"metadata": {"labels": dict(labels)}})


def _missing_labels(kube: Kube, node: Node) -> dict[str, str]:
    """The labels to add. Existing values are kept, since flavors select by them."""
    wanted = {WORKER: "true", **DEFAULT_TOPOLOGY}
    if node.gpus:
        wanted[GPU_MODEL] = _model(node)
    patch = {key: value for key, value in wanted.items() if key not in node.labels}
    pool = POOL_NAME.fullmatch(node.labels.get(NODEPOOL, ""))
    # A node registers before its device plugin does, and so looks at first as if it had no GPUs.
    gained_gpus = pool is not None and node.gpus > int(pool["gpus"])
    if (NODEPOOL not in node.labels or gained_gpus) and (
        found := kube.get("v1", "Node", None, node.name)
    ):
        patch[NODEPOOL] = _pool_name(node, found["status"].get("capacity", {}))
        if node.gpus and pool and pool["vendor"] == "cpu":
            patch[GPU_MODEL] = _model(node)
    return patch


def _model(node: Node) -> str:
    """As Kaiwo spells it: NVIDIA's whole product label, and AMD's short name."""
    product = node.labels.get("nvidia.com/gpu.product", "").lower().replace("-", "")
    return (product or node.gpu_model or node.gpu_vendor)[:_MAX_MODEL_LENGTH].strip("_.")


def _pool_name(node: Node, capacity: Mapping[str, str]) -> str:
    cores = -(-parse_amount("cpu", capacity.get("cpu", 0)) // 1000)
    gibibytes = parse_amount("memory", capacity.get("memory", 0)) // GIB
    kind = f"{node.gpu_vendor}-{_model(node)}" if node.gpus else "cpu-only"
    return f"{kind}-{node.gpus}gpu-{cores * 9 // 10}core-{gibibytes * 9 // 10}gi"
