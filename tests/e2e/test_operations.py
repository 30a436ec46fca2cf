import gzip
import json
import stat
import uuid

from prometheus_client.parser import text_string_to_metric_families

from tests.controlplane.notifications.conftest import channel_document, receiver  # noqa: F401
from tests.support import wait_for


def test_a_failure_is_told_and_counted_while_another_receiver_hangs(cellwright, receiver, request):  # noqa: F811
    api = cellwright.api
    for name, path in (("hanging", "hang"), ("sound", "hook")):
        api.apply(channel_document(name, webhook=receiver.url(path), events=["workload.failed"]))
        request.addfinalizer(lambda name=name: api.delete(f"notification-channels/{name}/"))

    workload = api.submit("doomed", "exit 3", gpus=1)

    [told] = wait_for(lambda: [each.json for each in receiver.requests if each.path == "/hook"])
    assert told["data"]["url"] == f"{cellwright.url}/workloads/{workload['metadata']['uid']}/"
    assert told["text"].startswith("Workload default/doomed failed\n")
    logs = cellwright.data_dir / "logs"
    wait_for(lambda: "default/doomed is FAILED." in (logs / "worker.log").read_text())
    tested = cellwright.cli("notify", "sound")
    assert (tested.returncode, tested.stderr) == (0, "sound: Delivered.\n")

    def counted():
        text = api.http.get(f"{cellwright.url}/metrics").text
        found = {s.name: s.value for f in text_string_to_metric_families(text) for s in f.samples}
        names = ("workload_reconcile_seconds_count", "scheduler_decision_seconds_count")
        return all(found[f"cellwright_{name}"] for name in names)

    wait_for(counted, "the other processes' figures")


def test_the_doctor_finds_a_sound_installation_sound(cellwright):
    result = cellwright.cli("doctor", "--data-dir", cellwright.data_dir, "-o", "json")

    assert result.returncode == 0, result.stdout + result.stderr
    levels = {(each["check"], each["level"]) for each in json.loads(result.stdout)["items"]}
    assert levels >= {(name, "ok") for name in ("database", "redis", "permissions", "processes")}
    # Nodes that have only just been resized may still lack a reading.
    assert levels.isdisjoint({("exporters", "skipped"), ("node labels", "skipped")})


def parsed(value):
    try:
        return json.loads(value) if str(value).startswith(("{", "[")) else value
    except ValueError:
        return value


def rows_of(path):
    """By table, with JSON columns parsed: PostgreSQL has its own order of keys."""
    tables = {}
    for line in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()[1:-1]):
        if isinstance(line, dict):
            rows = tables[line["table"]] = []
        else:
            rows.append(list(map(parsed, line)))
    return tables


def test_a_running_sqlite_installation_moves_whole_to_postgresql(cellwright, postgres, tmp_path):
    workload = cellwright.api.submit("moving", "sleep 3600 # é 漢 '\"\\", gpus=1)
    cellwright.api.wait_for_phase(workload, "RUNNING")
    url = postgres.create_database(f"moved_{uuid.uuid4().hex}")
    there = ["--data-dir", tmp_path / "data", "--database-url", url]

    for arguments in (
        ["backup", tmp_path / "before", "--data-dir", cellwright.data_dir],
        ["restore", tmp_path / "before", *there],
        ["backup", tmp_path / "after", *there],
    ):
        result = cellwright.cli(*arguments)
        assert result.returncode == 0, result.stderr

    before, after = rows_of(tmp_path / "before"), rows_of(tmp_path / "after")
    reset = {"cluster_heartbeat", "cluster_installation", "scheduling_lease"}
    assert before["workloads_attempt"] and after["cluster_heartbeat"] == []
    assert {name for name in before if before[name] != after[name]} == reset
    assert stat.S_IMODE((tmp_path / "before").stat().st_mode) == 0o600
    assert json.loads((tmp_path / "data" / "state.json").read_text())["postgresql"]
