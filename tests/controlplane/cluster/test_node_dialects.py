"""Whole Node objects of our own, labelled as each cloud and vendor labels them."""

import msgspec

from controlplane.cluster.inventory.nodes import derive
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.cluster.watcher import wire
from controlplane.cluster.watcher.columns import node_columns
from controlplane.sandbox.hardware import Layout

GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
MI300X = {
    f"amd.com/gpu.{name}": value
    for name, value in [
        ("product-name", "AMD_Instinct_MI300X_OAM"),
        ("device-id", "74a1"),
        ("family", "AI"),
        ("vram", "192G"),
        ("cu-count", "304"),
        ("simd-count", "1216"),
    ]
}


def read(labels, taints=(), **status):
    node = {"metadata": {"labels": labels}, "spec": {"taints": list(taints)}, "status": status}
    columns = node_columns(msgspec.convert(node, wire.Node))
    return columns | derive(columns["labels"], columns["allocatable"], SettingsSpec())


def test_a_new_eks_node_has_only_karpenters_labels():
    card = {"name": "h200", "manufacturer": "nvidia", "memory": "144384", "count": "8"}
    labels = {f"karpenter.k8s.aws/instance-gpu-{name}": value for name, value in card.items()}
    labels |= {f"topology.k8s.aws/network-node-layer-{n}": f"nn-{n}" for n in (3, 1, 2)}
    node = read(
        labels | {"topology.kubernetes.io/zone": "north-1a"},
        [GPU_TAINT],
        allocatable={"cpu": "191450m", "memory": "2048Ki", "nvidia.com/gpu": "8"},
        addresses=[{"type": "InternalIP", "address": "192.0.2.7"}],
        conditions=[
            {"type": "DiskPressure", "status": "False"},
            {"type": "Ready", "status": "True"},
        ],
    )
    assert (node["gpus"], node["gpu_model"], node["gpu_memory_mib"]) == (8, "h200", 144384)
    assert (node["allocatable"]["cpu"], node["allocatable"]["memory"]) == (191450, 2**21)
    assert (node["ready"], node["taints"], node["zone"]) == (True, [GPU_TAINT], "north-1a")
    assert [level["value"] for level in node["topology"]] == ["nn-1", "nn-2", "nn-3"]
    assert node["addresses"] == ["192.0.2.7"]


def test_a_gke_node_that_offers_no_gpu_yet_has_a_model():
    taints = [GPU_TAINT, {"key": "example.com/spot", "effect": "NoSchedule"}]
    node = read({"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}, taints)
    assert (node["gpu_vendor"], node["gpu_model"]) == ("nvidia", "t4")
    assert node["gpu_product"] == "nvidia-tesla-t4"
    assert (len(node["taints"]), node["topology"], node["gpu_pools"]) == (2, [], [])


def test_mig_slices_are_counted_from_allocatable_and_not_from_capacity_or_labels():
    small, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-4g.40gb"
    labels = {
        "nvidia.com/gpu.product": "NVIDIA-H100-PCIe",
        "nvidia.com/gpu.count": "1",
        "nvidia.com/gpu.memory": "81559",
        f"{small}.product": "NVIDIA-H100-PCIe-MIG-1g.10gb",
        f"{small}.memory": "9984",
    }
    offered = {"nvidia.com/gpu": "0", small: "5", large: "0"}
    node = read(labels, allocatable=offered, capacity=offered | {large: "1"})
    assert (node["gpus"], node["zone"]) == (0, "")
    (pool,) = node["gpu_pools"]
    assert (pool["resource"], pool["count"], pool["memoryMiB"]) == (small, 5, 9984)


def test_amds_labels_give_the_model_and_memory_but_no_count():
    node = read(MI300X)
    assert (node["gpu_model"], node["gpu_product"]) == ("mi300x", "AMD_Instinct_MI300X_OAM")
    assert (node["gpu_memory_mib"], node["gpus"]) == (192 * 1024, 0)


def test_amds_old_labels_have_the_value_in_the_key():
    node = read({"beta.amd.com/gpu.vram.32G": "2", "beta.amd.com/gpu.device-id.66a1": "2"})
    assert (node["gpu_vendor"], node["gpu_product"]) == ("amd", "")
    assert node["gpu_memory_mib"] == 32 * 1024


def test_the_sandboxs_amd_node_has_every_label_of_amds_labeller():
    (node,) = Layout.parse("mi300x=1").nodes()
    assert MI300X.items() <= node["metadata"]["labels"].items()
