import json
import re
from datetime import timedelta
from itertools import cycle

import httpx
import pytest
import yaml
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from controlplane.cluster import heartbeats
from controlplane.cluster.inventory import health
from controlplane.cluster.models import Exporter, Heartbeat, NodeReading, OwnedObject
from controlplane.foundation import histograms
from controlplane.foundation.models import MetricTotal
from controlplane.notifications.models import Channel
from controlplane.operations.retention import forget_old_rows
from controlplane.sandbox.processes import LOOPBACK, Process, free_port
from scheduling.models import Change, Claim, Preemption
from tests.conftest import ROOT
from tests.scheduling.world import World
from tests.support import wait_for
from tests.support.servers import require_program
from workloads.controllers import RECONCILE
from workloads.utilization.models import TotalsSample

MONITORING = ROOT / "deploy" / "monitoring"
[RULES] = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
QUERIES = [each["expr"] for panel in DASHBOARD["panels"] for each in panel.get("targets", [])]


def ago(**how_long):
    return timezone.now() - timedelta(**how_long)


@pytest.fixture
def scrape(api):
    histograms.store()  # what earlier tests left in this process
    MetricTotal.objects.all().delete()

    def text():
        histograms.store()
        return Client().get("/metrics", headers={"Authorization": f"Bearer {api.token}"}).text

    return text


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def values(text, name, by=None, **labels):
    found = [
        each
        for each in samples(text)
        if each.name == f"cellwright_{name}" and labels.items() <= each.labels.items()
    ]
    return {each.labels[by]: each.value for each in found} if by else [s.value for s in found]


def busy_world():
    """Of four nodes, one is held by `research`, one Bad, and one has a foreign pod."""
    world = World()
    world.add_nodes(4)
    health.raise_problem("n3", "HardwareFault", "XID 79.")
    world.add_pod("n2", 2)
    world.queue("research", 8, borrow=False)
    first = world.submit("research", gpus=8, borrow=False)
    Claim.objects.filter(pk=first.pk).update(queued_at=ago(minutes=2))
    world.submit("research", gpus=4, borrow=False), world.submit("research", gpus=2, borrow=False)
    world.run()
    return world


def test_queues_gpus_and_passes_are_counted(scrape):
    busy_world()

    text = scrape()

    assert values(text, "queue_depth", by="queue") == {"default": 0, "research": 2}
    assert values(text, "queue_waiting_gpus", queue="research") == [6]
    assert values(text, "queue_depth_by_reason", by="reason") == {"QuotaInUse": 2}
    assert values(text, "queue_used_gpus", queue="research") == [8]
    assert values(text, "gpus", by="state") == {"allocated": 8, "foreign": 2, "bad": 8, "free": 14}
    waits = values(text, "queue_wait_seconds_bucket", by="le", queue="research")
    assert (waits["60.0"], waits["300.0"], waits["+Inf"]) == (0, 1, 1)
    assert values(text, "scheduler_decision_seconds_count")[0] >= 1
    assert values(text, "scrape_age_seconds") == values(text, "watch_age_seconds") == []


def test_an_idle_process_stores_no_figures(scrape, django_assert_num_queries):
    world = busy_world()
    scrape()

    world.run(), RECONCILE.run()

    with django_assert_num_queries(0):
        histograms.store()


def test_the_count_of_preemptions_outlasts_their_records(scrape):
    for finished_at in (ago(days=91), ago(days=91), ago(days=1)):
        Preemption.objects.create(victim_queue="default", reason="Idle", finished_at=finished_at)
    Preemption.objects.create(victim_queue="default", reason="Idle", report_only=True)

    forget_old_rows(timezone.now())

    counts = values(scrape(), "preemptions_total", by="reason", queue="default")
    assert (counts["Idle"], counts["Borrowed"], Preemption.objects.count()) == (3, 0, 2)


