import json

import msgspec
import pytest
import yaml

from controlplane.cluster.inventory.gpu_models import gpu_vendor, model_matches, short_name
from controlplane.cluster.inventory.nodes import derive
from controlplane.cluster.inventory.topology import read_topology, read_zone
from controlplane.cluster.pod_rules.pod_specs import pod_requests
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.cluster.watcher import wire
from controlplane.cluster.watcher.columns import node_columns

NVIDIA, AMD = "nvidia.com/gpu", "amd.com/gpu"


def pools(labels, allocatable):
    found = derive(labels, allocatable, SettingsSpec())["gpu_pools"]
    return [(pool["model"], pool["count"]) for pool in found]


SHORT_NAMES = {
    "NVIDIA-H100-80GB-HBM3": "h100",
    "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb": "a100",
    "Tesla-V100-SXM2-16GB": "v100",
    "nvidia-tesla-t4": "t4",
    "NVIDIA-L40S": "l40s",
    "NVIDIA-GeForce-RTX-3080-Ti": "rtx3080ti",
    "NVIDIA-RTX-6000-Ada-Generation": "rtx6000ada",
    "AMD_Instinct_MI300X_OAM": "mi300x",
    "teslav100": "v100",
}


@pytest.mark.parametrize(("product", "name"), SHORT_NAMES.items())
def test_short_name(product, name):
    assert short_name(product) == name


MATCHES = {
    "short name in any case": ("V100", True),
    "whole product label": ("tesla-v100-sxm2-16gb", True),
    "Kaiwo's spelling of the name": ("teslav100", True),
    "Kaiwo's spelling of the label": ("teslav100sxm216gb", True),
    "a prefix": ("v10", False),
    "another size of the model": ("Tesla-V100-SXM2-32GB", False),
    "the brand alone": ("tesla", False),
    "punctuation alone": ("-", False),
}


@pytest.mark.parametrize(("wanted", "matches"), MATCHES.values(), ids=MATCHES)
def test_model_matches(wanted, matches):
    assert model_matches(wanted, "v100", "Tesla-V100-SXM2-16GB") is matches


def test_other_devices_are_not_gpus():
    assert not any(map(gpu_vendor, ["nvidia.com/mlnxnics", "nvidia.com/gpumem", "amd.com/nic"]))


