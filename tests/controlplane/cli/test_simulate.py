import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from cellwright.cli import main

TRACE = "job_id,vc,gpu_num,submit_time,duration\n1,a,8,0,600\n2,a,8,0,60\n"


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trace.csv").write_text(TRACE)
    Path("queues.csv").write_text("vc,gpus\na,8\nb,8\n")

    def run(*flags, exits=0):
        arguments = ["simulate", "trace.csv", "--queues", "queues.csv", *flags]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    return run


def test_policies_are_compared_and_the_first_ones_schedule_is_written(simulate):
    result = simulate("--compare", "private", "--schedule", "out.csv", "-o", "json")
    report = json.loads(result.stdout)
    assert (report["simulated"], report["policy"]) == (True, "shared")
    assert report["overall"]["meanDelaySeconds"] == 0
    assert report["compared"][0]["overall"]["meanDelaySeconds"] == 300
    assert [line[-5:] for line in Path("out.csv").read_text().split()[1:]] == ["0,600", ",0,60"]
    assert result.stderr == ""


def test_the_table_is_labelled_simulated(simulate):
    lines = simulate("--policy", "RESERVED").stdout.splitlines()
    assert lines[0].startswith("Simulated under the policy reserved")
    assert lines[-1].split()[:5] == ["(overall)", "16", "2", "0", "5m"]


def test_a_job_that_can_never_run_is_named(simulate):
    Path("trace.csv").write_text(f"{TRACE}3,b,64,0,1")
    assert "The first is 3: it asks for 64 GPUs, and b has 8." in simulate("-o", "html").stderr


def test_bad_input_exits_2_and_overwrites_nothing(simulate):
    assert "overwrite" in simulate("--schedule", "trace.csv", exits=2).stderr
    assert Path("trace.csv").read_text() == TRACE
    assert "not a duration" in simulate("--checkpoint", "soon", exits=2).stderr
    Path("trace.csv").write_text(f"{TRACE}3,a,x,0,1")
    assert simulate(exits=2).stderr.startswith("trace.csv:4: gpu_num: Must be a number")
