"""`cellwright measure` on small logs of our own, in the layouts that real programs print."""

import json

import pytest
from click.testing import CliRunner

from cellwright.cli import main


def measure(text):
    result = CliRunner().invoke(main, ["measure", "-", "-o", "json"], input=text)
    log = json.loads(result.stdout)
    assert result.exit_code == (log["verdict"] == "fail")
    return log


def nccl(columns, rows, hosts=("a", "a"), collective=None):
    """One run of nccl-tests. Recent versions name the collective before and after it."""
    lines = [
        "# nThread 1 nGpus 1 minBytes 1 maxBytes 2048 step: 2(factor)",
        *(f"#  Rank {n} Pid 7 on {host} device 0 [0x01] GPU" for n, host in enumerate(hosts)),
        f"# size count type {columns}",
        "# (B) (elements) (us) (GB/s) (GB/s)",
        *rows,
        "# Out of bounds values : 0 OK",
        "# Avg bus bandwidth : 1.5",
    ]
    if collective:
        marker = "# Collective test {}: " + f"{collective}_perf"
        lines = [marker.format("starting"), *lines, marker.format("concluded")]
    return "\n".join([*lines, ""])


OLD = "time algbw busbw error time algbw busbw error"
NEW = "redop root time algbw busbw #wrong time algbw busbw #wrong"


def collective(name, bus):
    row = f"2048 256 double sum -1 5.0 {bus / 2} {bus} 0 5.0 1.0 1.0 N/A"
    return nccl(NEW, [row], "ab", name)


EMPTY_ROW = "0 0 float 2.5 0.00 0.00 N/A 2.5 0.00 0.00 N/A"
UNCHECKED_ROW = "2048 512 float 1.2e+06 40.00 35.00 N/A 1.2e+06 41.00 36.00 N/A"
ROUNDED_ROW = "2048 512 float sum 9.0 12.00 18.00 4e-07 9.0 12.50 19.00 4e-07"
CRASHED = collective("alltoall", 1).partition("2048 256")[0] + (
    "b: Test NCCL failure common.cu:9 'the peer went away'\n"
    " .. b pid 7: Test failure common.cu:10\n"
)
RUN_FIELDS = ("collective", "ranks", "hosts", "rows", "busBandwidthGBps", "algBandwidthGBps")
NCCL_LOGS = {
    "size 0 repeated, and validation off": (
        nccl(OLD, [EMPTY_ROW, EMPTY_ROW, UNCHECKED_ROW]),
        "pass",
        [(None, 2, 1, 3, 35, 40)],
    ),
    "a blank operation and no root": (
        nccl(f"redop {OLD}", [EMPTY_ROW, UNCHECKED_ROW]),
        "pass",
        [(None, 2, 1, 2, 35, 40)],
    ),
    "rounding error is no wrong value": (
        nccl(f"redop {OLD}", [ROUNDED_ROW], "aabb"),
        "pass",
        [(None, 4, 2, 1, 18, 12)],
    ),
    "collectives are not averaged together": (
        collective("all_reduce", 300) + collective("reduce_scatter", 200),
        "pass",
        [("all_reduce", 2, 2, 1, 300, 150), ("reduce_scatter", 2, 2, 1, 200, 100)],
    ),
    "a good run does not hide a crashed one": (
        CRASHED + collective("sendrecv", 8),
        "fail",
        [("alltoall", 2, 2, 0, None, None), ("sendrecv", 2, 2, 1, 8, 4)],
    ),
}


@pytest.mark.parametrize(("text", "verdict", "runs"), NCCL_LOGS.values(), ids=NCCL_LOGS)
def test_nccl(text, verdict, runs):
    log = measure(text)
    assert (log["kind"], log["verdict"]) == ("nccl", verdict)
    assert [tuple(run[field] for field in RUN_FIELDS) for run in log["runs"]] == runs


