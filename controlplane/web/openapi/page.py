"""The OpenAPI document, arranged for people to read at /api/docs/."""

import json
import re
import shlex
from dataclasses import dataclass

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from controlplane.foundation.schema import Json
from controlplane.web.openapi.building import openapi_document
from controlplane.web.openapi.schemas import REFS

_BOUNDS = {
    "default": "default",
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "maxLength": "length up to",
    "maxItems": "items up to",
}


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    type: SafeString
    note: SafeString
    required: bool = False


def page_context() -> Json:
    document = openapi_document()
    components = document["components"]
    operations = [
        _operation(method.upper(), path, each)
        for path, methods in document["paths"].items()
        for method, each in methods.items()
    ]
    return {
        "introduction": map(_prose, document["info"]["description"].split("\n\n")),
        "areas": [
            {**tag, "operations": [each for each in operations if each["tags"] == [tag["name"]]]}
            for tag in document["tags"]
        ],
        "failures": [
            (name.removeprefix("Problem"), _prose(each["description"]))
            for name, each in components["responses"].items()
        ],
        "schemas": [
            _schema(name, each)
            for name, each in components["schemas"].items()
            if not name.endswith("Patch")
        ],
    }


def _operation(method: str, path: str, operation: Json) -> Json:
    shared = openapi_document()["components"]["parameters"]
    parameters = [
        shared[each["$ref"].rpartition("/")[2]] if "$ref" in each else each
        for each in operation.get("parameters", [])
    ]
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    return {
        **operation,
        "method": method,
        "path": path,
        "description": _prose(operation.get("description", "")),
        "parameters": [
            _row(f"{each['name']} ({each['in']})", each["schema"] | each, "required" in each)
            for each in parameters
        ],
        "body": body and _type(body["schema"]),
        "replies": [
            (status, media_type, _type(content["schema"]) if content else "")
            for status, reply in operation["responses"].items()
            if "$ref" not in reply
            for media_type, content in reply.get("content", {"": None}).items()
        ],
        "curl": _curl(method, path, body and body["example"], "security" not in operation),
    }


def _curl(method: str, path: str, example: Json | None, needs_token: bool) -> str:
    words = ["curl -sS --fail-with-body", *([f"-X {method}"] * (method != "GET"))]
    words += ['-H "Authorization: Bearer $CELLWRIGHT_TOKEN"'] * needs_token
    words.append(f'"$CELLWRIGHT_URL{path}"')
    if example:
        words.append(f"-d {shlex.quote(json.dumps(example, indent=2))}")
    return " ".join(words)


def _schema(name: str, schema: Json) -> Json:
    required = schema.get("required", [])
    fields = schema.get("properties", {})
    return {
        "name": name,
        "description": _prose(schema.get("description", "")),
        "fields": [_row(key, each, key in required) for key, each in fields.items()],
        "type": _type(schema),
        "examples": [json.dumps(each, indent=2) for each in schema.get("examples", [])],
    }


def _row(name: str, schema: Json, required: bool) -> Row:
    facts = {
        key: value for each in [*schema.get("anyOf", []), schema] for key, value in each.items()
    }
    bounds = [
        f"{words} `{json.dumps(facts[key])}`" for key, words in _BOUNDS.items() if key in facts
    ]
    note = " ".join([facts.get("description", ""), *([f"({', '.join(bounds)})"] if bounds else [])])
    return Row(name, _type(schema), _prose(note), required)


def _type(schema: Json) -> SafeString:
    if "$ref" in schema:
        return _link(schema["$ref"].removeprefix(REFS))
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return format_html_join(" or ", "{}", ([_type(each)] for each in members))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return format_html_join(", ", "<code>{}</code>", ([each] for each in values))
    if "items" in schema:
        return format_html("list of {}", _type(schema["items"]))
    if isinstance(held := schema.get("additionalProperties"), dict):
        return format_html("map of {}", _type(held))
    types = schema.get("format") or schema.get("type", "anything")
    return escape(" or ".join(types) if isinstance(types, list) else types)


def _link(name: str) -> SafeString:
    """A patch has the fields of its object, so the page shows only that."""
    if name.endswith("Patch"):
        return format_html("a merge patch of {}", _link(name.removesuffix("Patch")))
    return format_html('<a href="#{0}">{0}</a>', name)


def _prose(text: str) -> SafeString:
    """The descriptions' only Markdown is `code`."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))
