"""The base of every API reply, and the types that several apps' replies share."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import NoneType
from typing import Annotated, Any, Generic, Literal, Self, TypeVar, Unpack

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    TypeAdapter,
)
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema
from typing_extensions import TypedDict

from cellwright.common.durations import format_time
from controlplane.foundation.schema import API_VERSION, Json
from controlplane.foundation.schema.annotations import alternatives

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Marks JSON that was checked before it was stored, so a reply sends it on unchanged.

    OpenAPI describes it by the field's own type, or by `described_as`, such as a spec's model.
    """

    described_as: Any = None

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.any_schema(metadata={"described_as": self.described_as or source})

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Json:
        described_as: Any = schema["metadata"]["described_as"]
        # As a list's item, a model is a reference to a named schema rather than a copy of it.
        items: Json = handler(TypeAdapter(list[described_as]).core_schema)["items"]
        return items


Stored = Annotated[T, Verbatim()]
# Its key is left out of the reply while it is None.
Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
Time = Annotated[datetime, PlainSerializer(format_time)]
TimeText = Annotated[str, Field(json_schema_extra={"format": "date-time"})]  # in stored JSON
Uid = Annotated[str, Field(examples=["0b7c6a1e-5f0d-4c53-9a39-3d1f6f1f2a10"])]
Rendered = Annotated[
    Omittable[Stored[list[Json]]], Field(description="On a dry run, its Kubernetes objects.")
]


class Reply(BaseModel):
    """Fields are snake_case in Python and camelCase in JSON.

    They are sent in the order of their definition; with several bases, the last base's come first.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        defer_build=True,  # most processes send few replies, or none
        validate_by_name=True,
    )

    @classmethod
    def of(cls, row: object, /, **fields: Any) -> Self:
        """Build the reply from `fields`, and for the rest from the row's attributes of those names.

        Django stores missing text as "", which is sent as null where the field allows it.
        """
        for name, is_nullable in _required_fields(cls):
            if name not in fields:
                value = getattr(row, name)
                fields[name] = None if is_nullable and value == "" else value
        return cls.__pydantic_validator__.validate_python(fields, by_alias=False, by_name=True)

    def dump(self) -> Json:
        """The reply as a client sees it."""
        return self.model_dump(mode="json", by_alias=True)


@cache
def _required_fields(reply: type[Reply]) -> list[tuple[str, bool]]:
    """The name of each field that has no default, and whether it may be null."""
    return [
        (name, NoneType in alternatives(field.annotation))
        for name, field in reply.model_fields.items()
        if field.is_required()
    ]


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The next page's URL.")


class ObjectMetadata(TypedDict, total=False):
    """Each kind has the keys that apply to it."""

    name: str
    namespace: str
    uid: Uid
    owner: str | None
    generation: Annotated[int, Field(description="Counts the edits.")]
    creationTimestamp: TimeText | None
    labels: dict[str, str]
    annotations: dict[str, str]


class Object(Reply):
    """A reply in the shape of a Kubernetes object. A subclass sets `kind`, `spec` and `status`."""

    api_version: Literal["cellwright/v1"] = "cellwright/v1"
    kind: str
    metadata: Stored[ObjectMetadata]

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> Json:
        """`apiVersion` and `kind` have defaults, but every reply has them."""
        described = handler.resolve_ref_schema(handler(schema))
        described["required"] = list(dict.fromkeys(["apiVersion", "kind", *described["required"]]))
        return described


def metadata_of(row: Any, **more: Unpack[ObjectMetadata]) -> ObjectMetadata:
    """The metadata of a row that has `name`, `uid` and `created_at`."""
    created = format_time(row.created_at)
    return {"name": row.name, "uid": str(row.uid), **more, "creationTimestamp": created}


def manifest(kind: str, name: str, spec: Json) -> Json:
    """A document that can be applied."""
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def with_example(example: Json) -> ConfigDict:
    """A `model_config` that adds an example to the reply's schema."""
    return ConfigDict(json_schema_extra={"examples": [example]})


class Condition(TypedDict):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    lastTransitionTime: TimeText


class NodeGpus(TypedDict):
    node: str
    gpus: int
