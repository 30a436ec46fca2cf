"""HiveD configurations of our own with mixed hardware, and changes to them under running pods."""

import yaml

from scheduling.models import Claim, Preemption
from tests.scheduling.hived.support import NODE, config

# It has a node in two chains, GPU indices out of order, racks of three and of four nodes, types
# that no cell uses, and pins of one GPU, half a rack and a whole top-level cell.
MIXED = """
kubeApiServerAddress: http://api.invalid:8080
physicalCluster:
  skuTypes:
    BIG: {gpu: 1, cpu: 6, memory: 32Gi}
    SMALL: {gpu: 1, cpu: 2, memory: 4096Mi}
  cellTypes:
    BIG-PAIR: {childCellType: BIG, childCellNumber: 2}
    BIG-NODE: {childCellType: BIG-PAIR, childCellNumber: 2, isNodeLevel: true}
    BIG-HALF: {childCellType: BIG-NODE, childCellNumber: 2}
    BIG-RACK: {childCellType: BIG-HALF, childCellNumber: 2}
    MID-PAIR: {childCellType: MID, childCellNumber: 2}
    MID-NODE: {childCellType: MID-PAIR, childCellNumber: 2, isNodeLevel: true}
    MID-RACK: {childCellType: MID-NODE, childCellNumber: 3}
    SMALL-NODE: {childCellType: SMALL, childCellNumber: 2, isNodeLevel: true}
    SMALL-POOL: {childCellType: SMALL-NODE, childCellNumber: 1}
    SPARE-NODE: {childCellType: SPARE, childCellNumber: 8, isNodeLevel: true}
  physicalCells:
  - cellType: BIG-RACK
    cellChildren:
    - pinnedCellId: left-half
      cellChildren: [{cellAddress: big-1}, {cellAddress: big-2}]
    - cellChildren: [{cellAddress: big-3}, {cellAddress: big-4}]
  - {cellType: BIG-NODE, cellAddress: big-5}
  - cellType: BIG-HALF
    pinnedCellId: lone-half
    cellChildren: [{cellAddress: big-6}, {cellAddress: big-7}]
  - cellType: MID-RACK
    cellChildren:
    - {cellAddress: both, cellChildren: null}
    - cellAddress: mid-1
    - cellAddress: shuffled
      cellChildren:
      - {cellAddress: 1, cellChildren: [{cellAddress: 3}, {cellAddress: 0}]}
      - {cellAddress: 0, cellChildren: [{cellAddress: 2}, {cellAddress: 1}]}
  - cellType: SMALL-NODE
    cellAddress: both
    cellChildren: [{cellAddress: 4, pinnedCellId: one-gpu}, {cellAddress: 5}]
  - cellType: SMALL-POOL
    cellChildren: [{cellAddress: small-1}]
virtualClusters:
  Train:
    virtualCells:
    - {cellType: BIG-RACK.BIG-HALF, cellNumber: 1}
    - {cellType: BIG-NODE, cellNumber: 1}
    pinnedCells: [{pinnedCellId: left-half}, {pinnedCellId: lone-half}, {pinnedCellId: one-gpu}]
  default:
    virtualCells:
    - {cellType: MID-RACK.MID-NODE, cellNumber: 2}
    - {cellType: MID-RACK.MID-NODE.MID-PAIR, cellNumber: 2}
    - {cellType: SMALL-POOL.SMALL-NODE, cellNumber: 1}
"""


def test_a_mixed_configuration_applies_and_every_quota_is_whole(hived, api):
    assert api.post("apply/", MIXED).status_code == 201
    again, *_ = hived.configure(yaml.safe_load(MIXED))
    assert again.result == "unchanged"
    assert hived.inspect("clusterstatus/virtualclusters/").keys() == {"Train", "default"}
    statuses = [hived.status(name) for name in ("train", "default")]
    assert [(each["quotaGpus"], each["shortfallGpus"]) for each in statuses] == [(29, 0), (14, 0)]


def test_gangs_of_mixed_pod_sizes_are_placed_whole_and_in_their_pins(hived):
    hived.configure(yaml.safe_load(MIXED))
    uneven = ("job/uneven", (1, 4), (1, 2), (2, 1))
    pods = [hived.start("Train", size, 1000, uneven, leafCellType="BIG") for size in (4, 2, 1, 1)]
    assert {pod.node_name for pod in pods} == {"big-3", "big-4"}
    pinned = hived.start("Train", 3, 0, ("job/pinned", (2, 3)), pinnedCellId="lone-half")
    assert hived.group("job/pinned")["physicalPlacement"].keys() == {"big-6", "big-7"}
    assert len(pinned.devices) == 3
    any_model = hived.start("Train", 4, leafCellType=None, affinityGroup=None)
    assert any_model.node_name == "big-5"
    assert sorted(Claim.objects.values_list("gpus", flat=True)) == [4, 6, 8]
    assert hived.place(hived.pod("Train", pinnedCellId="one-gpu")) == ("both", [4])


def test_a_quota_over_shuffled_gpus_is_used_up_in_the_written_pairs(hived):
    hived.configure(yaml.safe_load(MIXED))
    taken = [hived.place(hived.pod("default", 2, leafCellType="MID")) for _ in range(6)]
    assert sorted(gpus for node, gpus in taken if node == "shuffled") == [[0, 3], [1, 2]]
    assert "Needs 2 GPUs" in hived.why(hived.pod("default", 2, leafCellType="MID"))


