"""Nodes, their health, and the tree of cells."""

from typing import Literal

from pydantic import Field

from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import Object, Reply, Time, Uid
from scheduling.api.nodes import QuarantineRequest
from scheduling.cellmap import CellState


class Taint(Reply):
    key: str
    effect: str
    value: str | None = None


class NodeSpec(Reply):
    taints: list[Taint]


class GpuPool(Reply):
    resource: str
    count: int
    vendor: str
    model: str
    product: str
    memory_mib: int | None = Field(alias="memoryMiB")


class NodeProblem(Reply):
    reason: str
    subject: str | None
    message: str
    since: Time
    drain_at: Time | None


class TopologyStep(Reply):
    level: str
    label: str
    value: str


class DeviceFigures(Reply):
    index: int
    instance: str | None = Field(description="Of a MIG slice or partition.")
    profile: str | None
    utilization: float | None = Field(description="In percent.")
    memory_used_mib: float | None = Field(alias="memoryUsedMiB")
    memory_total_mib: float | None = Field(alias="memoryTotalMiB")
    power_watts: float | None
    temperature_celsius: float | None
    xid: int | None


class PodName(Reply):
    namespace: str
    pod: str


class NodeDevice(DeviceFigures):
    namespace: str | None
    pod: str | None
    shared_with: list[PodName]


class NodeStatus(Reply):
    gpus: int | None = Field(description="Null until a device plugin has counted them.")
    free_gpus: int | None
    gpu_vendor: str | None
    gpu_model: str | None
    gpu_product: str | None
    gpu_memory_mib: int | None = Field(alias="gpuMemoryMiB")
    gpu_pools: list[GpuPool]
    healthy: bool
    problems: list[NodeProblem]
    managed: bool
    simulated: bool
    zone: str | None
    topology: list[TopologyStep]
    allocatable: dict[str, str]
    devices: list[NodeDevice]
    read_at: Time | None


class Node(Object):
    kind: Literal["Node"]
    spec: NodeSpec
    status: NodeStatus


class CellSpec(Reply):
    level: str
    address: str = Field(examples=["zone-a/rack-1/gpu-0001"])
    parent: str | None


class Holder(Reply):
    uid: Uid
    name: str
    queue: str | None
    guaranteed: bool | None
    leaving: bool
    foreign: bool


class CellDevice(Reply):
    index: int
    gpu_model: str
    state: CellState
    planned: bool = Field(description="No exporter has confirmed the index.")
    holders: list[Holder]
    reserved_for: Holder | None


class CellStatus(Reply):
    state: CellState
    healthy: bool
    gpu_models: list[str]
    gpus: int
    free_gpus: int
    used_gpus: int
    borrowed_gpus: int
    reserved_gpus: int
    bad_gpus: int
    pinned_to: str | None
    nodes: list[str]
    devices: list[CellDevice] | None = Field(None, description="Of a node's cell.")


class Cell(Object):
    kind: Literal["Cell"]
    spec: CellSpec
    status: CellStatus


OPERATIONS = [
    Operation("GET nodes/", "listNodes", "List nodes", Page(Node)),
    Operation("GET nodes/{name}/", "getNode", "Read a node", Node),
    Operation(
        "POST nodes/{name}/quarantine/",
        "quarantineNode",
        "Take a node out of the schedule",
        Node,
        body=QuarantineRequest,
        optional_body=True,
        example={"message": "Replacing a fan", "drainAfter": "2h"},
    ),
    Operation("POST nodes/{name}/release/", "releaseNode", "Put a node back", Node),
    Operation("GET cells/", "listCells", "List the cells of one level", Page(Cell)),
]
