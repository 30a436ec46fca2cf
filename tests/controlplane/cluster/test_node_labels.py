from controlplane.cluster.installation import update_settings
from controlplane.cluster.inventory.node_labels import label_nodes
from controlplane.cluster.models import Node
from tests.support import wait_for


def kaiwo_labels(kube, name):
    labels = kube.get("Node", name)["metadata"]["labels"].items()
    return {key.removeprefix("kaiwo/"): value for key, value in labels if key.startswith("kaiwo/")}


def test_nodes_get_kaiwos_labels_only_if_asked_and_keep_their_own(kube, watcher):
    kube.add_node("amd", "mi300x", rack="rack-7")
    kube.add_node("cpu", "cpu")
    kube.add_node("late", labels={"kaiwo/nodepool": "cpu-only-0gpu-115core-1800gi"})
    kube.add_node("named", labels={"kaiwo/nodepool": "my-pool"})
    wait_for(lambda: Node.objects.count() == 4)
    label_nodes()
    assert kaiwo_labels(kube, "cpu") == {}

    update_settings({"nodes": {"addLabelsToNodes": True}}, actor=None)
    label_nodes()
    assert kaiwo_labels(kube, "amd") == {
        "nodepool": "amd-mi300x-8gpu-115core-1800gi",
        "gpu-model": "mi300x",
        "worker": "true",
        "topology-block": "block-a",
        "topology-rack": "rack-7",
    }
    assert kaiwo_labels(kube, "cpu")["nodepool"] == "cpu-only-0gpu-28core-115gi"
    assert kaiwo_labels(kube, "late")["nodepool"] == "nvidia-nvidiah10080gbhbm3-8gpu-115core-1800gi"
    assert kaiwo_labels(kube, "named")["nodepool"] == "my-pool"