@pytest.fixture
def ailing(scrape):
    """The metrics of an installation with everything wrong that one scrape can show."""
    world = busy_world()
    world.queue("large", 8)
    for node in ("n1", "n2"):
        health.raise_problem(node, "Quarantined", "For repair.")
    world.run()
    Claim.objects.waiting().update(queued_at=ago(days=2))
    Change.objects.bulk_create(Change(topic="idle") for _ in range(1001))
    heartbeats.beat("watcher", "The cluster is unreachable.")
    Heartbeat.objects.update(since=ago(minutes=3))
    Exporter.objects.create(url="/metrics", error="It timed out.")
    NodeReading.objects.create(node_id="n0", read_at=ago(hours=1))
    minute = int(timezone.now().timestamp())
    TotalsSample.objects.create(step=60, at=minute, allocated=8, borrowed=0, busy=6, idle=2)
    Preemption.objects.create(victim_queue="research", reason="Idle", created_at=ago(hours=1))
    OwnedObject.objects.create(uid="stray", kind="Job", created_at=ago(hours=1))
    Channel.objects.create(name="ops", failing_since=ago(hours=1))
    return scrape()


def test_rules_and_dashboard_name_only_metrics_that_exist(ailing):
    named = re.findall(r"cellwright_\w+", f"{RULES} {DASHBOARD}")
    runbook = (ROOT / "docs" / "runbook.md").read_text()

    assert len(named) > 30 and set(named) <= {each.name for each in samples(ailing)}
    assert [rule["alert"] for rule in RULES["rules"] if rule["alert"] not in runbook] == []
    families = [each.name for each in text_string_to_metric_families(ailing) if each.samples]
    assert [name for name in families if f"`{name.partition('_')[2]}" not in runbook] == []


@pytest.fixture
def worse(ailing, scrape):
    """The same installation, after many slow passes and preemptions."""
    for _ in range(1000):
        histograms.DECISION.observe(4), histograms.RECONCILE.observe(20)
    Preemption.objects.bulk_create(
        Preemption(victim_queue="research", reason="Idle") for _ in range(200)
    )
    return scrape()


def test_prometheus_fires_the_alerts_and_answers_every_panel(ailing, worse, exporters, tmp_path):
    def serve(request):
        request.send_response(200)
        request.send_header("Content-Type", "text/plain; version=0.0.4")
        request.end_headers()
        request.wfile.write(next(replies).encode())

    replies = cycle([""])
    exporters.pages["web"] = serve
    at_once = [
        {**rule, "for": "0s", "expr": re.sub(r"\[\d+m\]", "[3s]", rule["expr"])}
        for rule in RULES["rules"]
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{**RULES, "rules": at_once}]}))
    job = {
        "job_name": "cellwright",
        "metrics_path": "/web/metrics",
        "static_configs": [{"targets": [f"{LOOPBACK}:{exporters.server.server_port}"]}],
    }
    pace = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
    config = {"global": pace, "rule_files": ["rules.yaml"], "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"{LOOPBACK}:{free_port()}"
    flags = [f"--web.listen-address={address}"]
    server = Process(
        "prometheus", [require_program("prometheus"), *flags], tmp_path / "log", cwd=tmp_path
    )
    ailments = {rule["alert"].removeprefix("Cellwright") for rule in at_once} - {"Down"}
    by_rate = {"SlowDecisions", "SlowReconciling", "PreemptionStorm"}

    def ask(path, **params):
        try:
            reply = http.get(path, params=params)
        except httpx.ConnectError:
            raise AssertionError(server.log.read_text()) from None
        assert reply.is_success, reply.text
        return reply.json()["data"]

    def fired(expected):
        rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
        firing = [rule for rule in rules if rule["state"] == "firing"]
        assert {rule["name"].removeprefix("Cellwright") for rule in firing} == expected
        return [alert["annotations"]["summary"] for rule in firing for alert in rule["alerts"]]

    with httpx.Client(base_url=f"http://{address}/api/v1/", trust_env=False, timeout=60) as http:
        server.start()
        try:
            wait_for(lambda: fired({"Down"}))
            replies = cycle([ailing, worse])  # a fall reads as a restart, so the counters only rise
            assert "error expanding" not in str(wait_for(lambda: fired(ailments)))
            replies = cycle([worse])
            wait_for(lambda: fired(ailments - by_rate))
            for query in QUERIES:
                filled = re.sub(r"\$(job|queue)", ".*", query).replace("$__rate_interval", "1m")
                assert ask("query", query=filled)["result"] or "[" in query, query
        finally:
            server.stop()
