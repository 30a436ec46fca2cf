"""Checks an invalid manifest against its queue too, so that all errors are reported at once."""

import re
from collections.abc import Callable

from cellwright.common.text import nearest
from controlplane.foundation.errors import CellwrightError, FieldError, Invalid, NotFound
from controlplane.foundation.schema import Json
from scheduling.queues import find_queue

_QUEUE_KEYS = ("queue", "clusterQueue")
# Leaving other fields out cannot make these wrong, as it could a size.
_INDEPENDENT = re.compile(
    r"metadata\.namespace|spec\.(priority|priorityClass|profile|serviceAccount)\b.*"
)


def further_faults(
    document: object, found: Invalid, check: Callable[[Json], object]
) -> list[FieldError]:
    """`check` makes a submit's checks. It gets the document without the fields at fault."""
    if not isinstance(document, dict) or not isinstance(spec := document.get("spec"), dict):
        return []
    unread = {key[1] for each in found.errors if (key := re.match(r"spec\.(\w+)", each.path))}
    if any(nearest(key, _QUEUE_KEYS) for key in unread):
        return []  # it is not known which queue was meant
    if unknown := _unknown_queue(spec):
        return unknown
    try:
        check({**document, "spec": {key: spec[key] for key in spec if key not in unread}})
    except CellwrightError as error:
        return [e for e in error.errors if _INDEPENDENT.fullmatch(e.path) and e not in found.errors]
    return []


def _unknown_queue(spec: Json) -> list[FieldError]:
    for key in _QUEUE_KEYS:
        if isinstance(name := spec.get(key), str) and name:
            try:
                find_queue(name)
            except NotFound as error:
                return [FieldError(f"spec.{key}", str(error))]
    return []