def test_debug_lines_under_mpirun_name_the_transport_and_are_no_rows():
    debug = [
        "a:7:7 [0] NCCL INFO Using network Some Fabric",
        "a:7:7 [0] NCCL INFO Channel 00/02 : 0 1 2 3",
        "b:7:7 [1] NCCL INFO Using network Some Fabric",
    ]
    text = nccl(f"redop {OLD}", [*debug, ROUNDED_ROW], "ab")
    log = measure("".join(f"[1,0]<stdout>:{line}\n" for line in text.splitlines()))
    (run,) = log["runs"]
    assert (log["transports"], run["rows"], run["busBandwidthGBps"]) == (["Some Fabric"], 1, 18)


def step(number, ms, more=""):
    timing = f"elapsed time per iteration (ms): {ms}"
    return f" iteration {number:6}/  900 | {timing} | lm loss: 2.5E+00 | {more}\n"


def save(number):
    saving = f"checkpoint at iteration {number:6} to /ckpt\n"
    return f"saving {saving}  successfully saved {saving}"


MEGATRON_WITH_SAVES = (
    "using world size: 2, data-parallel-size: 2\n"
    "  no_load_checkpoint .......... False\n"
    f"{step(10, 9000)}{step(20, 2000)}"
    " validation loss at iteration 20 | lm loss value: 2.4E+00 |\n"
    f"{save(20)}    save-checkpoint ........: (1400.00, 1500.00)\n"
    f"{step(30, 3000)}"
    f"{save(30)}    save-checkpoint ........: (2400.00, 2500.00)\n"
    f"{save(30)}"  # the run's last save repeats a step, and has no timer
)
MEGATRON_WITH_TIMES = "".join(
    f" [2030-01-01 00:00:{at}]" + step(at, ms, f"throughput per GPU (TFLOP/s/GPU): {speed} |")
    for at, ms, speed in [(10, 4000, 100), (20, 1000, 400), (30, 1000, 400)]
)
DEEPSPEED_KILLED = (
    f"w1:{step(1, 8000, 'TFLOPs: 90.0 |')}"
    "w0: [2030-01-01 00:00:09,000] [INFO] epoch=0/micro_step=7/global_step=7, speed=3\n"
    f"w1:{step(2, 6000, 'TFLOPs: 110.0 |')}"
    "w0: saving checkpoint at iteration      2 to /ckpt\n"
    "w1: [2030-01-01 00:00:20,000] [ERROR] the launcher was killed\n"
)


def nemo_step(number, seconds):
    """NeMo counts iterations within the epoch, so the step is `global_step`."""
    figures = f"reduced_train_loss: 3.5 | train_step_timing in s: {seconds}"
    return f"Training epoch 1, iteration {number - 20}/99 | global_step: {number} | {figures}\n"


NEMO_ASYNC = (
    f"{nemo_step(21, 9)}"
    "[NeMo I 2030-01-01 00:00:10 saver:1] Scheduled async checkpoint save for /ckpt\n"
    f"{nemo_step(22, 4)}"
    "[NeMo I 2030-01-01 00:00:15 saver:2] Async checkpoint save for step 22 "
    "finalized successfully.\n"
    f"{nemo_step(23, 5)}"
)
TRAINING_FIELDS = (
    "stepLines",
    "lastStep",
    "lastCheckpointStep",
    "checkpointSaveTimeSec",
    "avgStepTimeSec",
    "avgTFLOPsPerGPU",
)
TRAINING_LOGS = {
    "Megatron's save timers and validation lines": (MEGATRON_WITH_SAVES, (3, 30, 30, 4, 2.5, None)),
    "Megatron's own times and throughput": (MEGATRON_WITH_TIMES, (3, 30, None, 0, 1, 300)),
    "DeepSpeed, killed while saving": (DEEPSPEED_KILLED, (2, 2, None, 0, 6, 100)),
    "NeMo, saving in the background": (NEMO_ASYNC, (3, 23, 22, 0, 4.5, None)),
}


@pytest.mark.parametrize(("text", "expected"), TRAINING_LOGS.values(), ids=TRAINING_LOGS)
def test_training(text, expected):
    log = measure(text)
    assert (log["kind"], log["verdict"]) == ("training", None)
    assert tuple(log[field] for field in TRAINING_FIELDS) == expected


