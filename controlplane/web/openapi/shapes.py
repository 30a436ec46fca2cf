"""The parts that objects share. These models only describe; no reply passes through them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from controlplane.foundation.schema import API_VERSION, Json, Metadata, Schema

Time = datetime
Uid = Annotated[str, Field(examples=["0b7c6a1e-5f0d-4c53-9a39-3d1f6f1f2a10"])]
Labels = dict[str, str]
Ignored = Annotated[Any, Field(description="Set by the server, and ignored here.")]


class Reply(BaseModel):
    """A field with no default is always there. One that may be missing defaults to None."""

    model_config = ConfigDict(alias_generator=to_camel)


class ObjectMetadata(Reply):
    name: str | None = None
    namespace: str | None = None
    uid: Uid | None = None
    owner: str | None = None
    generation: int | None = Field(None, description="Counts the edits.")
    creation_timestamp: Time | None = None
    labels: Labels | None = None
    annotations: Labels | None = None


class Object(Reply):
    """Subclass it with `kind: Literal[...]`, `spec` and `status`."""

    api_version: Literal["cellwright/v1"]
    kind: str
    metadata: ObjectMetadata


class ManifestMetadata(Metadata):
    uid: Ignored = None
    owner: Ignored = None
    generation: Ignored = None
    creation_timestamp: Ignored = None


class Manifest(Schema):
    """Subclass it with `kind: Literal[...]` and `spec`, and apply/ lists the kind."""

    api_version: Literal["cellwright/v1"]
    kind: str
    metadata: ManifestMetadata
    status: Ignored = None


Rendered = Annotated[list[Json] | None, Field(description="On a dry run, its Kubernetes objects.")]


class Condition(Reply):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    last_transition_time: Time


class NodeGpus(Reply):
    node: str
    gpus: int


class Fault(Reply):
    path: str = Field(description="As in spec.env[0].name; empty for the whole document.")
    message: str
    line: int | None = None
    document: int | None = Field(None, description="Counted from 1.")
    file: str | None = Field(None, description="For an upload.")


def with_example(example: Json) -> ConfigDict:
    """For a reply's `model_config`."""
    return ConfigDict(json_schema_extra={"examples": [example]})


class Problem(Reply):
    """RFC 9457 problem details."""

    model_config = with_example(
        {
            "type": "about:blank",
            "title": "Bad Request",
            "status": 400,
            "detail": "spec.gpsu: Unknown key. Did you mean 'gpus'?",
            "errors": [
                {"path": "spec.gpsu", "message": "Unknown key. Did you mean 'gpus'?", "line": 7}
            ],
        }
    )

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault]


def document(kind: str, name: str, spec: Json, **parts: Json) -> Json:
    """An example of a manifest or, with `status`, of an object."""
    metadata = {"name": name, **parts.pop("metadata", {})}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec, **parts}
