"""The annotations of a HiveD pod: what it asks for, and where it was bound. Pure."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import Field, model_validator

from controlplane.cluster.labels import HIVED
from controlplane.foundation.documents import read_document
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import Json, Schema, validate
from scheduling.engine import MAX_PRIORITY, SPARE_ONLY
from scheduling.hived.configuration.cells import MOST_DEVICES
from scheduling.hived.configuration.config import queue_name

SPEC = f"{HIVED}pod-scheduling-spec"
ISOLATION = f"{HIVED}pod-leaf-cell-isolation"
OLD_ISOLATION = f"{HIVED}pod-gpu-isolation"
BIND_INFO = f"{HIVED}pod-bind-info"

_MOST_PODS = 10_000
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_OLD_KEYS = {
    "gpuType": "leafCellType",
    "gpuNumber": "leafCellNumber",
    "gpuIsolation": "leafCellIsolation",
    "physicalGpuIndices": "physicalLeafCellIndices",
}

S = TypeVar("S", bound=Schema)
Device = Annotated[int, Field(ge=0, lt=MOST_DEVICES)]


class _Annotation(Schema):
    @model_validator(mode="before")
    @classmethod
    def _rename_old_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        # An empty value is left out, so that it does not hide its other spelling's.
        renamed = ((_OLD_KEYS.get(key, key), value) for key, value in data.items())
        return {key: value for key, value in renamed if value is not None}


class MemberSpec(_Annotation):
    pod_number: int = Field(ge=1, le=_MOST_PODS)
    leaf_cell_number: int = Field(ge=1, le=MOST_DEVICES)


class GroupSpec(_Annotation):
    name: str = Field(min_length=1, max_length=317, pattern=r"^[^\x00-\x1f]+$")
    members: list[MemberSpec] = Field(min_length=1, max_length=_MOST_PODS)


class SchedulingSpec(_Annotation):
    virtual_cluster: str = Field(min_length=1, max_length=253)
    priority: int = Field(0, ge=SPARE_ONLY, le=MAX_PRIORITY)
    leaf_cell_number: int = Field(ge=1, le=MOST_DEVICES)
    leaf_cell_type: str = Field("", max_length=253)
    pinned_cell_id: str = Field("", max_length=253)
    lazy_preemption_enable: bool = False
    ignore_k8s_suggested_nodes: bool = Field(True, alias="ignoreK8sSuggestedNodes")
    gang_release_enable: bool = False  # without effect, as in HiveD
    affinity_group: GroupSpec | None = None

    @property
    def sizes(self) -> dict[int, int]:
        """How many pods the gang has of each size, smallest first."""
        if self.affinity_group is None:
            return {self.leaf_cell_number: 1}
        counts = Counter[int]()
        for member in self.affinity_group.members:
            counts[member.leaf_cell_number] += member.pod_number
        return dict(sorted(counts.items()))

    @property
    def terms(self) -> Json:
        """What the pods of one group must agree on."""
        return {
            "virtualCluster": queue_name(self.virtual_cluster),
            "priority": self.priority,
            "pinnedCellId": self.pinned_cell_id,
            "members": [list(size) for size in self.sizes.items()],
        }

    def group_name(self, namespace: str, pod: str) -> str:
        return self.affinity_group.name if self.affinity_group else f"{namespace}/{pod}"

    @model_validator(mode="after")
    def _is_a_member(self) -> Self:
        if self.leaf_cell_number not in self.sizes:
            raise ValueError("No member of the affinityGroup has this pod's leafCellNumber.")
        if sum(self.sizes.values()) > _MOST_PODS:
            raise ValueError(f"An affinityGroup has at most {_MOST_PODS:,} pods.")
        return self


class _BoundSpec(SchedulingSpec, extra="ignore"):
    """Ignores unknown keys: HiveD binds such pods, and then it is too late to refuse them."""


class PodPlacement(_Annotation, extra="ignore"):
    physical_node: str = Field(min_length=1, max_length=253)
    physical_leaf_cell_indices: list[Device] = Field(min_length=1)
    preassigned_cell_types: list[str] = []


class MemberBindInfo(_Annotation, extra="ignore"):
    pod_placements: list[PodPlacement] = Field(min_length=1)


class BindInfo(_Annotation, extra="ignore"):
    node: str
    leaf_cell_isolation: list[Device]
    cell_chain: str = Field("", max_length=253)
    affinity_group_bind_info: list[MemberBindInfo]

    @property
    def placements(self) -> list[PodPlacement]:
        return [each for size in self.affinity_group_bind_info for each in size.pod_placements]


def scheduling_spec(annotations: Mapping[str, str]) -> SchedulingSpec:
    """Raises Invalid. The object is shared: do not change it."""
    return _read(SchedulingSpec, SPEC, annotations.get(SPEC, ""))


def bound_spec(annotations: Mapping[str, str]) -> SchedulingSpec:
    """The same, for a pod that has its node already."""
    return _read(_BoundSpec, SPEC, annotations.get(SPEC, ""))


def bind_info(annotations: Mapping[str, str]) -> BindInfo:
    return _read(BindInfo, BIND_INFO, annotations.get(BIND_INFO, ""))


def foreign_use(annotations: Mapping[str, str]) -> tuple[int, tuple[int, ...]] | None:
    """How many GPUs a bound pod has and, if it says so, which."""
    if devices := _isolation(annotations):
        return len(devices), devices
    try:
        return bound_spec(annotations).leaf_cell_number, ()
    except Invalid:
        return None


def _isolation(annotations: Mapping[str, str]) -> tuple[int, ...]:
    words = (annotations.get(ISOLATION) or annotations.get(OLD_ISOLATION, "")).split(",")
    if not all(word.strip().isdecimal() and len(word) < 8 for word in words):
        return ()
    return tuple(sorted({int(word) for word in words if int(word) < MOST_DEVICES}))


def binding_annotations(info: BindInfo, annotations: Mapping[str, str]) -> dict[str, str]:
    """The annotations to add to a pod when it is bound."""
    indices = ",".join(map(str, info.leaf_cell_isolation))
    text = yaml.dump(info.dump(), Dumper=_DUMPER, sort_keys=False, default_flow_style=None)
    # A pod that still says gpuNumber will be reading the old annotation too.
    old = {OLD_ISOLATION: indices} if "gpuNumber" in annotations.get(SPEC, "") else {}
    return {ISOLATION: indices, BIND_INFO: text, **old}


@lru_cache(maxsize=256)
def _parse(schema: type[Schema], text: str) -> Any:
    with read_document(text).located() as data:
        return validate(schema, data)


def _read(schema: type[S], key: str, text: str) -> S:
    if not text.strip():
        raise Invalid.at("", f"The annotation {key} is missing or empty.")
    try:
        parsed: S = _parse(schema, text)
    except Invalid as error:
        raise Invalid.at("", f"The annotation {key} is not valid: {error}") from None
    return parsed
