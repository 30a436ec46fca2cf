from collections import Counter
from dataclasses import replace

import pytest

from benchmarks import seed_data
from controlplane.cluster.models import Pod
from controlplane.web.pages.cellmap.drawing import cluster_tree, draw
from controlplane.web.pages.cellmap.paint import COLOURINGS, Palette
from controlplane.web.pages.cellmap.tree import build_tree
from controlplane.web.pages.cellmap.virtual_cells import group_cells
from controlplane.web.pages.totals import cluster_totals
from scheduling.engine import GpuPool, NodeSpec
from scheduling.foreign import foreign_pods
from scheduling.models import Allocation, Claim, QueueCells
from scheduling.pages import queue_colours
from workloads.models import Workload


def node(name, *topology, zone="", gpus=8):
    pools = (GpuPool("h100", gpus),) if gpus else ()
    return NodeSpec(
        name, pools, zone=zone, topology=tuple(zip(("block", "rack"), topology, strict=False))
    )


def leaves(tree):
    return {g.path: [each.name for each in g.own_nodes] for g in tree.walk() if g.own_nodes}


def test_nodes_nest_by_their_labels_however_uneven():
    nodes = [node("a", "b1", "r1"), node("b", "b1", "r1"), node("c", "b1"), node("d")]
    tree = build_tree([*nodes, node("cpu", gpus=0)])

    assert leaves(tree) == {"b1/r1": ["a", "b"], "b1/c": ["c"], "h100": ["d"]}
    assert tree.gpus == 32


def test_racks_and_nodes_are_drawn_in_the_order_of_their_numbers():
    places = [("n10", "r9"), ("n9", "r9"), ("n1", "r10")]
    tree = build_tree(node(name, "b", rack) for name, rack in places)

    assert list(leaves(tree).items()) == [("b/r9", ["n9", "n10"]), ("b/r10", ["n1"])]


def test_zones_are_drawn_only_where_there_are_several():
    assert list(leaves(build_tree([node("a", "b1", zone="east")]))) == ["b1"]
    two = build_tree([node("a", "b1", zone="east"), node("b", "b1", zone="west")])
    assert list(leaves(two)) == ["east/b1", "west/b1"]


def test_a_large_cluster_with_no_racks_can_still_be_opened_in_pieces():
    tree = build_tree(node(f"n{index:03}") for index in range(100))

    assert [len(names) for names in leaves(tree).values()] == [8] * 12 + [4]


def test_a_link_to_a_rack_that_is_gone_opens_its_block():
    tree = build_tree([node("a", "b1", "r1"), node("b", "b10", "r1")])

    assert [group.path for group in tree.trail("b10/r9")] == ["b10"]


def test_unbound_cells_are_folded_and_bound_ones_are_not():
    cell = {"gpuModel": "h100", "level": "node", "gpus": 8, "healthy": True, "pinned": None}
    unbound = {**cell, "usedGpus": 0, "nodes": []}
    bound = [{**cell, "usedGpus": 2, "nodes": [name]} for name in "ab"]

    folded = group_cells([unbound, *bound, unbound])

    assert [(each.count, each.nodes) for each in folded] == [(1, ["a"]), (1, ["b"]), (2, [])]


@pytest.mark.parametrize("colouring", COLOURINGS)
def test_a_racks_bar_counts_what_its_gpus_show(paths, colouring):
    if colouring == "queue":  # a GPU then shows its queue and Reserving at once, and a bar cannot
        Allocation.objects.filter(reserved=True).delete()
    Allocation.objects.filter(node="h100-0003").delete()
    Pod.objects.filter(node_name="h100-0003").update(workload_uid=None)
    palette = Palette(colouring, queue_colours())

    rows = draw(cluster_tree(), palette).rows
    tiles = draw(cluster_tree(), palette, max_gpus=0).tiles

    in_bars = sum((Counter({p.paint: p.gpus for p in tile.parts}) for tile in tiles), Counter())
    assert in_bars == Counter(gpu.paint for row in rows for gpu in row.gpus)
    assert (len(tiles), in_bars.total()) == (6, 192)


