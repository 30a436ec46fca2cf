"""An operation's parameters, read from the route and the view that serve it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import django_filters as filters
from django.urls import URLPattern, URLResolver, get_resolver

from controlplane.foundation.api import ApiView, PageQuery
from controlplane.foundation.schema import Json, Schema
from controlplane.web.openapi.schemas import Schemas

_CONVERTER = re.compile(r"<(?:(\w+):)?(\w+)>")
# For parameters that mean the same on every route.
_MEANINGS = {
    "cursor": "Comes with the `next` URL.",
    "dryRun": "Make every check, and store nothing.",
    "limit": "Items in a page.",
}


@dataclass(frozen=True, slots=True)
class Route:
    pattern: str  # as Django writes it
    view: Any  # the class, or a plain function

    @property
    def path(self) -> str:
        return "/" + _CONVERTER.sub(r"{\2}", self.pattern)

    @property
    def is_api(self) -> bool:
        return isinstance(self.view, type) and issubclass(self.view, ApiView)

    @property
    def methods(self) -> list[str]:
        served = ("GET", "POST", "PUT", "PATCH", "DELETE")
        return [method for method in served if hasattr(self.view, method.lower())]

    def filters(self, method: str) -> dict[str, Any]:
        filterset = getattr(self.view, "filterset_class", None)
        return dict(filterset.base_filters) if filterset and method == "GET" else {}

    def queries(self, method: str) -> list[type[Schema]]:
        own = getattr(self.view, "queries", {}).get(method)
        return [own] if own else [PageQuery] * bool(self.filters(method))


def routes_by_path() -> dict[str, Route]:
    return {route.path: route for route in _routes(get_resolver().url_patterns, "")}


def _routes(patterns: list[URLPattern | URLResolver], prefix: str) -> Iterator[Route]:
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from _routes(each.url_patterns, f"{prefix}{each.pattern}")
        else:
            yield Route(f"{prefix}{each.pattern}", getattr(each.callback, "cls", each.callback))


def parameters(route: Route, method: str, schemas: Schemas) -> Iterator[Json]:
    for converter, name in _CONVERTER.findall(route.pattern):
        schema = {"type": "string", **({"format": "uuid"} if converter == "uuid" else {})}
        yield {"name": name, "in": "path", "required": True, "schema": schema}
    fields = {name: _filter_schema(each) for name, each in route.filters(method).items()}
    for query in route.queries(method):
        fields |= schemas.fields_of(query)
    for name, schema in fields.items():
        parameter: Json = {"name": name, "in": "query", "schema": schema}
        if description := schema.pop("description", None) or _MEANINGS.get(name):
            parameter["description"] = description
        if schema.get("type") == "array":
            parameter["explode"] = False  # with commas between
        yield parameter


def _filter_schema(filter_: Any) -> Json:
    schema: Json = {"type": "string"}
    if isinstance(filter_, filters.BooleanFilter):
        schema = {"type": "boolean"}
    elif isinstance(filter_, filters.IsoDateTimeFilter):
        schema["format"] = "date-time"
    elif choices := filter_.extra.get("choices"):
        schema["enum"] = [str(value) for value, _ in choices]
    if isinstance(filter_, filters.BaseInFilter):
        schema = {"type": "array", "items": schema}
    if help_text := filter_.extra.get("help_text"):
        schema["description"] = str(help_text)
    return schema
