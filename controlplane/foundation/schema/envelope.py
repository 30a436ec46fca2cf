"""The shape that every object shares: apiVersion, kind, metadata and spec."""

import re
import secrets
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema, model_validator

from controlplane.foundation.errors import FieldError, Invalid
from controlplane.foundation.schema.base import Json, Schema
from controlplane.foundation.schema.validation import validate

API_VERSION = "cellwright/v1"

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_LABEL_START = r"([a-z0-9][-a-z0-9]{0,61})?"
_LABEL_PART = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_PART}"
_NAME_RULE = "use up to 63 lower-case letters, digits and '-', with a letter or digit at each end"
_LABEL_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_KEY_RULE = f"use an optional 'domain/', then {_LABEL_RULE}"
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so that no word comes out
# Set by Cellwright or Kubernetes, and ignored on input so that a reply can be applied again.
_SERVER_SET = {
    *("uid", "owner", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("finalizers", "generation", "managedFields", "resourceVersion", "selfLink"),
}


def matching(pattern: str, what: str, rule: str, max_length: int = 253) -> AfterValidator:
    regex = re.compile(pattern, re.ASCII)

    def check(text: str) -> str:
        if len(text) > max_length or not regex.fullmatch(text):
            raise ValueError(f"{text[:80]!r} is not a valid {what}: {rule}.")
        return text

    return AfterValidator(check)


Name = Annotated[
    str,
    matching(_DNS_LABEL, "name", _NAME_RULE),
    WithJsonSchema({"type": "string", "pattern": f"^{_DNS_LABEL}$", "examples": ["train"]}),
]
NamePrefix = Annotated[str, matching(_DNS_LABEL_START, "start of a name", _NAME_RULE)]
LabelKey = Annotated[str, matching(_KEY, "key", _KEY_RULE, max_length=317)]
LabelValue = Annotated[str, matching(f"({_LABEL_PART})?", "label value", f"use {_LABEL_RULE}")]


class Metadata(Schema):
    name: Name | None = None
    generate_name: NamePrefix | None = None
    namespace: Name | None = None
    labels: dict[LabelKey, LabelValue] = {}
    annotations: dict[LabelKey, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _ignore_server_set(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if key not in _SERVER_SET}

    def choose_name(self) -> str:
        """Return the name, or else generateName with a random suffix, as Kubernetes does."""
        suffix = "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(5))
        return self.name or (self.generate_name or "")[: 63 - len(suffix)] + suffix


S = TypeVar("S", bound=BaseModel)


class Envelope(Schema, Generic[S]):
    api_version: str = API_VERSION
    kind: str = ""
    metadata: Metadata
    spec: S
    status: Any = Field(None, exclude=True)

    @property
    def name(self) -> str:
        return self.metadata.name or ""

    def unkept_metadata(self) -> list[str]:
        """Warn of each metadata key but `name`, for a kind that stores only its name."""
        keys = [key for key, value in self.metadata.dump().items() if value and key != "name"]
        return [f"metadata.{key} is not kept for a {self.kind}." for key in keys]


def read_envelope(spec: type[S], document: Any, *, generate_name: bool = False) -> Envelope[S]:
    """Validate a whole document, and raise Invalid with every fault.

    It needs a name; with `generate_name`, metadata.generateName will do instead.
    """
    if not isinstance(document, dict):
        raise Invalid.at("", "Must be a map with apiVersion, kind, metadata and spec.")
    parts: Json = {key: {} for key in ("metadata", "spec") if document.get(key) is None}
    document = {**document, **parts}
    errors = _missing_name(document["metadata"], generate_name)
    try:
        envelope = validate(Envelope[spec], document)  # type: ignore[valid-type]
    except Invalid as error:
        raise Invalid([*errors, *error.errors]) from None
    if errors:
        raise Invalid(errors)
    return envelope


class _AnySpec(Schema, extra="allow"):
    pass


def read_singleton(document: Json, noun: str) -> Envelope[_AnySpec]:
    """Validate all but the spec of a kind that has one object, named cluster."""
    envelope = read_envelope(_AnySpec, document)
    if envelope.name != "cluster":
        raise Invalid.at("metadata.name", f"There is one {noun}, named cluster.")
    return envelope


def _missing_name(metadata: Any, generate_name: bool) -> list[FieldError]:
    keys = ["name", "generateName"] if generate_name else ["name"]
    if not isinstance(metadata, dict) or any(metadata.get(key) is not None for key in keys):
        return []
    message = "Required, unless generateName is given." if generate_name else "Required."
    return [FieldError("metadata.name", message)]
