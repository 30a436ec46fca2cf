"""The exporters' latest readings, as the map needs them."""

from collections.abc import Collection

from controlplane.cluster.metrics.readings import current_readings


def gpu_utilizations(names: Collection[str]) -> dict[str, dict[int, float | None]]:
    return {
        node: {device.index: device.utilization for device in reading.devices}
        for node, reading in current_readings(names).items()
    }
