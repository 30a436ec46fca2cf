"""Queries for the stored GPU readings."""

from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
from django.db.models import TextField
from django.db.models.functions import Cast

from controlplane.cluster.metrics.devices import Device, Reading
from controlplane.cluster.models import NodeReading, NodeSample

_DEVICES = msgspec.json.Decoder(list[Device])


def current_readings(nodes: Iterable[str] | None = None) -> dict[str, Reading]:
    """The fresh readings by node, in one query. Stale and missing ones are left out."""
    rows = NodeReading.objects.current()
    if nodes is not None:
        rows = rows.filter(node__in=list(nodes))
    # As text, so that it is decoded straight into devices.
    columns = ("node", "read_at", "expires_at", Cast("devices", TextField()))
    return {
        node: Reading(read_at, expires_at, _DEVICES.decode(devices))
        for node, read_at, expires_at, devices in rows.values_list(*columns)
    }


def gpu_history(node: str) -> list[tuple[datetime, dict[str, float]]]:
    """A day of five-minute mean utilisation by Device.key, oldest first. Gaps are left out."""
    samples = NodeSample.objects.filter(node=node).order_by("at").values_list("at", "utilization")
    return [(datetime.fromtimestamp(at, UTC), means) for at, means in samples]
