"""GPUs, nodes and their exporters."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Max, Q, Sum
from prometheus_client.core import Metric

from controlplane.cluster.columns import GpuPool
from controlplane.cluster.models import Exporter, Node, NodeProblem, NodeReading
from controlplane.operations.metrics.families import age, gauge, gauges
from controlplane.web.pages.totals import latest_samples
from scheduling.foreign import foreign_pods
from scheduling.models import Allocation


def collect() -> Iterator[Metric]:
    pools = dict(Node.objects.filter(managed=True).values_list("name", "gpu_pools"))
    problems = set(NodeProblem.objects.filter(node__managed=True).values_list("node", "reason"))
    bad = {node for node, _ in problems}
    text = "Each GPU is in one state. Bad ones that are still held count as held."
    yield gauges("gpus", text, "model state", _gpu_states(pools, bad))
    sample = latest_samples().get("")
    activity = {"busy": sample.busy, "idle": sample.idle} if sample else {}
    yield gauges("held_gpus", "Held GPUs that have a reading.", "activity", activity)
    health = {"healthy": len(pools.keys() - bad), "bad": len(bad)}
    yield gauges("nodes", "Managed nodes.", "health", health)
    reasons = Counter(reason for _, reason in problems)
    counts = {reason: reasons[reason] for reason in NodeProblem.Reason.values}
    yield gauges("node_problems", "Nodes that are Bad for this reason.", "reason", counts)
    yield from _readings({node for node, each in pools.items() if each} - bad)


def _gpu_states(pools: dict[str, list[GpuPool]], bad: set[str]) -> Counter[tuple[str, str]]:
    placed = Allocation.objects.filter(reserved=False)
    ours = Counter(dict(placed.filter(shared=False).values_list("node").annotate(Sum("gpus"))))
    shares = placed.filter(shared=True).values_list("node", "devices")
    ours.update(node for node, _ in {(node, card) for node, cards in shares for card in cards})
    others = foreign_pods().filter(gpus__gt=0).values_list("node_name").annotate(Sum("gpus"))
    held = {"allocated": ours, "foreign": Counter(dict(others))}
    states: Counter[tuple[str, str]] = Counter()
    for node, offered in pools.items():
        for pool in offered:
            model, left = pool["model"], pool["count"]
            for state, by_node in held.items():
                taken = min(by_node[node], left)
                states[model, state] += taken
                by_node[node] -= taken
                left -= taken
            states[model, "bad"] += left if node in bad else 0
            states[model, "free"] += 0 if node in bad else left
    return states


def _readings(healthy_gpu_nodes: set[str]) -> Iterator[Metric]:
    sources = Exporter.objects.aggregate(
        up=Count("pk", filter=Q(error="", scraped_at__isnull=False)),
        down=Count("pk", filter=~Q(error="")),
    )
    yield gauges("exporters", "Sources of GPU readings.", "state", sources)
    newest = NodeReading.objects.aggregate(last=Max("read_at"))["last"]
    in_use = any(sources.values())  # with scraping off, the last reading only grows older
    yield gauge("scrape_age_seconds", "Since the newest reading.", age(newest) if in_use else None)
    unread = healthy_gpu_nodes - set(NodeReading.objects.current().values_list("node", flat=True))
    text = "Healthy GPU nodes with no current reading."
    yield gauge("nodes_without_readings", text, len(unread) if in_use else None)
