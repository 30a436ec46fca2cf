"""One measuring cycle: scrape, see who holds what, judge, store, and act on idleness."""

from collections.abc import Sequence
from datetime import datetime
from operator import itemgetter

from django.db import transaction
from django.utils import timezone

from controlplane.cluster import heartbeats
from controlplane.cluster.installation import current_settings
from controlplane.cluster.kube.client import connect
from controlplane.cluster.metrics.readings import current_readings
from controlplane.cluster.metrics.scraping import metrics_settings, scrape
from controlplane.cluster.metrics.sources import lifetime
from controlplane.cluster.settings_spec import MetricsSettings
from controlplane.foundation.collector import collector_paused
from controlplane.foundation.queries import in_batches, update_rows, upsert_rows
from scheduling.observing import report_idle_victims
from workloads.models import Workload
from workloads.utilization.idle import foreign_evictions, reclaiming
from workloads.utilization.idle.assessing import assess
from workloads.utilization.idle.judging import attribute
from workloads.utilization.idle.rules import Rules
from workloads.utilization.metering.accounting import count_usage
from workloads.utilization.metering.history import finished_minute
from workloads.utilization.models import GpuWorkload, WorkloadSample
from workloads.utilization.snapshot import COLUMNS, Holder, UsageSnapshot

_READING_COLUMNS = ["uid", "utilization", "read_until", "recent"]  # these change every cycle
_other_columns = itemgetter(*set(COLUMNS) - set(_READING_COLUMNS))


def measure() -> None:
    if heartbeats.inventory_ready():
        run_cycle(metrics_settings())


@collector_paused()  # it would slow a cycle by a third
def run_cycle(metrics: MetricsSettings) -> None:
    scrape(metrics)
    now, kube, rules = timezone.now(), connect(), Rules(current_settings())
    snapshot = UsageSnapshot(kube, now)
    snapshot.take()
    holders = list(snapshot.holders.values())
    attribute((pod for holder in holders for pod in holder.pods), current_readings())

    # Without the watcher we cannot know that the pods are still those that we hold.
    trusted = all(problem.part != "watcher" for problem in heartbeats.problems())
    evictions = reclaiming.last_evictions(now)
    assessments = [
        assess(holder, rules, evictions.get(holder.row.uid), now, trusted=trusted)
        for holder in holders
    ]
    warned = foreign_evictions.warn_owners(kube, reclaiming.newly_at_risk(assessments, now))
    for row in warned:
        row.warned_at = now
    with transaction.atomic():
        _store(holders, now)
        count_usage(snapshot, now, threshold=rules.default.threshold, fresh=lifetime(metrics))
        reclaiming.record_warnings(warned)
    _copy_to_workloads(holders)

    reclaiming.reclaim(assessments, set(evictions), rules)
    if rules.settings.observing:
        report_idle_victims()
    foreign_evictions.evict_foreign()


def _store(holders: Sequence[Holder], now: datetime) -> None:
    whole, readings, samples = [], [], []
    for holder in holders:
        values, stored = vars(holder.row), holder.stored
        if not stored or _other_columns(values) != _other_columns(stored):
            whole.append({name: values[name] for name in COLUMNS})
        elif (
            values["read_until"] != stored["read_until"] or values["recent"] is not stored["recent"]
        ):
            readings.append({name: values[name] for name in _READING_COLUMNS})
        if stored.get("read_until") and (
            sample := finished_minute(holder.row, stored["recent"], now)
        ):
            samples.append(sample)
    upsert_rows(GpuWorkload, whole)
    update_rows(GpuWorkload, readings)
    upsert_rows(WorkloadSample, samples, key=("owner", "step", "at"))
    GpuWorkload.objects.filter(expires_at__lte=now).delete()


def _copy_to_workloads(holders: Sequence[Holder]) -> None:
    """So that lists can sort by it. A row that the reconciler holds waits for the next cycle."""
    changed = {
        holder.workload["id"]: holder.row.utilization
        for holder in holders
        if holder.workload and holder.workload["utilization"] != holder.row.utilization
    }
    for keys in in_batches(list(changed)):
        with transaction.atomic():
            free = Workload.objects.select_for_update(skip_locked=True, no_key=True)
            taken = free.filter(pk__in=keys).values_list("pk", flat=True)
            update_rows(Workload, [{"id": key, "utilization": changed[key]} for key in taken])
