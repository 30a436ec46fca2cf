"""Small HiveD configurations, and a test that plays kube-scheduler and the watcher on rows."""

import json
import uuid

import yaml

from controlplane.cluster.labels import HIVED_ENABLE
from controlplane.cluster.models import Node, Pod
from controlplane.cluster.signals import nodes_changed, pods_changed
from controlplane.foundation.quantities import GIB
from scheduling.hived.configuration.applying import apply_config
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs import annotations
from scheduling.hived.gangs.groups import find_member, slot_of
from scheduling.hived.serving import protocol
from scheduling.hived.serving.extender import Extender
from tests.scheduling.world import World, node_row

NODE, PAIR = "RACK.NODE", "RACK.NODE.PAIR"


def config(*racks, pins=(), leaf="T4", **virtual_clusters):
    """Racks of 4-GPU nodes, each a list of names. A quota is {type: count}, or a pin's name."""
    racks = racks or (["n0", "n1"],)

    def node(name):
        return {"cellAddress": name, **({"pinnedCellId": f"pin-{name}"} if name in pins else {})}

    def quota(cells):
        if isinstance(cells, str):
            return {"pinnedCells": [{"pinnedCellId": cells}]}
        return {"virtualCells": [{"cellType": t, "cellNumber": n} for t, n in cells.items()]}

    return {
        "physicalCluster": {
            "cellTypes": {
                "PAIR": {"childCellType": leaf, "childCellNumber": 2},
                "NODE": {"childCellType": "PAIR", "childCellNumber": 2, "isNodeLevel": True},
                "RACK": {"childCellType": "NODE", "childCellNumber": len(racks[0])},
            },
            "physicalCells": [
                {"cellType": "RACK", "cellChildren": list(map(node, rack))} for rack in racks
            ],
        },
        "virtualClusters": {name: quota(cells) for name, cells in virtual_clusters.items()},
    }


def scheduling_spec(vc, gpus=1, priority=0, group=None, **more):
    """`group` is its name, then a (pods, GPUs) pair for each member."""
    spec = {"virtualCluster": vc, "leafCellNumber": gpus, "priority": priority, **more}
    if group:
        members = [{"podNumber": pods, "leafCellNumber": size} for pods, size in group[1:]]
        spec["affinityGroup"] = {"name": group[0], "members": members}
    return yaml.safe_dump(spec)


def every_cell(cells):
    for cell in cells:
        yield cell
        yield from every_cell(cell.get("cellChildren", ()))


class HivedWorld(World):
    def __init__(self):
        super().__init__()
        self.extender = Extender(decide=self.run, patience=0)

    def configure(self, document, *, plugin=False):
        """Apply it, and add the nodes that it names: with `plugin`, offering nvidia.com/gpu."""
        applied = apply_config(document, actor=None)
        names = current_config().physical.nodes.keys() - Node.objects.in_bulk().keys()
        allocatable = {"cpu": 96_000, "memory": 2048 * GIB, "pods": 110}
        Node.objects.bulk_create(
            node_row(name, gpus=4)
            if plugin
            else Node(name, name, ready=True, allocatable=allocatable)
            for name in names
        )
        nodes_changed.send(sender=Node, names=names)
        self.finish_listing()
        self.run()
        return applied

    def pod(self, vc, *spec, name=None, namespace="team", cpu=1, text=None, row=(), **more):
        name = name or f"pod-{uuid.uuid4().hex[:8]}"
        row = dict(row)
        written = {annotations.SPEC: scheduling_spec(vc, *spec, **more) if text is None else text}
        pod = Pod.objects.create(
            **{"uid": name, "namespace": namespace, "name": name, "phase": "Pending", **row}
            | {"annotations": written | row.get("annotations", {})},
            requests={HIVED_ENABLE: 1, "cpu": cpu * 1000},
            created_at=self.now,
        )
        pods_changed.send(sender=Pod, changed=[pod], removed=[])
        return pod

    def call(self, path, body=None, method="POST"):
        reply = protocol.respond(self.extender, method, path, json.dumps(body).encode())
        return reply.status, json.loads(json.dumps(reply.body))

    def filter(self, pod, nodes=None):
        nodes = list(Node.objects.in_bulk()) if nodes is None else nodes
        body = {"Pod": {"metadata": {"uid": pod.uid}}, "Nodes": None, "NodeNames": nodes}
        status, reply = self.call(protocol.FILTER, body)
        assert status == 200
        return reply

    def preempt(self, pod, nodes=()):
        sample = {node: {"Pods": [], "NumPDBViolations": 0} for node in nodes}
        body = {"Pod": {"metadata": {"uid": pod.uid}}, "NodeNameToMetaVictims": sample}
        return self.call(protocol.PREEMPT, body)

    def place(self, pod):
        """The node that filter gives it, and its GPUs there."""
        reply = self.filter(pod)
        assert reply["NodeNames"], reply
        return reply["NodeNames"][0], slot_of(find_member(pod.uid))["devices"]

    def start(self, *spec, **more):
        """A pod that has been placed and bound."""
        pod = self.pod(*spec, **more)
        pod.node_name, pod.devices = self.place(pod)
        pod.save()
        pods_changed.send(sender=Pod, changed=[pod], removed=[])
        return pod

    def why(self, pod):
        return self.filter(pod)["FailedNodes"]["hivedscheduler"]

    def end(self, *pods):
        for pod in pods:
            self.remove_pod(pod)
        self.run()

    def inspect(self, route):
        status, reply = self.call(f"/v1/inspect/{route}", method="GET")
        assert status == 200, reply
        return reply

    def group(self, of):
        name = of if isinstance(of, str) else f"{of.namespace}/{of.name}"
        return self.inspect(f"affinitygroups/{name}")["status"]

    def cells(self, field, cell_type="NODE"):
        """One field of the physical cells of a type, by address."""
        cells = every_cell(self.inspect("clusterstatus/physicalcluster"))
        return {c["cellAddress"]: c.get(field) for c in cells if c["cellType"] == cell_type}


def add_hived_pod(kube, name, *spec, scheduler="hivedscheduler", text=None, **more):
    """A real pod, as a front end of HiveD writes it."""
    return kube.add_pod(
        name,
        annotations={annotations.SPEC: text or scheduling_spec(*spec, **more)},
        container={"resources": {"limits": {HIVED_ENABLE: "1", "cpu": "1"}}},
        schedulerName=scheduler,
        terminationGracePeriodSeconds=30,
    )
