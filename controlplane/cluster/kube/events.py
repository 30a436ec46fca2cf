"""The Kubernetes Events that Cellwright writes, which `kubectl describe` shows."""

from datetime import UTC, datetime

from cellwright.common.durations import format_time
from controlplane.foundation.schema import Json


def event_about(
    involved: Json, metadata: Json, reason: str, message: str, *, warning: bool = True
) -> Json:
    """Build an Event about the `involved` object, in that object's namespace."""
    now = format_time(datetime.now(UTC))
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {**metadata, "namespace": involved["namespace"]},
        "involvedObject": involved,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message,
        "source": {"component": "cellwright"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
