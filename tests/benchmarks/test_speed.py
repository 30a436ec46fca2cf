"""That the speed benchmarks can fail. Their figures come from running them."""

import json
import sys

import pytest

from benchmarks import race, scale
from benchmarks.harness import usage
from benchmarks.harness.bindings import Bindings
from benchmarks.harness.cluster import BenchmarkFailed
from benchmarks.harness.report import Target, conclude
from controlplane.sandbox.processes import Process
from tests.support.waiting import wait_for


def test_the_burst_fills_the_cluster_exactly():
    assert len(race.BURST) * len(race.QUEUES) == 400
    assert sum(pods * gpus for pods, gpus in race.BURST) * len(race.QUEUES) == race.NODES * 8


def test_a_gang_is_not_done_until_its_last_pod_is_bound():
    bindings = Bindings()
    bindings.note("w1-abc-0")
    bindings.note("w11-abc-0")
    with pytest.raises(BenchmarkFailed, match="among them w1"):
        bindings.wait_for({"w1": 2, "w11": 1}, seconds=0)
    bindings.note("w1-abc-1")
    assert bindings.wait_for({"w1": 2, "w11": 1}, seconds=0) > bindings.wait_for({"w11": 1})


@pytest.mark.parametrize(
    ("figure", "value"),
    [
        ("submitAcceptedMs", 21),
        ("submitBoundMs", 101),
        ("resyncSeconds", 31),
        ("rssMiB", 2049),
        ("idleWrites", 1),
        ("idleCores", 0.11),
    ],
)
def test_each_figure_of_the_scale_run_can_miss_its_target(figure, value):
    small = {"nodes": 128, "submitAcceptedMs": 10, "submitBoundMs": 50, "resyncSeconds": 3}
    small |= {"rssMiB": 1000, "idleWrites": 0, "idleCores": 0.02}
    targets = scale.judge(small, small | {"nodes": 1280, figure: value})
    assert [target.name.split(",")[0] for target in targets if not target.met] == [figure]


def test_a_missed_target_fails_the_command(capsys):
    with pytest.raises(SystemExit, match="1"):
        conclude({}, [Target("near", 2.5, 2.5), Target("far", 2.51, 2.5)], as_json=True)
    assert [each["met"] for each in json.loads(capsys.readouterr().out)["targets"]] == [True, False]


def test_a_process_is_counted_with_its_children(tmp_path):
    child = "held = b'x' * 2**26; print('full', flush=True)\nwhile True: pass"
    process = Process(
        "sh", ["sh", "-c", '"$0" -c "$1"; :', sys.executable, child], tmp_path / "log"
    )
    process.start()
    try:
        wait_for(lambda: "full" in process.tail())
        assert usage.memory_mib([process], "Rss")["sh"] > 64
        wait_for(lambda: usage.cpu_seconds([process])["sh"] > 0)
    finally:
        process.kill()
