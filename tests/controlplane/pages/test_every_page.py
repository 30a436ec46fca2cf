"""What holds for all pages alike."""

from datetime import timedelta
from html.parser import HTMLParser

import pytest
from django.db import connection, transaction
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks import seed_data
from controlplane.accounts.models import Token, User
from controlplane.cluster.models import Event, Exporter, Heartbeat, Node, NodeProblem
from scheduling.hardware import note_hardware_change
from scheduling.models import Claim, Preemption, Queue
from workloads.models import Attempt, Workload
from workloads.utilization.models import GpuWorkload, TotalsSample, UsageDay

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
LISTS = ("/", "/map/", "/workloads/", "/queues/", "/preemptions/", "/nodes/", "/usage/", "/search/")


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


def assert_no_inline_code(page, path):
    elements = Elements(page).found
    assert ("h1", {}) in elements, path
    for tag, attributes in elements:
        assert tag != "script" or attributes["src"].startswith(("/static/", "/admin/jsi18n/")), path
        assert not [name for name in attributes if name.startswith(("on", "style"))], path


def query_counts(sign_in, gpus, past):
    with transaction.atomic():
        seed_data.seed(gpus, past)
        counts = {}
        for username, paths in {
            "user-0": seed_data.page_paths,
            "admin": seed_data.admin_paths,
        }.items():
            client = sign_in(username)
            client.get("/")  # so that the hardware is in memory, as it nearly always is
            for name, path in paths().items():
                with CaptureQueriesContext(connection) as queries:
                    assert client.get(path).status_code == 200, path
                counts[name] = len(queries)
            client.logout()
        transaction.set_rollback(True)
    return counts


def test_no_page_makes_more_queries_as_rows_grow(db, sign_in):
    few = query_counts(sign_in, 128, 200)
    many = query_counts(sign_in, 640, 1000)

    assert {name: count for name, count in many.items() if count > few[name]} == {}


def test_users_text_stays_text_and_no_page_needs_inline_code(paths, sign_in):
    waiting = {"reason": MARKUP, "message": MARKUP}
    Workload.objects.update(message=MARKUP, labels={MARKUP: MARKUP}, spec={"image": MARKUP})
    Workload.objects.exclude(waiting=None).update(waiting=waiting)
    Claim.objects.update(title=MARKUP, waiting=waiting)
    Attempt.objects.update(reason="x", message=MARKUP, pods=[{"name": MARKUP, "message": MARKUP}])
    Preemption.objects.update(message=MARKUP, victim_title=MARKUP, evidence={MARKUP: MARKUP})
    Node.objects.update(labels={MARKUP: MARKUP}, zone=MARKUP)
    Queue.objects.update(spec={"description": MARKUP})
    Exporter.objects.update(error=MARKUP)
    UsageDay.objects.update(user=MARKUP, name=MARKUP)
    Heartbeat.objects.update(problem=MARKUP)
    Token.objects.create(user=User.objects.get(username="admin"), name=MARKUP)
    for model in (Event, NodeProblem, GpuWorkload):
        model.objects.update(message=MARKUP)
    note_hardware_change()
    client = sign_in("admin")

    for path in [
        *paths.values(),
        "/sandbox/",
        *(f"{path}?q={MARKUP}&sort={MARKUP}" for path in LISTS),
    ]:
        response = client.get(path)
        assert "&lt;img src=x" in response.text and "<img src=x" not in response.text, path
        assert response["Content-Security-Policy"].startswith("default-src 'self';")
        assert "unsafe" not in response["Content-Security-Policy"]
        assert_no_inline_code(response.text, path)


def test_the_admins_pages_need_no_inline_code(paths, sign_in):
    client = sign_in("admin")

    for path in seed_data.admin_paths().values():
        assert_no_inline_code(client.get(path).text, path)


@pytest.mark.parametrize("junk", ["\0", "-1", "9" * 30, "0001-01-01"])
def test_a_mangled_link_still_opens_the_page(paths, sign_in, junk):
    names = "q page sort phase queue whose at colour workload span by since reason model health pod"
    names += " user namespace line idle overdue borrowed leaving"
    client = sign_in("admin")

    for path in (*LISTS, paths["workloadRunning"], paths["queue"], paths["submit"], "/sandbox/"):
        assert client.get(path, dict.fromkeys(names.split(), junk)).status_code == 200, path


def test_a_name_that_cannot_exist_is_not_found(paths, sign_in):
    client = sign_in("admin")

    for path in ("/nodes/a%00b/", "/queues/a%00b/", "/nodes/gone/", "/workloads/new/?from=x"):
        assert client.get(path).status_code == 404, path


def test_one_url_serves_the_page_and_its_fragment(paths, sign_in):
    fragment = sign_in("admin").get("/workloads/", headers={"HX-Request": "true"})

    assert fragment.text.strip().startswith('<main id="main"')
    assert "HX-Request" in fragment["Vary"]


def test_outages_are_named_with_their_start(paths, sign_in):
    since = timezone.now() - timedelta(minutes=7)
    Heartbeat.objects.filter(part="watcher").update(problem="Connection refused", since=since)
    Heartbeat.objects.filter(part="scheduler").update(seen_at=since)
    Exporter.objects.filter(url__endswith="0001").update(error="HTTP 502", since=since)

    page = sign_in("user-0").get("/queues/").text

    for said in ("cluster is unreachable", "scheduler is down", "1 GPU exporter unreadable"):
        assert said in page
    assert page.count("7m ago") == 3
    assert "workers are down" not in page


def test_no_more_gpus_are_busy_than_are_allocated(paths, sign_in):
    TotalsSample.objects.update(at=F("at") + 86400, busy=1000)  # fresh, however slow the test is

    totals = sign_in("admin").get("/").context["totals"]

    assert (totals.busy, totals.busy_share) == (totals.allocated, 100)


def test_only_a_simulated_cluster_says_so_and_has_switches(paths, sign_in):
    client = sign_in("admin")
    assert all("Simulated GPUs" in client.get(path).text for path in paths.values())

    Node.objects.update(simulated=False)

    assert "Simulated" not in client.get(paths["node"]).text
    assert client.get("/sandbox/").status_code == 404


def test_empty_pages_tell_nothing_yet_from_no_match_and_from_no_cluster(db, admin_client):
    assert "cellwright apply" in admin_client.get("/workloads/").text
    assert "Clear the filters" in admin_client.get("/workloads/?q=x").text
    assert "The cluster has not been read" in admin_client.get("/map/").text

    seed_data.keep_alive()

    assert "No GPU nodes yet" in admin_client.get("/map/").text
    assert {admin_client.get(path).status_code for path in LISTS} == {200}
