import json

import pytest

from controlplane.sandbox import hardware
from controlplane.sandbox.faults import NodeFaults, PodBehaviour
from controlplane.sandbox.hardware import Layout
from tests.support.kube import simulated


def labels_by_node(layout):
    return {node["metadata"]["name"]: node["metadata"]["labels"] for node in layout.nodes()}


def test_models_share_no_rack_or_block():
    nodes = labels_by_node(Layout.parse("H100=5, mi300x=1,cpu=1", rack_size=2, block_size=2))
    places = {
        name: (labels.get(hardware.BLOCK_LABEL), labels.get(hardware.RACK_LABEL))
        for name, labels in nodes.items()
    }
    assert places == {
        "h100-0001": ("block-01", "rack-01"),
        "h100-0002": ("block-01", "rack-01"),
        "h100-0003": ("block-01", "rack-02"),
        "h100-0004": ("block-01", "rack-02"),
        "h100-0005": ("block-02", "rack-03"),
        "mi300x-0001": ("block-03", "rack-04"),
        "cpu-0001": (None, None),
    }


def test_an_amd_node_has_the_labels_of_a_real_one(shared_data):
    real = json.loads((shared_data / "nodes" / "amd-mi300x-label-set.json").read_text())
    assert real.items() <= labels_by_node(Layout.parse("mi300x=1"))["mi300x-0001"].items()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("h1000=2", "unknown model 'h1000'"),
        ("h100", "write MODEL=NODES"),
        ("h100=-1", "write MODEL=NODES"),
        ("h100=2x0", "1 to 64 GPUs"),
        ("h100=0", "1 to 5000 nodes"),
        ("h100=5001", "1 to 5000 nodes"),
    ],
)
def test_a_bad_layout_is_refused(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        Layout.parse(text)


def test_annotations_are_read():
    node = NodeFaults.read(simulated(xid="79@3", slow_link=0.5, lost="True"))
    assert node == NodeFaults(xid=79, xid_gpu=3, link_speed=0.5, lost=True)
    pod = PodBehaviour.read(simulated(duration="1m30s", shutdown=2, idle=True, exit_now=0))
    assert pod == PodBehaviour(duration=90, shutdown=2, utilization=0, exit_now=0)


@pytest.mark.parametrize("value", ["soon", "nan", "-1", ""])
def test_an_unreadable_annotation_counts_as_absent(value):
    assert NodeFaults.read(simulated(xid=value, slow_link=value, lost=value)) == NodeFaults()
    switches = simulated(duration=value, exit_now=value, utilization=value, shutdown=value)
    assert PodBehaviour.read(switches) == PodBehaviour()
