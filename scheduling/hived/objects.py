"""The HiveD configuration as an API reply."""

from typing import Literal

from pydantic import Field

from cellwright.common.durations import format_time
from controlplane.foundation.replies import Object, Reply
from controlplane.foundation.schema import Json
from scheduling.hived import models
from scheduling.hived.configuration.config import Configuration


class HivedConfigStatus(Reply):
    nodes: int
    gpus: int
    queues: dict[str, str] = Field(description="The queue of each virtual cluster.")


class HivedConfig(Object):
    kind: Literal["HivedConfig"] = "HivedConfig"
    spec: Json = Field(description="The content of a HiveD configuration file.")
    status: HivedConfigStatus


def config_object(row: models.HivedConfig, config: Configuration) -> HivedConfig:
    created = format_time(row.created_at)
    return HivedConfig(
        metadata={"name": "cluster", "generation": row.version, "creationTimestamp": created},
        spec=row.spec,
        status=HivedConfigStatus(
            nodes=len(config.physical.nodes),
            gpus=len(config.physical.leaves),
            queues={name: queue for queue, name in config.virtual_clusters.items()},
        ),
    )