A100 = {f"{NVIDIA}.product": "NVIDIA-A100-SXM4-40GB", f"{NVIDIA}.count": "4"}
MI300X = {f"{AMD}.product-name": "AMD_Instinct_MI300X_OAM"}
POOLS = {
    "the count is allocatable's, not the label's": (A100, {NVIDIA: 3}, [("a100", 3)]),
    "labels alone give no GPUs": (A100, {}, []),
    "no label at all": ({}, {NVIDIA: 8}, [("nvidia", 8)]),
    "Karpenter": ({"karpenter.k8s.aws/instance-gpu-name": "h200"}, {NVIDIA: 8}, [("h200", 8)]),
    "GKE": ({"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}, {NVIDIA: 8}, [("h100", 8)]),
    "OCI": ({"node.kubernetes.io/instance-type": "BM.GPU.MI300X.8"}, {AMD: 8}, [("mi300x", 8)]),
    "Kaiwo": ({"kaiwo/gpu-model": "mi250"}, {AMD: 4}, [("mi250", 4)]),
    "AMD by device id": ({f"beta.{AMD}.device-id.74a5": "8"}, {AMD: 8}, [("mi325x", 8)]),
    "mixed MIG": (
        A100,
        {"nvidia.com/mig-1g.5gb": 7, "nvidia.com/mig-3g.20gb": 0, NVIDIA: 3},
        [("a100", 3), ("a100-mig-1g.5gb", 7)],
    ),
    "single MIG": (
        {f"{NVIDIA}.product": "NVIDIA-A100-SXM4-40GB-MIG-2g.10gb"},
        {NVIDIA: 12},
        [("a100-mig-2g.10gb", 12)],
    ),
    "time slices": ({f"{NVIDIA}.product": "Tesla-T4-SHARED"}, {NVIDIA: 4}, [("t4-shared", 4)]),
    "renamed time slices": (A100, {f"{NVIDIA}.shared": 16}, [("a100-shared", 16)]),
    "partitions by label": (
        MI300X | {"amd.com/compute-memory-partition": "cpx_nps4"},
        {AMD: 64},
        [("mi300x-cpx-nps4", 64)],
    ),
    "partitions by resource": (
        MI300X,
        {"amd.com/spx_nps1": 4, "amd.com/cpx_nps4": 32},
        [("mi300x-cpx-nps4", 32), ("mi300x", 4)],
    ),
}


@pytest.mark.parametrize(("labels", "allocatable", "expected"), POOLS.values(), ids=POOLS)
def test_pools(labels, allocatable, expected):
    assert pools(labels, allocatable) == expected


@pytest.mark.parametrize(
    "resource", ["amd.com/cpx_nps4", f"{NVIDIA}.shared", "nvidia.com/mig-1g.5gb"]
)
def test_asking_for_a_whole_card_never_matches_a_part(resource):
    (pool,) = derive(A100 | MI300X, {resource: 8}, SettingsSpec())["gpu_pools"]
    for whole in ("a100", "mi300x", "NVIDIA-A100-SXM4-40GB", "AMD_Instinct_MI300X_OAM"):
        assert not model_matches(whole, pool["model"], pool["product"])


def aws(layers):
    return {f"topology.k8s.aws/network-node-layer-{n}": f"nn-{n}" for n in range(1, layers + 1)}


OCI = "oci.oraclecloud.com/rdma."
GKE = {"cloud.google.com/gce-topology-block": "b", "cloud.google.com/gce-topology-subblock": "s"}
PLACEHOLDERS = {"kaiwo/topology-block": "block-a", "kaiwo/topology-rack": "rack-a"}
TOPOLOGIES = {
    "none": ({"kubernetes.io/hostname": "n1"}, None, ""),
    "AWS": (aws(3), None, "spine=nn-1 block=nn-2 rack=nn-3"),
    "AWS with four layers": (aws(4), None, "core=nn-1 spine=nn-2 block=nn-3 rack=nn-4"),
    "GKE": (GKE, None, "block=b rack=s"),
    "OCI's placeholder is no domain": (
        {f"{OCI}network_block_id": "b", f"{OCI}local_block_id": "no-imds-data"},
        None,
        "block=b",
    ),
    "Kaiwo's real racks win": (GKE | {"kaiwo/topology-rack": "r7"}, None, "rack=r7"),
    "Kaiwo's placeholders lose": (GKE | PLACEHOLDERS, None, "block=b rack=s"),
    "the settings' labels, without zone and host": (
        GKE | {"dc/hall": "h", "dc/rack": "r", "kubernetes.io/hostname": "n1"},
        ["topology.kubernetes.io/zone", "dc/hall", "dc/rack", "kubernetes.io/hostname"],
        "hall=h rack=r",
    ),
    "two levels never share a name": (
        {"a/row": "1", "b/row": "2"},
        ["a/row", "b/row"],
        "row=1 b/row=2",
    ),
    "switched off": (GKE, [], ""),
}


@pytest.mark.parametrize(("labels", "chosen", "expected"), TOPOLOGIES.values(), ids=TOPOLOGIES)
def test_topology(labels, chosen, expected):
    levels = read_topology(labels, chosen)
    assert " ".join(f"{level['level']}={level['value']}" for level in levels) == expected


def test_azure_zone_0_is_no_zone():
    assert read_zone({"topology.kubernetes.io/zone": "0"}) == ""


def test_a_pod_requests_the_most_that_it_needs_at_one_time():
    def container(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    def requests(**spec):
        return pod_requests(msgspec.convert(spec, wire.PodSpec))

    main, sidecar = [container("1"), container("500m")], container("2", restartPolicy="Always")
    assert requests(containers=main, initContainers=[container("1")]) == {"cpu": 1500}
    assert requests(containers=main, initContainers=[sidecar]) == {"cpu": 3500}
    assert requests(containers=main, initContainers=[sidecar, container("4")]) == {"cpu": 6000}
    assert requests(containers=main, initContainers=[container("4"), sidecar]) == {"cpu": 4000}
    whole_pod = {"requests": {"cpu": "8"}}
    assert requests(containers=main, resources=whole_pod, overhead={"cpu": "1"}) == {"cpu": 9000}


class TestRealNodes:
    @pytest.fixture
    def read(self, shared_data):
        def read(name):
            text = (shared_data / "nodes" / name).read_text()
            node = json.loads(text) if name.endswith(".json") else yaml.safe_load(text)
            node = node if "kind" in node else {"metadata": {"labels": node}}
            columns = node_columns(msgspec.convert({"spec": {}, "status": {}} | node, wire.Node))
            return columns | derive(columns["labels"], columns["allocatable"], SettingsSpec())

        return read

    def test_eks(self, read):
        node = read("eks-p4d-a100.json")
        assert (node["gpus"], node["gpu_model"], node["gpu_memory_mib"]) == (8, "a100", 40960)
        assert (node["allocatable"]["cpu"], node["ready"]) == (95690, True)
        assert node["taints"] == [{"key": NVIDIA, "value": "present", "effect": "NoSchedule"}]
        assert [node["zone"], *(level["value"] for level in node["topology"])] == [
            "ap-northeast-2b",
            "nn-c79422f4e61deb9ca",
            "nn-6ff5053c3a4d86db7",
            "nn-dcbcca51aebf4c95b",
        ]

    def test_gke(self, read):
        node = read("gke-g2-l4.json")
        assert (node["gpu_model"], node["gpu_product"]) == ("l4", "nvidia-l4")
        assert (len(node["taints"]), node["topology"], node["gpu_pools"]) == (2, [], [])

    def test_mig(self, read):
        node = read("kubeadm-a100-mig-mixed.yaml")
        assert (node["gpus"], node["zone"]) == (0, "")
        assert [(pool["resource"], pool["count"]) for pool in node["gpu_pools"]] == [
            ("nvidia.com/mig-1g.5gb", 3),
            ("nvidia.com/mig-2g.10gb", 1),
        ]

    def test_mi300x(self, read):
        node = read("amd-mi300x-label-set.json")
        assert (node["gpu_model"], node["gpu_product"]) == ("mi300x", "AMD_Instinct_MI300X_OAM")
        assert (node["gpu_memory_mib"], node["gpus"]) == (192 * 1024, 0)

    def test_legacy_amd(self, read):
        node = read("amd-vega-legacy-labels.json")
        assert (node["gpu_vendor"], node["gpu_product"]) == ("amd", "")
        assert node["gpu_memory_mib"] == 16 * 1024
