"""Queues, workloads and preemptions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import product
from typing import Any

from django.db.models import Count, FloatField, Min, Sum
from django.db.models.functions import Cast
from prometheus_client.core import Metric

from controlplane.foundation import histograms
from controlplane.foundation.models import MetricTotal
from controlplane.operations.metrics.families import age, counters, gauge, gauges, histogram
from scheduling.models import Claim, Preemption, Queue
from workloads.models import Workload
from workloads.phases import FINAL, Phase

_QUEUE_FIGURES = {
    "quota": "GPUs that the queue is promised.",
    "used": "GPUs of its quota that it holds.",
    "borrowed": "GPUs that it holds beyond its quota.",
    "shortfall": "GPUs of its quota that cannot be had now.",
}


def collect() -> Iterator[Metric]:
    statuses: dict[str, Mapping[str, Any]] = dict(Queue.objects.values_list("name", "status"))
    yield from _pending_claims(list(statuses))
    yield histogram(histograms.WAIT, "From submit to the first placement.", "queue", statuses)
    for figure, text in _QUEUE_FIGURES.items():
        values = {name: status.get(f"{figure}Gpus") for name, status in statuses.items()}
        yield gauges(f"queue_{figure}_gpus", text, "queue", values)
    phases = dict(Workload.objects.unfinished().values_list("phase").annotate(Count("pk")))
    counts = {phase.value: phases.get(phase, 0) for phase in Phase if phase not in FINAL}
    yield gauges("workloads", "Unfinished workloads.", "phase", counts)
    yield _preemptions(["", *statuses])
    leaving = Preemption.objects.under_way().aggregate(first=Min("created_at"))["first"]
    text = "How long the slowest victim has been leaving."
    yield gauge("preemption_oldest_seconds", text, age(leaving) or 0)


def _pending_claims(queues: list[str]) -> Iterator[Metric]:
    depth, gpus = Counter(dict.fromkeys(queues, 0)), Counter(dict.fromkeys(queues, 0))
    reasons: Counter[tuple[str, str]] = Counter()
    oldest: dict[str, datetime] = {}
    groups = (
        Claim.objects.waiting().exclude(queue=None).values_list("queue__name", "waiting__reason")
    )
    for queue, reason, count, size, first in groups.annotate(
        Count("pk"), Sum("gpus"), Min("queued_at")
    ):
        depth[queue] += count
        gpus[queue] += size
        reasons[queue, reason or "Undecided"] += count
        oldest[queue] = min(first, oldest.get(queue, first))
    yield gauges("queue_depth", "Gangs that wait.", "queue", depth)
    yield gauges("queue_depth_by_reason", "The same, by why they wait.", "queue reason", reasons)
    yield gauges("queue_waiting_gpus", "GPUs that the waiting gangs ask for.", "queue", gpus)
    waits = {queue: age(oldest.get(queue)) or 0 for queue in queues}
    yield gauges("queue_oldest_wait_seconds", "Since its oldest waiter was queued.", "queue", waits)


def _preemptions(queues: list[str]) -> Metric:
    """From the records themselves, so that no process can die with a count in hand."""
    stored = Preemption.objects.filter(report_only=False).values_list("victim_queue", "reason")
    forgotten = MetricTotal.objects.filter(metric=histograms.FORGOTTEN_PREEMPTIONS)
    # One query, or retention could move rows from one to the other between two.
    rows = stored.annotate(value=Cast(Count("pk"), FloatField())).union(
        forgotten.values_list("label", "part", "value"), all=True
    )
    counts: Counter[tuple[str, str]] = Counter()
    for queue, reason, count in rows:
        counts[queue, reason] += count
    # Every series starts at 0, or a rate would miss its first eviction.
    series = {key: counts[key] for key in product(queues, Preemption.Reason.values)}
    return counters("preemptions", "Evictions, by the victim's queue.", "queue reason", series)