def two_models(rack=("n0", "n1", "n2"), small=("s0",), **quotas):
    """A rack, and single nodes of another model whose type is SOLO."""
    document = config(list(rack), **quotas)
    physical = document["physicalCluster"]
    physical["cellTypes"]["SOLO"] = {
        "childCellType": "P4",
        "childCellNumber": 4,
        "isNodeLevel": True,
    }
    physical["physicalCells"] += [{"cellType": "SOLO", "cellAddress": name} for name in small]
    return document


def test_no_reconfiguration_ends_or_moves_a_running_pod(hived):
    """Once the virtual cluster `default` is deleted, its queue holds whatever is left."""
    quotas = {"A": {NODE: 1, "SOLO": 1}, "default": {NODE: 2}}
    first = two_models(**quotas)
    hived.configure(first)
    wanted = [("default", "T4"), ("default", "T4"), ("A", "T4"), ("A", "P4")]
    pods = [hived.start(vc, 4, leafCellType=model) for vc, model in wanted]
    placed = [hived.group(pod)["physicalPlacement"] for pod in pods]
    smaller_rack = [pod.node_name for pod in pods[1:3]]
    changes = {  # each with the number of pods that it leaves without quota
        "a model removed": (two_models(small=(), A={NODE: 1}, default={NODE: 2}), 1),
        "a node added": (two_models(small=("s0", "s1"), **quotas), 0),
        "a node removed": (two_models(smaller_rack, **quotas | {"default": {NODE: 1}}), 1),
        "a virtual cluster deleted": (two_models(A={NODE: 3, "SOLO": 1}), 2),
        "quota moved": (two_models(A={NODE: 2, "SOLO": 1}, default={NODE: 1}), 1),
        "as it was": (first, 0),
    }
    for change, (document, demoted) in changes.items():
        hived.configure(document)
        groups = [hived.group(pod) for pod in pods]
        assert [group["physicalPlacement"] for group in groups] == placed, change
        assert {group["state"] for group in groups} == {"Allocated"}, change
        assert sum("lazyPreemptionStatus" in group for group in groups) == demoted, change
    assert not Preemption.objects.exists()


def flat_cluster():
    """A rack of three nodes with one GPU each. A has any one of them, and B has n1."""
    document = config(["n0", "n1", "n2"], pins=["n1"], A={NODE: 1}, B="pin-n1")
    types = document["physicalCluster"]["cellTypes"]
    del types["PAIR"]
    types["NODE"] |= {"childCellType": "T4", "childCellNumber": 1}
    return document


def cell(kind, address, priority, **more):
    """In HiveD's inspect API a free cell has priority -2, and an opportunistic pod's -1."""
    return {
        "cellType": kind,
        "cellAddress": address,
        "cellState": "Free" if priority == -2 else "Used",
        "cellHealthiness": "Healthy",
        "cellPriority": priority,
        **({"isNodeLevel": True} if kind == "NODE" else {}),
        **more,
    }


def top(kind, address, priority, **more):
    return cell(kind, address, priority, leafCellType="T4", **more)


def test_the_inspect_api_has_hiveds_fields_and_no_others(hived):
    hived.configure(flat_cluster())
    hived.start("A", 1, 0, name="owner")
    hived.start("B", 1, 7, name="pinned", pinnedCellId="pin-n1")
    hived.start("A", 1, -1, name="guest")

    def bound(vc, node, priority):
        """The physical node and the virtual one. Each names the other, without its children."""
        node_cell, gpu = cell("NODE", f"0/{node}", priority), cell("T4", f"0/{node}/0", priority)
        virtual, leaf = top("NODE", f"{vc}/0", priority), cell("T4", f"{vc}/0/0", priority)
        node_cell["vc"] = gpu["vc"] = vc
        return (
            node_cell | {"virtualCell": virtual, "cellChildren": [gpu | {"virtualCell": leaf}]},
            virtual | {"physicalCell": node_cell, "cellChildren": [leaf | {"physicalCell": gpu}]},
        )

    (n0, of_a), (n1, of_b) = bound("A", "n0", 0), bound("B", "n1", 7)
    borrowed = cell("T4", "0/n2/0", -1, vc="A")
    n2 = cell("NODE", "0/n2", -1, cellChildren=[borrowed])
    guests = cell("T4", "0/n2/0-opp", -1, physicalCell=borrowed)
    assert hived.inspect("clusterstatus") == {
        "physicalCluster": [top("RACK", "0", 7, cellChildren=[n0, n1, n2])],
        "virtualClusters": {"A": [of_a, guests], "B": [of_b]},
    }

    def group(name, vc, priority, node):
        status = {"vc": vc, "priority": priority, "state": "Allocated", "allocatedPods": [name]}
        status["physicalPlacement"] = {node: [0]}
        if priority >= 0:
            status["virtualPlacement"] = {f"{vc}/0": [f"{vc}/0/0"]}
        return {"metadata": {"name": f"team/{name}"}, "status": status}

    assert hived.inspect("affinitygroups/")["items"] == [
        group("guest", "A", -1, "n2"),
        group("owner", "A", 0, "n0"),
        group("pinned", "B", 7, "n1"),
    ]


def test_in_an_idle_cluster_only_pinned_cells_are_bound(hived):
    hived.configure(flat_cluster())
    assert hived.cells("vc") == {"0/n0": None, "0/n1": "B", "0/n2": None}
    assert hived.inspect("clusterstatus/virtualclusters/A") == [
        top("NODE", "A/0", -2, cellChildren=[cell("T4", "A/0/0", -2)])
    ]
