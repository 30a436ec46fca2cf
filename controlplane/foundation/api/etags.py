"""ETag and If-Match: an edit that is refused if another came in between."""

import hashlib
import json

from controlplane.foundation.errors import Stale
from controlplane.foundation.schema import Json

HEADER = "If-Match"


def etag_of(obj: Json) -> str:
    """Of what can be edited. `status` changes by itself, and must not get in an editor's way."""
    editable = json.dumps([obj["metadata"], obj.get("spec")], sort_keys=True, default=str)
    return f'"{hashlib.sha256(editable.encode()).hexdigest()[:24]}"'


def require_match(header: str, obj: Json) -> None:
    # A proxy that compresses marks the tag as weak, and a shell eats its quotes.
    offered = {each.strip().removeprefix("W/").strip('"') for each in header.split(",")}
    if offered.isdisjoint({"*", etag_of(obj).strip('"')}):
        name = f"{obj['kind']} {obj['metadata'].get('name')}"
        raise Stale(f"The {name} has changed since it had the ETag in {HEADER}; read it again.")
