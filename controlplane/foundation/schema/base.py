"""Schema, and the field types that every spec shares."""

from datetime import timedelta
from enum import StrEnum
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from cellwright.common import Json
from cellwright.common.durations import check_time, format_duration, parse_duration
from cellwright.common.scalars import WrittenInt, as_text, kubernetes_json
from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema.annotations import alternatives, item_types, value_types


class Schema(BaseModel):
    """camelCase outside and snake_case inside; an unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # most processes use few of the schemas, and all of them take 20 MiB
        extra="forbid",
        validate_by_name=True,
    )

    def dump(self) -> Json:
        """The public form, which validates back to an equal object."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _coerce_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = field_types(cls)
        return {
            key: _coerce(value, fields[key]) if key in fields else value
            for key, value in data.items()
            # A key with nothing after it, such as `env:`, counts as left out.
            if value is not None or key not in fields or NoneType in fields[key]
        }


@cache
def field_types(model: type[BaseModel]) -> dict[str, list[Any]]:
    """By public name, the types that each field allows."""
    return {
        field.alias or name: alternatives(field.annotation)
        for name, field in model.model_fields.items()
    }


def _coerce(value: Any, types: list[Any]) -> Any:
    """Resolve YAML's ambiguous scalars (`1.10`, `010`, `no`, letter case) by the field's type."""
    if isinstance(value, list) and (inner := item_types(types)):
        return [_coerce(each, inner) for each in value]
    if isinstance(value, dict) and (inner := value_types(types)):
        empty = "" if inner == [str] else None  # a label with no value
        return {key: empty if each is None else _coerce(each, inner) for key, each in value.items()}
    if isinstance(value, str):
        return _match_literal(value, types)
    if isinstance(value, bool):
        # Where a number is wanted, pass text so that it is rejected: True would count as 1.
        return value if bool in types or Any in types else as_text(value)
    if int in types or float in types:
        is_padded = isinstance(value, WrittenInt) and value.text.isdecimal()
        return int(str(value)) if is_padded else value
    return as_text(value) if str in types else value


def _match_literal(value: str, types: list[Any]) -> Any:
    choices = [each for type_ in types if get_origin(type_) is Literal for each in get_args(type_)]
    return next((each for each in choices if str(each).lower() == value.lower()), value)


class Choice(StrEnum):
    """An enumerated value, read in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((member for member in cls if member.lower() == str(value).lower()), None)


def _to_duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _to_quantity(value: object) -> str:
    text = str(value).strip()
    parse_amount("", text)
    return text


Duration = Annotated[
    timedelta,
    PlainValidator(_to_duration),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["90s", "1h30m"]}),
]
Moment = Annotated[AwareDatetime, AfterValidator(check_time)]
Quantity = Annotated[
    str,
    BeforeValidator(_to_quantity),
    WithJsonSchema({"type": ["string", "number"], "examples": ["500m", "16Gi"]}),
]
# Part of a Kubernetes object that is passed on as it is.
RawObject = Annotated[Json, AfterValidator(lambda value: kubernetes_json(value))]
