"""A KaiwoQueueConfig, as Kaiwo's users write it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from controlplane.cluster.kueue.spec import FlavorSpec, KueueName, check_levels, once_each
from controlplane.foundation.schema import LabelKey, Metadata, Name, Quantity, Schema
from scheduling.kueue_options import ClusterQueueFields


class _Embedded(Schema):
    """A whole Kubernetes object, of which only the name is kept from its metadata."""

    api_version: str = ""
    kind: str = ""
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name or ""

    @model_validator(mode="after")
    def _has_a_name(self) -> Self:
        if not self.name:
            raise ValueError("metadata.name is required.")
        return self


class _Level(Schema):
    node_label: LabelKey


def _check_levels(levels: list[_Level]) -> list[_Level]:
    check_levels([level.node_label for level in levels])
    return levels


class _Levels(Schema):
    levels: Annotated[list[_Level], AfterValidator(_check_levels)] = Field(
        min_length=1, max_length=8
    )


class Topology(_Embedded):
    spec: _Levels

    @property
    def levels(self) -> list[str]:
        return [level.node_label for level in self.spec.levels]


class WorkloadPriorityClass(_Embedded):
    value: int = Field(ge=-(2**31), lt=2**31)
    description: str = Field("", max_length=1000, pattern=r"^[^\x00]*$")


class _FairSharing(Schema):
    weight: Quantity = "1"


class ClusterQueueSpec(ClusterQueueFields):
    cohort: KueueName | Literal[""] = ""
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    admission_checks: list[KueueName] = []
    stop_policy: Literal["None", "Hold", "HoldAndDrain"] = "None"
    fair_sharing: _FairSharing = _FairSharing()

    @model_validator(mode="before")
    @classmethod
    def _from_v1beta2(cls, data: Any) -> Any:
        """Accept v1beta2's field names, so that a spec of either version can be pasted in."""
        if isinstance(data, dict) and "cohort" not in data:
            return {"cohort" if key == "cohortName" else key: each for key, each in data.items()}
        return data

    @model_validator(mode="after")
    def _as_kueue_requires(self) -> Self:
        if self.admission_checks and self.admission_checks_strategy:
            raise ValueError("Give admissionChecks or admissionChecksStrategy, and not both.")
        for flavor, quota in self.quotas() if not self.cohort else ():
            if quota.borrowing_limit is not None or quota.lending_limit is not None:
                raise ValueError(f"{quota.name} of {flavor} has a limit that needs a cohort.")
        return self


class ClusterQueue(Schema):
    name: Name
    namespaces: list[Name] = []
    spec: ClusterQueueSpec = ClusterQueueSpec()


class QueueConfigSpec(Schema):
    topologies: Annotated[list[Topology], once_each()] = Field([], max_length=10)
    resource_flavors: Annotated[list[FlavorSpec], once_each()] = Field([], max_length=20)
    cluster_queues: Annotated[list[ClusterQueue], once_each()] = Field([], max_length=1000)
    workload_priority_classes: Annotated[list[WorkloadPriorityClass], once_each()] = Field(
        [], max_length=20
    )
