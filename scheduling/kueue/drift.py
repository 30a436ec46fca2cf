"""Whether a Kueue object differs from the wanted one, ignoring Kueue's defaulting. Pure."""

from typing import Any

from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema import Json

_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
_QUANTITIES = ("nominalQuota", "borrowingLimit", "lendingLimit", "weight")
# What the API server or Kueue's webhook fills in.
_DEFAULTS: dict[str, list[object]] = {
    "queueingStrategy": ["BestEffortFIFO"],
    "stopPolicy": ["None"],
    "whenCanBorrow": ["Borrow", "MayStopSearch"],
    "whenCanPreempt": ["TryNextFlavor"],
    "reclaimWithinCohort": ["Never"],
    "withinClusterQueue": ["Never"],
    "policy": ["Never"],
    "weight": [1000],
}


def content(obj: Json) -> Json:
    return {key: value for key, value in obj.items() if key not in _NOT_CONTENT}


def differs(wanted: Json, found: Json) -> bool:
    return bool(_plain(content(wanted)) != _plain(content(found)))


def repair(wanted: Json, found: Json) -> list[Json]:
    """A JSON patch. It replaces whole fields, so that what others have added goes too."""
    same_object = {"op": "test", "path": "/metadata/uid", "value": found["metadata"]["uid"]}
    fields = content(wanted).items()
    return [same_object, *({"op": "add", "path": f"/{key}", "value": v} for key, v in fields)]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    plain = {}
    for key, given in value.items():
        each = _thousandths(given) if key in _QUANTITIES else given
        each = each if key == "nodeLabels" else _plain(each)
        says_nothing = each in ("", [], {}, None, *_DEFAULTS.get(key, ()))
        if key == "namespaceSelector" or not says_nothing:  # an empty selector matches all
            plain[key] = each
    return plain


def _thousandths(quantity: str | float) -> int | str | float:
    try:
        return parse_amount("cpu", quantity)
    except ValueError:  # a negative one, which we never write
        return quantity
