"""ETag and If-Match: an edit is refused if the object has changed since it was read."""

import hashlib
import json

from controlplane.foundation.errors import Stale
from controlplane.foundation.replies import Object

HEADER = "If-Match"


def etag_of(obj: Object) -> str:
    """A hash of `metadata` and `spec`. `status` changes by itself, and must not block an edit."""
    shown = obj.dump()
    editable = json.dumps([shown["metadata"], shown.get("spec")], sort_keys=True)
    return f'"{hashlib.sha256(editable.encode()).hexdigest()[:24]}"'


def require_match(header: str, obj: Object) -> None:
    # A compressing proxy marks the tag as weak, and a shell may strip its quotes.
    offered = {each.strip().removeprefix("W/").strip('"') for each in header.split(",")}
    if offered.isdisjoint({"*", etag_of(obj).strip('"')}):
        name = f"{obj.kind} {obj.metadata.get('name')}"
        raise Stale(f"The {name} has changed since it had the ETag in {HEADER}; read it again.")
