"""Shorthands for prometheus_client's families. Unknown is left out, never 0."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from controlplane.foundation.histograms import SUM, Histogram
from controlplane.foundation.models import MetricTotal

PREFIX = "cellwright_"


def gauge(name: str, text: str, value: float | None) -> Metric:
    return gauges(name, text, "", {(): value})


def gauges(name: str, text: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
    """`labels` has spaces between the names. A key of `values` is one label's value, or a tuple."""
    family = GaugeMetricFamily(PREFIX + name, text, labels=labels.split())
    for key, value in values.items():
        if value is not None:
            family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


def histogram(source: Histogram, text: str, queues: Iterable[str] | None = None) -> Metric:
    stored: dict[tuple[str, str], float] = defaultdict(float)
    for queue, part, value in MetricTotal.objects.filter(metric=source.name).values_list(
        "queue", "part", "value"
    ):
        stored[queue, part] = value
    labels = [] if queues is None else ["queue"]
    family = HistogramMetricFamily(PREFIX + source.name, text, labels=labels)
    for queue in [""] if queues is None else queues:
        counts = accumulate(stored[queue, str(float(bound))] for bound in source.bounds)
        buckets = list(zip(map(floatToGoString, source.bounds), counts, strict=True))
        family.add_metric([queue] if labels else [], buckets, stored[queue, SUM])
    return family


def age(moment: datetime | None) -> float | None:
    return max((timezone.now() - moment).total_seconds(), 0) if moment else None
