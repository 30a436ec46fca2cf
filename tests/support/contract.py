"""Holds replies to the OpenAPI document, more strictly than it holds clients."""

import json
import re
from contextlib import contextmanager
from functools import cache

import jsonschema_rs
from django.db import transaction

from controlplane.web.openapi.document import openapi_document


def _closed(value):
    """A copy in which a field that is not described is a fault."""
    if isinstance(value, list):
        return [_closed(each) for each in value]
    if not isinstance(value, dict):
        return value
    is_record = value.get("type") == "object" and "properties" in value
    closing = {"additionalProperties": False} if is_record else {}
    return closing | {key: _closed(each) for key, each in value.items()}


@cache
def _components():
    return {"schemas": _closed(openapi_document()["components"]["schemas"])}


@cache
def _validator(schema):
    return jsonschema_rs.Draft202012Validator({**json.loads(schema), "components": _components()})


def faults(schema, value):
    return [_explained(each) for each in _validator(json.dumps(schema)).iter_errors(value)]


def _explained(error):
    """Of alternatives, such as an object or null, the first says most."""
    if branches := getattr(error.kind, "context", None):
        return "; ".join(map(_explained, branches[0]))
    return f"{'.'.join(map(str, error.instance_path))}: {error.message[-300:]}"


def operations():
    """(method, path, its description) of each."""
    for path, methods in openapi_document()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def reply_faults(operation, status, media_type, body):
    reply = operation["responses"].get(str(status))
    if reply is None:
        return [f"The status {status} is not described: {body}"]
    if "$ref" in reply:
        reply = openapi_document()["components"]["responses"][reply["$ref"].rpartition("/")[2]]
    if status == 204:
        return []
    return faults(reply["content"][media_type.partition(";")[0]]["schema"], body)


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def filled(path, obj):
    """A path such as queues/{name}/, for this object."""
    names = {"key": obj["metadata"].get("uid"), **obj["metadata"]}
    return re.sub(r"{(\w+)}", lambda match: names[match[1]], path)


def list_of(path):
    return path.partition("{")[0]


def check_every_list(get, most=3):
    """GET every JSON route, for a few objects of each list, with Django's or httpx's `get`."""
    replies, found = cache(get), []
    for method, template, operation in operations():
        if method != "GET" or "application/json" not in operation["responses"]["200"]["content"]:
            continue
        paths = [template]
        if "{" in template:
            objects = replies(list_of(template)).json().get("items", [])[:most]
            paths = [filled(template, each) for each in objects]
        for reply in map(replies, paths):
            media_type = reply.headers["Content-Type"]
            wrong = reply_faults(operation, reply.status_code, media_type, reply.json())
            found += [f"{template} {fault}" for fault in wrong]
    assert not found, "\n".join(["Not as the OpenAPI document describes it:", *found])


def check_installation(installation, most=3):
    check_every_list(lambda path: installation.api.http.get(installation.url + path), most)
