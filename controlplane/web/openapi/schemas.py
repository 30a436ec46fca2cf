"""The JSON Schemas of pydantic models, under the names that generated clients know."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from drf_spectacular.plumbing import ComponentRegistry, ResolvedComponent
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import CoreModeRef, CoreRef, DefsRef, GenerateJsonSchema
from pydantic_core import core_schema

from cellwright.common.durations import format_duration
from controlplane.foundation.schema import Json

_REFS = "#/components/schemas/"
_NULL = {"type": "null"}
# A schema has its class's name. Several classes have each of these, so their package goes in front.
_SHARED_NAMES = {"EnvVar", "Mount", "Phase", "Reference", "Requirement", "Resources", "Result"}
_PUBLISHED_AS = {
    "CertificationCategory": "ControlplaneCertificationCategory",
    "WorkloadDefaults": "SchedulingWorkloadDefaults",
}


def _published_name(path: str) -> str:
    module, _, name = path.rpartition(".")
    if name not in _SHARED_NAMES:
        return _PUBLISHED_AS.get(name, name)
    package = re.search(r"kubernetes|foundation", module) or re.match(r"workload|\w+", module)
    return f"{package[0].title()}{name}" if package else name


class _Generator(GenerateJsonSchema):
    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        """pydantic's reference is `module.Class:id`, or for a page `….Page:id[module.Item:id]`."""
        ref, mode = core_mode_ref
        classes = reversed(re.findall(r"([\w.]+):(\d+)", ref))
        names, ids = zip(*((_published_name(path), id_) for path, id_ in classes), strict=True)
        return super().get_defs_ref((CoreRef(f"{''.join(names)}:{ids[0]}"), mode))

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        """Leave out empty defaults, and write durations as the API does."""
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        if default is None or isinstance(default, BaseModel) or default in ([], {}, ""):
            return inner
        if isinstance(default, timedelta):
            return {**inner, "default": format_duration(default)}
        return {**inner, "default": self.encode_default(default)}


@cache
def _generate(type_: Any) -> Json:
    return TypeAdapter(type_).json_schema(
        ref_template=_REFS + "{model}", schema_generator=_Generator
    )


@dataclass(frozen=True, slots=True)
class Schemas:
    """Adds schemas to the document's `components`, and returns references to them."""

    registry: ComponentRegistry

    def of(self, type_: Any) -> Json:
        return self._inline(list[type_])["items"]  # as an item, a model is a reference

    def query_fields(self, model: type[BaseModel]) -> dict[str, Json]:
        """The schema of each parameter. A query string has no null."""
        fields = self._inline(model)["properties"]
        return {name: _without_null(schema) for name, schema in fields.items()}

    def patch_of(self, model: type[BaseModel]) -> Json:
        """A merge patch: nothing is required, and null removes a key, in maps at any depth."""
        return self._add_patch(model.__name__.removesuffix("Manifest"), self._inline(model))

    def _add_patch(self, name: str, schema: Json) -> Json:
        patch = {key: each for key, each in schema.items() if key != "required"}
        patch["properties"] = {key: self._removable(s) for key, s in schema["properties"].items()}
        return self._add(f"{name}Patch", patch)

    def _patched(self, schema: Json) -> Json:
        if "anyOf" in schema:
            return {**schema, "anyOf": [self._patched(each) for each in schema["anyOf"]]}
        if isinstance(values := schema.get("additionalProperties"), dict):
            return {**schema, "additionalProperties": self._removable(values)}
        name = schema.get("$ref", "").removeprefix(_REFS)
        target = self.registry[name, ResolvedComponent.SCHEMA].schema if name else {}
        return self._add_patch(name, target) if "properties" in target else schema

    def _removable(self, schema: Json) -> Json:
        bare = {key: each for key, each in schema.items() if key not in ("default", "description")}
        patch = self._patched(_without_null(bare))
        return {"anyOf": [*patch.get("anyOf", [patch]), _NULL]} if patch else {}

    def _inline(self, type_: Any) -> Json:
        """The type's own schema. Those that it refers to are added."""
        schema = dict(_generate(type_))
        for name, definition in schema.pop("$defs", {}).items():
            self._add(name, definition)
        return schema

    def _add(self, name: str, schema: Json) -> Json:
        schema = {key: each for key, each in schema.items() if key != "title"}
        component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, name)
        self.registry.register_on_missing(component)
        if self.registry[component].schema != schema or "__" in name:  # pydantic numbers namesakes
            raise ValueError(f"Two schemas are named {name}; rename the class that is new.")
        return component.ref


def _without_null(schema: Json) -> Json:
    others = [each for each in schema.get("anyOf", []) if each != _NULL]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    if len(others) == 1:
        return {**others[0], **rest}
    return {**rest, "anyOf": others} if others else rest
