"""Finds our scheduling gate in any object, and builds the patch that removes it. Pure."""

from collections.abc import Iterator
from typing import Any

from controlplane.cluster.labels import GATE
from controlplane.foundation.schema import Json


def is_gated(obj: Json) -> bool:
    return bool(ungate_patch(obj))


def ungate_patch(obj: Json) -> list[Json]:
    """A JSON patch that removes our gates. It fails if another gate has taken their index."""
    return [
        step
        for path in _gate_paths(obj.get("spec"), "/spec")
        for step in (
            {"op": "test", "path": f"{path}/name", "value": GATE},
            {"op": "remove", "path": path},
        )
    ]


def _gate_paths(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _gate_paths(inner, f"{path}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list):
        # Backwards, so that a removal does not shift the indexes still to come.
        for index, inner in reversed(list(enumerate(value))):
            if path.endswith("/schedulingGates") and inner == {"name": GATE}:
                yield f"{path}/{index}"
            else:
                yield from _gate_paths(inner, f"{path}/{index}")


def label(obj: Json, key: str) -> str | None:
    value: str | None = (obj["metadata"].get("labels") or {}).get(key)
    return value


def controller_of(obj: Json) -> Json:
    owners = obj["metadata"].get("ownerReferences") or []
    return next((owner for owner in owners if owner.get("controller")), {})
