"""Simulated nodes on a control plane."""

import sys
from collections.abc import Iterable

from controlplane.sandbox import hardware
from controlplane.sandbox.control_plane import ControlPlane
from controlplane.sandbox.kube import Object
from controlplane.sandbox.processes import LOOPBACK, Process, port_is_open


class Simulation:
    """The simulated kubelet's process. Start it once the API server is up."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self.process = Process(
            "nodes",
            [sys.executable, "-P", "-m", "controlplane.sandbox.kubelet", plane.directory],
            plane.log_dir / "nodes.log",
            is_ready=lambda: port_is_open(plane.ports["exporters"]),
        )

    def start(self) -> None:
        self.process.start()
        self.process.wait_ready()

    def stop(self) -> None:
        self.process.stop()

    def install(self, layout: hardware.Layout) -> None:
        """Add, replace and remove nodes until they are those of `layout`."""
        kube = self._plane.kube
        if not kube.list("StorageClass"):
            kube.create(hardware.storage_class("standard", default=True))
        hardware.install(kube, layout, self._plane.ports["kubelet"])

    def exporters(self) -> dict[str, str]:
        nodes = self._plane.kube.list("Node", labels=hardware.SIMULATED_LABEL)
        return exporter_urls(nodes, self._plane.ports["exporters"])


def exporter_urls(nodes: Iterable[Object], port: int) -> dict[str, str]:
    """Where each of the GPU nodes publishes its metrics, by node name."""
    names = [
        node["metadata"]["name"] for node in nodes if hardware.model_of(node["metadata"]["labels"])
    ]
    return {name: f"http://{LOOPBACK}:{port}/nodes/{name}/metrics" for name in names}
