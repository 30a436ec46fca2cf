"""The request bodies that create objects, derived from the replies that show them."""

from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field, RootModel, create_model

from controlplane.foundation.kinds import KINDS
from controlplane.foundation.replies import Object
from controlplane.foundation.schema import API_VERSION, Metadata, Schema

Ignored = Annotated[Any, Field(description="Set by the server, and ignored here.")]


class ManifestMetadata(Metadata):
    uid: Ignored = None
    owner: Ignored = None
    generation: Ignored = None
    creation_timestamp: Ignored = None


def body_type(declared: Any) -> Any:
    """The type that an Operation's `body` stands for."""
    if isinstance(declared, UnionType):
        union: Any = reduce(or_, [*map(_manifest, get_args(declared)), _converted_manifest()])
        one: Any = create_model("AnyManifest", __base__=RootModel[union])
        return one | list[one]
    return _manifest(declared) if issubclass(declared, Object) else declared


@cache
def _manifest(reply: type[Object]) -> type[Schema]:
    spec = reply.model_fields["spec"]
    spec_type: Any = spec.rebuild_annotation()
    return create_model(
        f"{reply.__name__}Manifest",
        __base__=Schema,
        api_version=_one_of({API_VERSION}),
        kind=_one_of({reply.__name__}),
        metadata=ManifestMetadata,
        spec=(spec_type, Field(description=spec.description)),
        status=(Ignored, None),
    )


def _converted_manifest() -> Any:
    foreign = [k for k in KINDS.values() if k.api_version != API_VERSION and not k.recognise]
    return create_model(
        "ConvertedManifest",
        __config__=ConfigDict(extra="allow"),
        __doc__="Another system's object, in that system's schema.",
        apiVersion=_one_of({kind.api_version for kind in foreign}),
        kind=_one_of({kind.name for kind in foreign}),
    )


def _one_of(words: set[str]) -> Any:
    return Literal[tuple(sorted(words))]
