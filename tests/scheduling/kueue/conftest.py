import pytest

from controlplane.cluster.installation import the_installation
from controlplane.cluster.inventory.nodes import derive
from controlplane.cluster.models import Installation, Node
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.cluster.signals import nodes_changed
from controlplane.foundation.quantities import parse_resources
from controlplane.sandbox import hardware


@pytest.fixture
def nodes(db):
    """As rows: two racks of one H100 node each, an MI300X node, and one without GPUs."""
    racks = [{hardware.RACK_LABEL: rack, hardware.BLOCK_LABEL: "b"} for rack in ("r1", "r2")]
    for name, model, labels in (
        *(("h1", "h100", racks[0]), ("h2", "h100", racks[1])),
        *(("m1", "mi300x", {}), ("c1", "cpu", {})),
    ):
        node = hardware.node_object(name, hardware.NodeGroup(model, 1, 8), labels)
        labels, room = node["metadata"]["labels"], parse_resources(node["status"]["allocatable"])
        columns = derive(labels, room, SettingsSpec())
        Node.objects.create(name=name, labels=labels, allocatable=room, ready=True, **columns)
    nodes_changed.send(sender=Node, names={"h1", "h2", "m1", "c1"})
    Installation.objects.update(listed_at=the_installation().created_at)
