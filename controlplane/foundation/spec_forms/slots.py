"""The places in a spec that a form has to offer, read from its schema."""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from controlplane.foundation.pages.tags import words
from controlplane.foundation.schema import Json
from controlplane.foundation.schema.annotations import alternatives

_ACRONYMS = re.compile(r"\b(cpu|dcgm|hf|nccl|nic|oidc|tcpxo|ttl|url|vgpu)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Slot:
    name: str  # of its input, as in usage.prices.0.gpuModel
    types: list[Any]
    label: str
    help: str = ""
    default: Any = None
    required: bool = False
    within: tuple[type, ...] = ()  # the schemas around it

    @property
    def schema(self) -> type[BaseModel] | None:
        """None also for a schema inside itself, whose form would have no end."""
        (only, *others) = self.types
        is_schema = isinstance(only, type) and issubclass(only, BaseModel)
        return only if is_schema and not others and only not in self.within else None

    def members(self) -> dict[str, "Slot"]:
        """The fields of its schema, by public name."""
        schema = self.schema
        assert schema is not None
        return {
            (key := field.alias or name): Slot(
                name=f"{self.name}.{key}".removeprefix("."),
                types=not_null(alternatives(field.annotation)),
                label=field.title or _ACRONYMS.sub(lambda found: found[0].upper(), words(key)),
                help=field.description or "",
                default=_defaults(schema).get(key),
                required=field.is_required(),
                within=(*self.within, schema),
            )
            for name, field in schema.model_fields.items()
        }


def not_null(types: list[Any]) -> list[Any]:
    return [each for each in types if each is not NoneType] or [Any]


def choices(types: list[Any]) -> dict[str, Any]:
    """By how each is written. Empty unless the types allow only a few values."""
    values: list[Any] = []
    for each in types:
        if each is bool:
            values += [True, False]
        elif get_origin(each) is Literal:
            values += get_args(each)
        elif isinstance(each, type) and issubclass(each, Enum):
            values += [member.value for member in each]
        else:
            return {}
    return {str(value): value for value in values if value != ""}


@cache
def _defaults(schema: type[BaseModel]) -> Json:
    return schema.model_construct().model_dump(mode="json", by_alias=True, warnings=False)
