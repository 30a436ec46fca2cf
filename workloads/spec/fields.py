"""The base class of a workload's spec models, and field types that follow Kubernetes' rules."""

import ipaddress
import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationError, model_validator
from pydantic_core import InitErrorDetails

from controlplane.foundation.errors import join_path
from controlplane.foundation.schema import Json, Schema
from controlplane.foundation.schema.envelope import matching

# A validation message with its path relative to the model, such as `requests.cpu` or `[1].name`.
Issue = tuple[str, str]

_INT32 = 2**31 - 1
_MAX_LIST_ITEMS = 1000
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


class Part(Schema):
    """A spec model. Override `issues` for cross-field rules, reported at the offending field."""

    def issues(self) -> Iterable[Issue]:
        return ()

    def dump(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @model_validator(mode="after")
    def _report_issues(self) -> Self:
        for name, value in vars(self).items():
            if isinstance(value, list) and len(value) > _MAX_LIST_ITEMS:
                key = type(self).model_fields[name].alias or name
                _raise([(key, f"Must have at most {_MAX_LIST_ITEMS:,} items.")])
        _raise(self.issues())
        return self


def _raise(issues: Iterable[Issue]) -> None:
    details = [
        InitErrorDetails(
            type="value_error", loc=_location(path), input=None, ctx={"error": ValueError(message)}
        )
        for path, message in issues
    ]
    if details:
        raise ValidationError.from_exception_data("spec", details)


def _location(path: str) -> tuple[str | int, ...]:
    if index := re.match(r"\[(\d+)\]\.?", path):
        return (int(index[1]), *_location(path[index.end() :]))
    return (path,) if path else ()


def repeats(values: Iterable[Hashable]) -> Iterator[int]:
    """Yield the indexes of values that appeared earlier. None never counts as a duplicate."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen and value is not None:
            yield index
        seen.add(value)


def unique(key: str) -> AfterValidator:
    """Validate that no two items of a list have the same value under this JSON key."""

    def check(parts: list[Part]) -> list[Part]:
        values = [part.dump().get(key) for part in parts]
        _raise((join_path(at, key), f"{values[at]!r} is used twice.") for at in repeats(values))
        return parts

    return AfterValidator(check)


def unsupported(reason: str) -> AfterValidator:
    """Reject another system's field that we cannot honour, unless it is empty or false."""

    def check(value: Any) -> None:
        if value:
            raise ValueError(f"Not supported: {reason}.")

    return AfterValidator(check)


def _check_inside(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{path[:80]!r} leaves its volume; write a relative path without '..'.")
    return path


def _check_mount_path(path: str) -> str:
    if not path.startswith("/") or not path.strip("/.") or re.search(r"[:\x00-\x1f]", path):
        raise ValueError(f"{path[:80]!r} is not a mount path; write it like /data.")
    return posixpath.normpath("/" + path.lstrip("/"))


def _check_address(text: str) -> str:
    ipaddress.ip_address(text)
    return text


_PORT_NAME = r"(?=.*[a-z])(?!.*--)[a-z0-9]([-a-z0-9]{0,13}[a-z0-9])?"


def _to_port(value: object) -> int | str:
    text = str(value)
    if re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 2**16:
        return int(text)
    if isinstance(value, str) and re.fullmatch(_PORT_NAME, text):
        return text
    raise ValueError("Must be a port number from 1 to 65535, or the name of a port.")


Text = Annotated[str, Field(min_length=1, max_length=4096)]
Count = Annotated[int, Field(ge=0, le=_INT32)]
Positive = Annotated[int, Field(ge=1, le=_INT32)]
FileMode = Annotated[int, Field(ge=0, le=0o777)]
PortNumber = Annotated[int, Field(ge=1, le=65535)]
PortReference = Annotated[Any, PlainValidator(_to_port, json_schema_input_type=int | str)]
Address = Annotated[str, AfterValidator(_check_address)]
InsidePath = Annotated[str, Field(max_length=1024), AfterValidator(_check_inside)]
MountPath = Annotated[str, Field(max_length=1024), AfterValidator(_check_mount_path)]
ObjectName = Annotated[
    str,
    matching(rf"{_LABEL}(\.{_LABEL})*", "name", "use lower-case letters, digits, '-' and '.'"),
]
DataKey = Annotated[
    str, matching(r"(?!\.$|\.\.)[-\w.]+", "key", "use letters, digits, '-', '_' and '.'")
]
EnvName = Annotated[
    str,
    matching(
        r"(?!\.$|\.\.)[-.A-Za-z_][-.\w]*",
        "variable name",
        "use letters, digits, '_', '-' and '.', and no digit first",
    ),
]
PortName = Annotated[
    str, matching(_PORT_NAME, "port name", "use up to 15 lower-case letters, digits and '-'")
]
Image = Annotated[
    str, matching(r"[A-Za-z0-9][-\w.:/@+]*|", "image", "write it like registry/name:tag", 512)
]
