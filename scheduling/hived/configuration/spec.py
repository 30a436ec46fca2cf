"""HiveD's configuration file, as admins write it. Pure."""

from typing import Annotated

from pydantic import Field

from controlplane.foundation.schema import Quantity, Schema

Word = Annotated[str, Field(min_length=1, max_length=253, pattern=r"^[^\x00-\x20]+$")]
Optional = Annotated[str, Field(max_length=253, pattern=r"^[^\x00-\x20]*$")]


class Sku(Schema):
    """The resources that go with one leaf cell."""

    gpu: float = Field(1, ge=0)
    cpu: Quantity = "0"
    memory: Quantity = "0"


class CellTypeSpec(Schema):
    child_cell_type: Word
    child_cell_number: int = Field(ge=1)
    is_node_level: bool = False


class PhysicalCellSpec(Schema):
    cell_type: Optional = ""
    cell_address: Optional = ""
    pinned_cell_id: Optional = ""
    cell_children: list["PhysicalCellSpec | None"] = []


class PhysicalClusterSpec(Schema):
    sku_types: dict[Word, Sku] = {}
    cell_types: dict[Word, CellTypeSpec] = {}
    physical_cells: list[PhysicalCellSpec] = []


class VirtualCellSpec(Schema):
    cell_type: str = Field(min_length=1, max_length=4096)
    cell_number: int = Field(ge=0, le=1_000_000)


class PinnedCellSpec(Schema):
    pinned_cell_id: Word


class VirtualClusterSpec(Schema):
    virtual_cells: list[VirtualCellSpec] = []
    pinned_cells: list[PinnedCellSpec] = []


class ConfigSpec(Schema):
    # Never used and never stored: an address may hold a password.
    kube_api_server_address: str = Field("", exclude=True)
    kube_config_file_path: str = Field("", exclude=True)
    web_server_address: str = Field("", exclude=True)
    waiting_pod_scheduling_block_milli_sec: int = Field(0, exclude=True)

    force_pod_bind_threshold: int = Field(3, ge=0)
    physical_cluster: PhysicalClusterSpec
    virtual_clusters: dict[Word, VirtualClusterSpec | None] = {}

    def warnings(self) -> list[str]:
        own_cluster = "Cellwright talks only to the cluster that it was started on"
        unused = [
            (self.kube_api_server_address, "kubeApiServerAddress", own_cluster),
            (self.kube_config_file_path, "kubeConfigFilePath", own_cluster),
            (self.web_server_address, "webServerAddress", "--extender-port sets the port"),
            (
                self.waiting_pod_scheduling_block_milli_sec,
                "waitingPodSchedulingBlockMilliSec",
                "set strictOrder on the queues that must start work in order",
            ),
        ]
        return [f"{key} is not used: {why}." for given, key, why in unused if given]
