"""The shape that every object shares: apiVersion, kind, metadata and spec."""

import re
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema, model_validator

from controlplane.foundation.errors import FieldError, Invalid
from controlplane.foundation.schema.base import Json, Schema
from controlplane.foundation.schema.validation import validate

API_VERSION = "cellwright/v1"

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_LABEL_PART = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_PART}")
_LABEL_VALUE = re.compile(f"({_LABEL_PART})?")
_NAME_RULE = "up to 63 lower-case letters, digits and '-', with a letter or digit at each end"
_LABEL_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
# Set by Cellwright or Kubernetes, and ignored on input so that a reply can be applied again.
_SERVER_SET = {
    *("uid", "owner", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("finalizers", "generation", "managedFields", "resourceVersion", "selfLink"),
}


def _matching(pattern: re.Pattern[str], what: str, rule: str, suffix: str = "") -> AfterValidator:
    def check(text: str) -> str:
        if not pattern.fullmatch(text + suffix):
            raise ValueError(f"{text[:80]!r} is not a valid {what}: use {rule}.")
        return text

    return AfterValidator(check)


Name = Annotated[
    str,
    _matching(_DNS_LABEL, "name", _NAME_RULE),
    WithJsonSchema({"type": "string", "pattern": f"^{_DNS_LABEL.pattern}$", "examples": ["train"]}),
]
NamePrefix = Annotated[str, _matching(_DNS_LABEL, "start of a name", _NAME_RULE, suffix="x")]
LabelKey = Annotated[str, _matching(_KEY, "key", f"an optional 'domain/', then {_LABEL_RULE}")]
LabelValue = Annotated[str, _matching(_LABEL_VALUE, "label value", _LABEL_RULE)]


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


def _missing_name(metadata: Any, generate_name: bool) -> list[FieldError]:
    keys = ["name", "generateName"] if generate_name else ["name"]
    if not isinstance(metadata, dict) or any(metadata.get(key) is not None for key in keys):
        return []
    message = "Required, unless generateName is given." if generate_name else "Required."
    return [FieldError("metadata.name", message)]
