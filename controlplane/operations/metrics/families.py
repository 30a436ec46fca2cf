"""Shorthands for prometheus_client's families. Unknown is left out, never 0."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.utils import timezone
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from controlplane.foundation.histograms import SUM, Histogram
from controlplane.foundation.models import MetricTotal

PREFIX = "cellwright_"


def gauge(name: str, text: str, value: float | None) -> Metric:
    return gauges(name, text, "", {(): value})


def gauges(name: str, text: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
    """`labels` has spaces between the names. A key of `values` is one label's value, or a tuple."""
    return _filled(GaugeMetricFamily(PREFIX + name, text, labels=labels.split()), values)


def counters(name: str, text: str, labels: str, values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, text, labels=labels.split()), values)


def _filled(
    family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float | None]
) -> Metric:
    for key, value in values.items():
        if value is not None:
            family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


def histogram(
    source: Histogram, text: str, label: str = "", values: Iterable[str] = ("",)
) -> Metric:
    """With a `label`, there is a histogram for each of its `values`."""
    stored = totals(source.name)
    family = HistogramMetricFamily(PREFIX + source.name, text, labels=label.split())
    for value in values:
        counts = accumulate(stored[value, str(float(bound))] for bound in source.bounds)
        buckets = list(zip(map(floatToGoString, source.bounds), counts, strict=True))
        family.add_metric([value] if label else [], buckets, stored[value, SUM])
    return family


def totals(metric: str) -> dict[tuple[str, str], float]:
    """By label and part. What was never counted is 0."""
    rows = MetricTotal.objects.filter(metric=metric).values_list("label", "part", "value")
    return defaultdict(float, {(label, part): value for label, part, value in rows})


def age(moment: datetime | None) -> float | None:
    return max((timezone.now() - moment).total_seconds(), 0) if moment else None
