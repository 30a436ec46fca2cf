"""apply/, whose body and reply are those of every kind that the areas describe."""

from functools import reduce
from operator import or_
from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field, RootModel, create_model

from controlplane.foundation.kinds import KINDS, Result
from controlplane.foundation.schema import API_VERSION
from controlplane.web.openapi.areas import import_areas
from controlplane.web.openapi.areas.workloads import EXAMPLE
from controlplane.web.openapi.operations import Operation
from controlplane.web.openapi.shapes import Manifest, Object, Rendered, Reply
from workloads.spec.kubernetes.companions import COMPANION_KINDS

SUMMARY = "Manifests of any kinds, all or nothing."


def manifests_by_kind() -> dict[str, type[Manifest]]:
    import_areas()
    return _by_kind(Manifest)


def apply_operation() -> Operation:
    return Operation(
        "POST apply/",
        "apply",
        "Create or update objects of any kinds",
        _reply(),
        body=_body(),
        example=EXAMPLE,
        statuses=(200, 201),
        description="All documents are stored, or none. Send one, a list, several YAML documents, "
        "or upload files as `multipart/form-data`. The status is 201 if anything was created.",
    )


def _by_kind(base: Any) -> dict[str, Any]:
    kinds = {get_args(m.model_fields["kind"].annotation)[0]: m for m in base.__subclasses__()}
    return dict(sorted(kinds.items()))


def _one_of(words: set[str]) -> Any:
    return Literal[tuple(sorted(words))]


def _body() -> Any:
    foreign = [kind for kind in KINDS.values() if kind.api_version != API_VERSION]
    named = [kind for kind in foreign if not kind.recognise]
    converted = create_model(
        "ConvertedManifest",
        __config__=ConfigDict(extra="allow"),
        __doc__="Another system's object, in that system's schema.",
        apiVersion=_one_of({kind.api_version for kind in named}),
        kind=_one_of({kind.name for kind in named}),
    )
    union: Any = reduce(or_, [*manifests_by_kind().values(), converted])
    one: Any = type("AnyManifest", (RootModel[union],), {"__module__": __name__})
    return one | list[one]


def _reply() -> Any:
    kinds, objects = manifests_by_kind(), _by_kind(Object)
    applied: Any = create_model(
        "Applied",
        __base__=Reply,
        result=Result,
        warnings=list[str],
        object=(
            reduce(or_, [*(objects[kind] for kind in kinds), *map(_companion, COMPANION_KINDS)]),
            Field(discriminator="kind"),
        ),
        rendered=(Rendered, None),
    )
    return create_model("AppliedList", __base__=Reply, items=list[applied])


def _companion(kind: str) -> Any:
    return create_model(
        f"Applied{kind}",
        __config__=ConfigDict(extra="allow"),
        __doc__=f"A {kind} that was applied with a workload.",
        apiVersion=Literal["v1"],
        kind=_one_of({kind}),
    )
