"""Closed CRD schemas from short outlines, so that the API server refuses an unknown field."""

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
QUANTITY = {"x-kubernetes-int-or-string": True}
TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def listed(item):
    return {"type": "array", "items": item}


def choice(*values):
    """The first value is the default."""
    return {**TEXT, "enum": list(values), "default": values[0]}


def with_fields(definition, **properties):
    """The definition of a kind, whose objects can now have only these fields and a status."""
    (version,) = definition["spec"]["versions"]
    schema = {"openAPIV3Schema": fields(status=ANYTHING, **properties)}
    return definition | {"spec": definition["spec"] | {"versions": [version | {"schema": schema}]}}
