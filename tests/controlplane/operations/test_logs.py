import json
import logging

import pytest
from django.test import Client

from controlplane.cluster.inventory import health
from controlplane.logs import JsonFormatter, TextFormatter
from tests.support.inventory import add_node_row


def test_an_event_is_one_line_with_fields(db, caplog, django_capture_on_commit_callbacks):
    add_node_row("n1")

    with django_capture_on_commit_callbacks(execute=True):
        health.raise_problem("n1", "Quarantined", "100%s\n2030-01-01 ERROR \x1b[2Jforged")

    [record] = [each for each in caplog.records if each.name == "cellwright.events"]
    entry = json.loads(JsonFormatter().format(record))
    assert entry.keys() == {"time", "level", "logger", "message", "pid", "event", "node", "reason"}
    assert (entry["event"], entry["node"], entry["reason"]) == ("node.bad", "n1", "Quarantined")
    assert TextFormatter().format(record).endswith(r"100%s\n2030-01-01 ERROR \x1b[2Jforged")


def test_a_refused_request_names_its_user_and_no_secret(api, caplog):
    api.get("queues/missing/", headers={"X-Request-ID": "abc"})
    Client().get("/api/v1/queues/", {"code": "hidden"})

    known, anonymous = (json.loads(JsonFormatter().format(each)) for each in caplog.records)
    assert (known["user"], known["request_id"], known["status_code"]) == ("root", "abc", 404)
    assert "user" not in anonymous and anonymous["path"] == "/api/v1/queues/"
    assert api.token not in str(known) and "hidden" not in str(anonymous)


def test_a_traceback_stays_inside_its_entry(caplog):
    with pytest.raises(ValueError) as raised:
        int("x")
    logging.getLogger("any").error("It failed.", exc_info=raised.value)

    [line] = JsonFormatter().format(caplog.records[0]).splitlines()
    assert json.loads(line)["exception"].startswith("Traceback")
