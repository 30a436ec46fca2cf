"""The whole OpenAPI document."""

import json
import re
from functools import cache
from http import HTTPStatus
from typing import Any

from controlplane.foundation.schema import Json
from controlplane.web.openapi import applying, areas
from controlplane.web.openapi.operations import Operation
from controlplane.web.openapi.parameters import Route, parameters, routes_by_path
from controlplane.web.openapi.schemas import REFS, Schemas
from controlplane.web.openapi.shapes import Problem

_INTRODUCTION = """\
Submit GPU workloads, set quotas, and certify nodes.

Send `Authorization: Bearer <token>`. A body is JSON or YAML. An object has the same shape in \
files, requests and replies, so a reply can be applied again. Durations are written `90s` or \
`1h30m`, and unknown is `null`, never 0. An unknown key or query parameter is an error.

Later releases may add routes, fields and enumerated values to replies; ignore those that you do \
not know.
"""
_FAILURES = {
    400: "Bad input, or work that can never run as written. `errors` has every fault.",
    401: "No token, or one that is refused.",
    403: "The user or the token's scope does not allow it.",
    404: "No such object, or one that the user may not see.",
    409: "The object's state rules it out.",
    412: "The object has changed since it had the ETag in If-Match.",
    413: "The body is over 8 MiB.",
    429: "Over the token's rate limit.",
    503: "A part that the request needs is down; try again.",
}
_HEADER_PARAMETERS = {
    "Idempotency-Key": {
        "description": "For 24 hours, a repeat does nothing and gets the first reply.",
        "schema": {"type": "string", "minLength": 1, "maxLength": 255},
    },
    "If-Match": {
        "description": "The ETag of an earlier reply: act only if nobody has edited it since.",
        "schema": {"type": "string"},
    },
}
_HEADERS = {
    "ETag": "Changes with `metadata` and `spec`, not with `status`. For If-Match.",
    "Idempotent-Replayed": "`true` on a repeat with the same Idempotency-Key.",
    "Retry-After": "Seconds.",
    "Warning": 'What was accepted but has no effect, as Kubernetes words it: `299 - "text"`.',
}


def operations_by_area() -> dict[str, tuple[str, list[Operation]]]:
    """Each area's description and operations, in the order of the page."""
    described = {
        name: (each.__doc__ or "", each.OPERATIONS) for name, each in areas.import_areas().items()
    }
    return {"apply": (applying.SUMMARY, [applying.apply_operation()]), **described}


@cache
def openapi_document() -> Json:
    by_area, routes = operations_by_area(), routes_by_path()
    tagged = [(tag, each) for tag, (_, operations) in by_area.items() for each in operations]
    types: list[Any] = [Problem]
    for _, each in tagged:
        types += filter(None, [each.reply, each.body, *routes[each.path].queries(each.method)])
    schemas = Schemas(types)
    paths: dict[str, Json] = {}
    for tag, each in tagged:
        described = {"tags": [tag], **_operation(each, routes[each.path], schemas)}
        paths.setdefault(each.path, {})[each.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Cellwright",
            "version": "v1",
            "description": _INTRODUCTION,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "servers": [{"url": "/"}],
        "security": [{"token": []}],
        "tags": [{"name": tag, "description": text} for tag, (text, _) in by_area.items()],
        "paths": paths,
        "components": _components(paths, schemas),
    }


def _operation(operation: Operation, route: Route, schemas: Schemas) -> Json:
    headers = [_ref("parameters", name) for name in _request_headers(operation, route)]
    described = {
        "operationId": operation.id,
        "summary": operation.summary,
        "description": operation.description,
        "parameters": [*parameters(route, operation.method, schemas), *headers],
        "requestBody": operation.body and _body(operation, schemas),
        "responses": {
            **{str(s): _success(s, operation, route, schemas) for s in operation.successes},
            **{str(s): _ref("responses", _failure_name(s)) for s in _failures(operation, route)},
        },
    }
    present = {key: value for key, value in described.items() if value}
    return {**present, "security": []} if operation.public else present


def _is_editable(route: Route) -> bool:
    return "GET" in route.methods and not {"PATCH", "DELETE"}.isdisjoint(route.methods)


def _request_headers(operation: Operation, route: Route) -> list[str]:
    if operation.method == "POST":
        return ["Idempotency-Key"]
    return ["If-Match"] if operation.method != "GET" and _is_editable(route) else []


def _body(operation: Operation, schemas: Schemas) -> Json:
    schema, media_types = schemas.of(operation.body), ["application/json", "application/yaml"]
    if operation.method == "PATCH" or operation.is_patch:
        schema = schemas.patch_of(schema)
        media_types.insert(1, "application/merge-patch+json")
    content: Json = {each: {"schema": schema} for each in media_types}
    content["application/json"]["example"] = operation.example
    return {"required": not operation.optional_body, "content": content}


def _success(status: int, operation: Operation, route: Route, schemas: Schemas) -> Json:
    content = (
        {"application/json": {"schema": schemas.of(operation.reply)}} if operation.reply else {}
    )
    for media_type, example in operation.other_replies.items():
        content[media_type] = {"schema": {"type": "string", "examples": [example]}}
    sent = {
        "ETag": _is_editable(route) and operation.method != "DELETE",
        "Idempotent-Replayed": operation.method == "POST",
        "Warning": bool(operation.body and route.queries(operation.method)),
    }
    reply = {
        "description": HTTPStatus(status).phrase,
        "headers": {name: _ref("headers", name) for name, is_sent in sent.items() if is_sent},
        "content": content,
    }
    return {key: value for key, value in reply.items() if value}


def _failures(operation: Operation, route: Route) -> list[int]:
    if operation.public:
        return [503]
    possible = {
        404: "{" in operation.path,
        409: operation.method != "GET" or "{" in operation.path,
        412: "If-Match" in _request_headers(operation, route),
        413: operation.method in ("POST", "PATCH"),
    }
    return [status for status in _FAILURES if possible.get(status, True)]


def _failure_name(status: int) -> str:
    return f"Problem{status}"


def _components(paths: Json, schemas: Schemas) -> Json:
    problem = {"application/problem+json": {"schema": schemas.of(Problem)}}
    responses: Json = {
        _failure_name(status): {"description": text, "content": problem}
        for status, text in _FAILURES.items()
    }
    responses[_failure_name(429)]["headers"] = {"Retry-After": _ref("headers", "Retry-After")}
    return {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        "parameters": {
            name: {"name": name, "in": "header", **rest}
            for name, rest in _HEADER_PARAMETERS.items()
        },
        "headers": {
            name: {"description": text, "schema": {"type": "string"}}
            for name, text in _HEADERS.items()
        },
        "responses": responses,
        "schemas": _referred_to([paths, responses], schemas.components),
    }


def _referred_to(roots: list[Json], schemas: dict[str, Json]) -> dict[str, Json]:
    """Without the models of query strings, whose fields have become parameters."""
    found: dict[str, Json] = {}
    while roots:
        names = set(re.findall(rf'"{REFS}([^"]+)"', json.dumps(roots))) - found.keys()
        found |= {name: schemas[name] for name in names}
        roots = [schemas[name] for name in names]
    return dict(sorted(found.items()))


def _ref(section: str, name: str) -> Json:
    return {"$ref": f"#/components/{section}/{name}"}
