from datetime import timedelta

from controlplane.cluster.metrics.scraping import metrics_settings
from controlplane.cluster.metrics.sources import longest_cycle
from controlplane.foundation import leases
from controlplane.foundation.controllers import SLOW, Controller

_WITHOUT_SCRAPING = timedelta(minutes=1)  # allocation is still counted


def _interval_has_elapsed() -> bool:
    metrics = metrics_settings()
    interval = metrics.interval if metrics.enabled else _WITHOUT_SCRAPING
    return leases.has_elapsed(MEASURE.name, interval)


MEASURE = Controller(
    "utilization.measure",
    "workloads.utilization.cycle.measure",
    queue=SLOW,
    due=_interval_has_elapsed,
    lease=lambda: longest_cycle(metrics_settings()),
)
ROLL_UP = Controller(
    "utilization.roll_up",
    "workloads.utilization.metering.history.roll_up",
    queue=SLOW,
    every=timedelta(minutes=5),
    lease=timedelta(minutes=5),
)
