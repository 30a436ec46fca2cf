"""Cellwright's own processes."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from controlplane.cluster import heartbeats
from controlplane.cluster.installation import current_settings
from controlplane.cluster.models import Heartbeat, Node
from controlplane.foundation import histograms
from controlplane.foundation.controllers import installed_controllers
from controlplane.foundation.models import ReconcileRequest
from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.objects import backlog
from controlplane.operations.metrics.families import age, counters, gauge, gauges, histogram, totals
from controlplane.operations.release import release
from controlplane.web.api.health import find_problems
from scheduling.models import Change
from workloads.unknown import unknown_objects


def collect() -> Iterator[Metric]:
    simulated = str(Node.objects.filter(simulated=True).exists()).lower()
    facts = (release(), current_settings().mode.value, simulated)
    yield gauges("info", "Always 1.", "version mode simulated", {facts: 1})
    down = {problem.part for problem in find_problems()}
    up = dict.fromkeys(("redis", *heartbeats.PARTS), 1) | dict.fromkeys(down - {"inventory"}, 0)
    yield gauges("part_up", "1 while the part does its job.", "part", up)
    yield gauge("watch_age_seconds", "Since the watch was last known to be sound.", _watch_age())
    yield histogram(
        histograms.DECISION, "A scheduler's pass, from reading its changes to deciding."
    )
    yield histogram(histograms.COMMIT, "Storing the decisions of a scheduler's pass.")
    yield histogram(
        histograms.RECONCILE, "A pass over a batch of workloads, with its cluster calls."
    )
    waiting = {"scheduler": Change.objects.count(), "workers": ReconcileRequest.objects.count()}
    yield gauges("backlog", "Changes that the part has yet to take in.", "part", waiting)
    text = "Objects with this installation's id that its database does not know."
    yield gauge("unknown_objects", text, unknown_objects().count())
    yield from _controllers()
    yield from _notifications()


def _controllers() -> Iterator[Metric]:
    names = sorted(controller.name for controller in installed_controllers())
    text = "A controller's run, or one batch of its rows."
    durations = histogram(histograms.CONTROLLER_DURATION, text, "controller", names)
    yield durations
    counts = (each for each in durations.samples if each.name.endswith("_count"))
    runs = {each.labels["controller"]: each.value for each in counts}
    yield counters("controller_runs", "Runs, or batches of rows.", "controller", runs)
    stored = totals(histograms.CONTROLLER_FAILURES)
    failures = {name: stored[name, histograms.SUM] for name in names}
    text = "Runs that raised an error, and rows that did."
    yield counters("controller_failures", text, "controller", failures)


def _watch_age() -> float | None:
    last = Heartbeat.objects.filter(part="watcher").first()
    return age(last.since if last.problem else last.seen_at) if last else None


def _notifications() -> Iterator[Metric]:
    channels = list(Channel.objects.filter(enabled=True))
    counts = backlog(channels)
    unsent = {
        (channel.name, state.value): counts[channel.pk, state]
        for channel in channels
        for state in (Delivery.State.PENDING, Delivery.State.FAILED)
    }
    yield gauges("notifications", "Those that have not arrived.", "channel phase", unsent)
    failing = {channel.name: age(channel.failing_since) or 0 for channel in channels}
    text = "For how long every attempt has failed."
    yield gauges("notification_channel_failing_seconds", text, "channel", failing)
