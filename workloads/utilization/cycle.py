"""One measuring cycle: scrape, take a snapshot, count usage, track idleness."""

from django.utils import timezone

from controlplane.cluster import heartbeats
from controlplane.cluster.installation import current_settings
from controlplane.cluster.kube.client import connect
from controlplane.cluster.metrics.scraping import metrics_settings, scrape
from controlplane.cluster.metrics.sources import lifetime
from controlplane.cluster.settings_spec import MetricsSettings
from controlplane.foundation.collector import collector_paused
from workloads.utilization.idle.rules import Rules
from workloads.utilization.idle.tracking import track_idleness
from workloads.utilization.metering.accounting import count_usage
from workloads.utilization.snapshot import UsageSnapshot


def measure() -> None:
    if heartbeats.inventory_ready():
        run_cycle(metrics_settings())


@collector_paused()  # it would slow a cycle by a third
def run_cycle(metrics: MetricsSettings) -> None:
    # 1. Read the exporters, and store their readings.
    scrape(metrics)

    # 2. Find every GPU pod's owner and readings.
    now, kube, rules = timezone.now(), connect(), Rules(current_settings())
    snapshot = UsageSnapshot(kube, now)
    snapshot.save_pod_owners()

    # 3. Usage accounting: charge the GPU-seconds since the last cycle.
    count_usage(snapshot, now, threshold=rules.default.threshold, fresh=lifetime(metrics))

    # 4. Idle reclaim: warn idle owners, and tell the scheduler which of them it may stop.
    track_idleness(kube, list(snapshot.owners.values()), rules, now)