def test_a_racks_bar_marks_what_is_held_and_what_is_pinned(paths):
    QueueCells.objects.update(pinned=[])
    QueueCells.objects.filter(queue="vision").update(pinned=["h100-0002"])
    held = set(Allocation.objects.filter(reserved=True).values_list("node", flat=True))

    tiles = draw(cluster_tree(), Palette("queue", queue_colours()), max_gpus=0).tiles

    assert [tile.pinned_to for tile in tiles] == [["vision"], *[[]] * 5]
    for tile in tiles:
        labels = {part.paint.label for part in tile.parts}
        touched = any(node.name in held for node in tile.group.nodes)
        assert tile.reserving == ("Reserving" in labels) == touched
    assert held


def test_a_configured_node_that_is_absent_is_drawn_bad_with_no_link(db):
    absent = replace(node("gone", "b1", "r1"), healthy=False)

    (row,) = draw(build_tree([absent]), Palette("queue")).rows

    assert [gpu.paint.label for gpu in row.gpus] == ["Bad"] * 8
    assert not row.present and "not in the cluster" in row.tip


@pytest.mark.parametrize("max_gpus", [0, 192], ids=["bars", "gpus"])
def test_a_certification_is_in_the_legend_and_is_no_borrower(paths, max_gpus):
    Claim.objects.update(queue=None, guaranteed=False)

    drawing = draw(cluster_tree(), Palette("queue", queue_colours()), max_gpus=max_gpus)

    assert drawing.legend[0].label == "Certification"


def test_the_totals_are_those_of_the_map(paths):
    assert not foreign_pods().exists()
    Allocation.objects.filter(node="h100-0003").delete()
    rows = draw(cluster_tree(), Palette("state")).rows
    cells = [cell for row in rows for cell in row.cells]

    totals = cluster_totals(cluster_tree())

    assert (totals.total, totals.bad) == (192, 8)
    assert totals.allocated == sum(bool(cell.holders) for cell in cells)
    assert totals.borrowed == sum(cell.borrowed for cell in cells) > 0


def test_choosing_a_workload_dims_all_but_its_gang(paths, sign_in):
    gang = Workload.objects.filter(phase="RUNNING").order_by("-gpus")[0]

    drawing = sign_in("admin").get("/map/", {"workload": gang.uid}).context["map"]

    gpus = [gpu for row in drawing.rows if row.healthy for gpu in row.gpus]
    lit = [gpu.workload for gpu in gpus if "dim" not in gpu.css]
    assert lit == [str(gang.uid)] * gang.gpus
    assert sum(gpu.first for gpu in gpus if gpu.workload == str(gang.uid)) == 1


def test_pinned_and_bound_nodes_are_marked(paths, sign_in):
    QueueCells.objects.filter(queue="vision").update(pinned=["h100-0002"])
    bound = QueueCells.objects.get(queue="research").cells[0]["nodes"][0]

    page = sign_in("admin").get("/map/", {"queue": "research"}).text

    assert "h100-0002\n8 × h100\nPinned to vision" in page
    assert f'class="gpus bound" id="gpus-{bound}"' in page


def test_a_large_cluster_starts_at_racks_and_opens_on_demand(db, sign_in):
    seed_data.seed(2048, 0)
    client, gang = sign_in("admin"), Workload.objects.filter(gpus=32)[0]

    whole = client.get("/map/").context["map"]
    block = client.get("/map/", {"at": "block-02"}).context["map"]
    around = client.get("/map/", {"workload": gang.uid}).context["map"]

    assert (len(whole.tiles), whole.rows) == (64, [])
    assert (len(block.rows), block.tiles) == (32, [])
    assert {place["node"] for place in gang.placement} <= {row.name for row in around.rows}
    assert len(around.rows) <= 8
