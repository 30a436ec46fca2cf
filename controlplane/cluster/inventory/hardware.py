"""Reads a node's GPUs from its labels and allocatable resources. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from controlplane.cluster.columns import GpuPool
from controlplane.cluster.inventory.gpu_models import (
    WHOLE_GPU_RESOURCES,
    gpu_requests,
    gpu_vendor,
    short_name,
)

Labels = Mapping[str, str]

# Where clouds and Kaiwo name the model, for nodes that the vendor's labeller has not reached.
_OTHER_MODEL_LABELS = (
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "kaiwo/gpu-model",
)
# Each has one value for all nodes with the same card.
MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "amd.com/gpu.device-id",
    *_OTHER_MODEL_LABELS,
)
_VENDOR_LABELS = (
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "eks.amazonaws.com/instance-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-manufacturer",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "kaiwo/nodepool",
)
_MEMORY_LABELS = (
    "nvidia.com/gpu.memory",
    "karpenter.k8s.aws/instance-gpu-memory",
    "eks.amazonaws.com/instance-gpu-memory",
)
_AMD_DEVICES = {
    "738c": "mi100",
    "740c": "mi250x",
    "740f": "mi210",
    "74a0": "mi300a",
    "74a1": "mi300x",
    "74a5": "mi325x",
    "74b5": "mi300x",
    "75a0": "mi350x",
    "75a3": "mi355x",
}
_OCI_SHAPE = re.compile(r"(?:BM|VM)\.GPU\.([A-Z]+\d+[A-Z]*)")
_MIG_PRODUCT = re.compile(r"-MIG-(.+?)(-SHARED)?$")


@dataclass(frozen=True, slots=True)
class Card:
    """The kind of GPU in a node. A field is empty if no label gives it."""

    vendor: str = ""
    model: str = ""
    product: str = ""
    memory_mib: int | None = None


def read_card(labels: Labels, allocatable: Mapping[str, int]) -> Card:
    offered = [gpu_vendor(resource) for resource in gpu_requests(allocatable)]
    vendor = min(offered, default="") or _labelled_vendor(labels)
    return _card_of(vendor, labels) if vendor else Card()


def read_pools(labels: Labels, allocatable: Mapping[str, int]) -> list[GpuPool]:
    """One pool for each GPU resource that the node offers. Labels never give a count."""
    counts = gpu_requests(allocatable)
    # Whole GPUs first, so that they keep the device indices that exporters give them.
    resources = sorted(counts, key=lambda name: (name not in WHOLE_GPU_RESOURCES.values(), name))
    return [_pool(resource, counts[resource], labels) for resource in resources]


def _pool(resource: str, count: int, labels: Labels) -> GpuPool:
    vendor = gpu_vendor(resource)
    card = _card_of(vendor, labels)
    part = (_nvidia_part if vendor == "nvidia" else _amd_part)(resource, labels)
    product, memory_mib = card.product, card.memory_mib
    if part.startswith("mig-") and resource != WHOLE_GPU_RESOURCES["nvidia"]:
        prefix = resource.removesuffix(".shared")
        product = labels.get(f"{prefix}.product", "")
        memory_mib = _number(labels.get(f"{prefix}.memory", ""))
    elif part and vendor == "amd":
        memory_mib = None  # the label may be the card's or the partition's
    if part and product and not re.search("-MIG-|-SHARED", product):
        product = f"{product}-{part}"  # or a request for the whole card would match a slice
    return {
        "resource": resource,
        "count": count,
        "vendor": vendor,
        "model": "-".join(filter(None, [card.model or vendor, part])),
        "product": product,
        "memoryMiB": memory_mib,
    }


def _nvidia_part(resource: str, labels: Labels) -> str:
    """The suffix that tells a resource from a whole card: mig-1g.5gb, shared, or both."""
    prefix = resource.removesuffix(".shared")
    product = labels.get(f"{prefix}.product", "")
    name = prefix.removeprefix("nvidia.com/")
    if name == "gpu":  # with MIG's single strategy, slices go by this name too
        single = _MIG_PRODUCT.search(product)
        profile = single[1] if single else labels.get("cloud.google.com/gke-gpu-partition-size")
        name = f"mig-{profile}" if profile else ""
    shared = (
        resource.endswith(".shared")
        or product.endswith("-SHARED")
        or (_number(labels.get("cloud.google.com/gke-max-shared-clients-per-gpu", "")) or 0) > 1
    )
    return "-".join(filter(None, [name, "shared" if shared else ""]))


def _amd_part(resource: str, labels: Labels) -> str:
    name = resource.removeprefix("amd.com/")
    partition = labels.get("amd.com/compute-memory-partition", "") if name == "gpu" else name
    return "" if partition.startswith("spx") else partition.lower().replace("_", "-")


def _card_of(vendor: str, labels: Labels) -> Card:
    if vendor == "amd":
        product = _amd_label(labels, "product-name")
        model = _AMD_DEVICES.get(_amd_label(labels, "device-id").lower(), "")
        gibibytes = _number(_amd_label(labels, "vram").removesuffix("G"))
        memory_mib = gibibytes * 1024 if gibibytes else None
    else:
        product, model, memory_mib = labels.get("nvidia.com/gpu.product", ""), "", None
    if not (product or model):
        product = _first(labels, _OTHER_MODEL_LABELS) or _oci_model(labels)
    memory_mib = memory_mib or _number(_first(labels, _MEMORY_LABELS))
    return Card(vendor, model or short_name(product), product, memory_mib)


def _labelled_vendor(labels: Labels) -> str:
    if "nvidia.com/gpu.product" in labels:
        return "nvidia"
    if any(key.startswith(("amd.com/gpu.", "beta.amd.com/gpu.")) for key in labels):
        return "amd"
    if model := _oci_model(labels):
        return "amd" if model.startswith("MI") else "nvidia"
    named = _first(labels, _VENDOR_LABELS).lower()
    return next((vendor for vendor in WHOLE_GPU_RESOURCES if named.startswith(vendor)), "")


def _amd_label(labels: Labels, name: str) -> str:
    """Old labellers put the value in the key, as in beta.amd.com/gpu.vram.16G=<count>."""
    old = f"beta.amd.com/gpu.{name}"
    in_keys = (key.removeprefix(f"{old}.") for key in labels if key.startswith(f"{old}."))
    return labels.get(f"amd.com/gpu.{name}") or labels.get(old) or min(in_keys, default="")


def _oci_model(labels: Labels) -> str:
    shape = _OCI_SHAPE.match(labels.get("node.kubernetes.io/instance-type", ""))
    return shape[1] if shape else ""


def _first(labels: Labels, keys: tuple[str, ...]) -> str:
    return next((labels[key] for key in keys if labels.get(key)), "")


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 7 else None
