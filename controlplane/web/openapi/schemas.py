"""Models as the JSON Schemas of `components`."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from cellwright.common.durations import format_duration
from controlplane.foundation.schema import Json
from controlplane.web.openapi.operations import Page

REFS = "#/components/schemas/"
_NULL = {"type": "null"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Leaves out defaults that say nothing, and writes durations as the API does."""
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        if default is None or isinstance(default, BaseModel) or default in ([], {}, ""):
            return inner
        is_duration = isinstance(default, timedelta)
        return {
            **inner,
            "default": format_duration(default) if is_duration else self.encode_default(default),
        }

    def normalize_name(self, name: str) -> str:
        """pydantic tells two classes of one name apart by their whole paths; shorten those."""
        path, _, short = name.partition(":")[0].rpartition(".")
        return super().normalize_name(_prefix(path) + short if path else name)


def _prefix(module: str) -> str:
    app = "foundation" if ".foundation." in module else module.partition(".")[0]
    return "Kubernetes" if ".kubernetes." in module else app.removesuffix("s").title()


class Schemas:
    """Give it every type first, so that namesakes are told apart; then ask for each."""

    def __init__(self, types: Iterable[Any]) -> None:
        wanted = dict.fromkeys(each.item if isinstance(each, Page) else each for each in types)
        by_type, definitions = TypeAdapter.json_schemas(
            [(each, "validation", TypeAdapter(each)) for each in wanted],
            ref_template=REFS + "{model}",
            schema_generator=_Generator,
        )
        self._by_type = {each: schema for (each, _), schema in by_type.items()}
        self.components: dict[str, Json] = definitions["$defs"]
        for schema in self.components.values():
            schema.pop("title", None)

    def of(self, type_: Any) -> Json:
        if not isinstance(type_, Page):
            return self._by_type[type_]
        item = self.of(type_.item)
        properties = {
            "items": {"type": "array", "items": item},
            "next": {"type": ["string", "null"], "description": "The next page's URL."},
        }
        page = {"type": "object", "properties": properties, "required": ["items", "next"]}
        return self._add(f"{_name(item)}Page", page)

    def fields_of(self, model: type[BaseModel]) -> dict[str, Json]:
        """For a query string, which has no null."""
        fields: dict[str, Json] = self.components[_name(self.of(model))]["properties"]
        return {name: without_null(schema) for name, schema in fields.items()}

    def patch_of(self, schema: Json) -> Json:
        """A merge patch: nothing is required, and null removes a key, in maps at any depth."""
        if "anyOf" in schema:
            return {**schema, "anyOf": [self.patch_of(each) for each in schema["anyOf"]]}
        if isinstance(values := schema.get("additionalProperties"), dict):
            return {**schema, "additionalProperties": self._removable(values)}
        target = self.components[_name(schema)] if "$ref" in schema else {}
        if "properties" not in target:
            return schema
        fields = {name: self._removable(each) for name, each in target["properties"].items()}
        patch = {key: each for key, each in target.items() if key != "required"}
        patch["properties"] = fields
        return self._add(f"{_name(schema).removesuffix('Manifest')}Patch", patch)

    def _removable(self, schema: Json) -> Json:
        bare = {key: each for key, each in schema.items() if key not in ("default", "description")}
        patch = self.patch_of(without_null(bare))
        return {"anyOf": [*patch.get("anyOf", [patch]), _NULL]} if patch else {}

    def _add(self, name: str, schema: Json) -> Json:
        if self.components.setdefault(name, schema) != schema:
            raise ValueError(f"Two schemas are named {name}.")
        return {"$ref": REFS + name}


def without_null(schema: Json) -> Json:
    others = [each for each in schema.get("anyOf", []) if each != _NULL]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    if len(others) == 1:
        return {**others[0], **rest}
    return {**rest, "anyOf": others} if others else rest


def _name(reference: Json) -> str:
    name: str = reference["$ref"].removeprefix(REFS)
    return name