def table(version, **sections):
    """A report of `dcgmi diag`. Each section is a list of (name, result) rows."""
    metadata = [("DCGM Version", version), ("GPU Device IDs Detected", "abcd,abcd")]
    border = f"+{'-' * 27}+{'-' * 24}+"
    lines = [border, f"| {'Diagnostic':26}| {'Result':23}|", border.replace("-", "=")]
    for section, rows in {"Metadata": metadata, **sections}.items():
        lines.append(f"+{f'-----  {section}  ':-<27}+{'-' * 24}+")
        lines += [f"| {name:26}| {result:23}|" for name, result in rows]
    return "\n".join([*lines, border, "Successfully ran diagnostic for group.", ""])


def report(title, **categories):
    listed = [{"category": name, "tests": tests} for name, tests in categories.items()]
    return json.dumps({title: {"test_categories": listed}}, indent="\t")


INSTALLED = [("Denylist", "Pass"), ("Persistence Mode", "Pass")]
DCGM3_PASSED = table(
    "3.1.0",
    Deployment=INSTALLED,
    Hardware=[("GPU Memory", "Pass - All"), ("Diagnostic", "Pass - All")],
    Stress=[("EUD Test", "Skip - All")],
)
DCGM3_SKIPPED = table("3.1.0", Deployment=INSTALLED, Hardware=[("GPU Memory", "Skip - All")])
WRAPPED_WARNING = [("Warning", "The helper process st"), ("", "opped too soon.")]
DCGM4_FAILED = table(
    "4.0.0",
    Hardware=[("memory", "Pass"), ("", "GPU0: Pass")],
    Integration=[("pcie", "Fail"), *WRAPPED_WARNING, ("", "GPU0: Pass")],
)
PASSED = {"results": [{"status": "Pass"}]}
WARNED = {"status": "Fail", "warnings": [{"error_id": 1, "warning": "A setting is off."}]}
GPU_FAILED = {
    "results": [{"entity_group": "GPU", "entity_id": 3, **WARNED}],
    "test_summary": WARNED,
}
DCGM3_JSON = report(
    "DCGM GPU Diagnostic",
    Deployment=[{"name": "Denylist", **PASSED}],
    Hardware=[{"name": "GPU Memory", "results": [{"gpu_ids": "0", "status": "Pass"}]}],
)
DCGM4_JSON = report(
    "DCGM Diagnostic",
    Deployment=[{"name": "software", **GPU_FAILED}],
    Hardware=[{"name": "memory", **PASSED}],
)
DCGM_LOGS = {  # verdict, passes, skips, failed tests, failed GPUs
    "a test named Diagnostic, and a skip": (DCGM3_PASSED, ("pass", 4, 1, [], [])),
    "two tables with no hardware test": (DCGM3_SKIPPED * 2, ("fail", 2, 1, [], [])),
    "a test fails though each GPU passes": (DCGM4_FAILED, ("fail", 1, 0, ["pcie"], [])),
    "JSON of version 3": (DCGM3_JSON, ("pass", 2, 0, [], [])),
    "JSON of version 4": (DCGM4_JSON, ("fail", 1, 0, ["software"], [3])),
}


@pytest.mark.parametrize(("text", "expected"), DCGM_LOGS.values(), ids=DCGM_LOGS)
def test_dcgm(text, expected):
    log = measure(text)
    counts = len(log["passedTests"]), len(log["skippedTests"])
    assert (log["verdict"], *counts, log["failedTests"], log["failedGpus"]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DCGM4_FAILED, "pcie test failed: The helper process stopped too soon."),
        (DCGM4_JSON, "software test failed on GPU 3: A setting is off."),
    ],
    ids=["wrapped in mid-word", "repeated in the summary"],
)
def test_a_dcgm_failure_gives_its_message_whole_and_once(text, message):
    assert measure(text)["message"] == f"DCGM's {message}"
