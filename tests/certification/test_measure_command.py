import gzip
import json

import pytest
from click.testing import CliRunner

from cellwright.cli import main
from tests.certification.samples import NCCL


def measure(path, *flags):
    result = CliRunner().invoke(main, ["measure", str(path), "-o", "json", *flags])
    return result.exit_code, json.loads(result.stdout) if result.stdout else result.stderr


RUN_FIELDS = ("collective", "ranks", "hosts", "rows", "busBandwidthGBps", "algBandwidthGBps")
NCCL_FILES = {
    "allgather-11-columns": ("pass", [(None, 8, 1, 34, 223.39, 255.31)]),
    "alltoall-blank-redop": ("pass", [(None, 8, 1, 34, 224.31, 256.36)]),
    "allreduce-mpirun-prefix-info": ("pass", [(None, 16, 2, 30, 43.81, 23.36)]),
    "alltoall-crash-then-sendrecv": (
        "fail",
        [("alltoall", 8, 2, 0, None, None), ("sendrecv", 8, 2, 10, 9.27, 9.27)],
    ),
    "five-collectives-8gpu": (
        "pass",
        [
            ("all_reduce", 8, 1, 10, 481.66, 275.23),
            ("all_gather", 8, 1, 10, 361.80, 413.49),
            ("reduce_scatter", 8, 1, 10, 364.54, 416.62),
            ("alltoall", 8, 1, 10, 347.88, 397.58),
            ("sendrecv", 8, 1, 10, 367.02, 367.02),
        ],
    ),
}
TRAINING_FIELDS = (
    "stepLines",
    "lastStep",
    "lastCheckpointStep",
    "avgStepTimeSec",
    "avgTFLOPsPerGPU",
)
TRAINING_FILES = {
    "megatron-2023-sync-checkpoints": (20, 2000, 2000, 2.70258, None),
    "megatron-2024-tflops": (7, 140, None, 0.51655, 33.65714),
    "megatron-deepspeed-killed-while-saving": (5, 5, None, 75.04523, 149.136),
    "nemo-async-checkpoint": (3, 48, 48, 46.98, None),
}
DCGM_FILES = {  # verdict, passes, skips, failed tests, failed GPUs
    "dcgm3-table-pass.txt": ("pass", 15, 1, [], []),
    "dcgm3-table-skipped.txt": ("fail", 9, 6, [], []),
    "dcgm4-table-fail.txt": ("fail", 2, 0, ["pcie"], []),
    "dcgm3-json-pass.json": ("pass", 11, 0, [], []),
    "dcgm4-json-fail.json": ("fail", 2, 0, ["software"], [0]),
}


@pytest.mark.parametrize("name", NCCL_FILES)
def test_real_nccl_logs(shared_data, name):
    code, log = measure(shared_data / "logs" / f"nccl-{name}.log")
    runs = [tuple(run[field] for field in RUN_FIELDS) for run in log["runs"]]
    assert (log["verdict"], runs) == NCCL_FILES[name]
    assert (log["kind"], code) == ("nccl", log["verdict"] == "fail")


@pytest.mark.parametrize("name", TRAINING_FILES)
def test_real_training_logs(shared_data, name):
    code, log = measure(shared_data / "logs" / f"{name}.log")
    assert tuple(log[field] for field in TRAINING_FIELDS) == TRAINING_FILES[name]
    assert (log["kind"], log["verdict"], code) == ("training", None, 0)


@pytest.mark.parametrize("name", DCGM_FILES)
def test_real_dcgm_reports(shared_data, name):
    _, log = measure(shared_data / "logs" / name)
    counts = len(log["passedTests"]), len(log["skippedTests"])
    assert (log["verdict"], *counts, log["failedTests"], log["failedGpus"]) == DCGM_FILES[name]


@pytest.mark.parametrize(
    ("threshold", "code"),
    [
        ("busBandwidthGBps=value >= 400", 0),
        ("busBandwidthGBps=value >= 400.5", 1),
        ("goodputRatio=value > 0", 1),
        ("busbw=value > 0", 2),
        ("busBandwidthGBps=value >=", 2),
    ],
)
def test_thresholds_set_the_exit_code(tmp_path, threshold, code):
    path = tmp_path / "log.gz"
    path.write_bytes(gzip.compress(NCCL.encode()))
    assert measure(path, "--threshold", threshold)[0] == code


@pytest.mark.parametrize("data", [b"", b"\x00\xff\xfe" * 99, gzip.compress(NCCL.encode())[:-20]])
def test_an_empty_or_unreadable_log_is_bad_input(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    assert measure(tmp_path / "log")[0] == 2


def test_text_output_from_standard_input():
    result = CliRunner().invoke(main, ["measure", "-"], input=NCCL)
    assert "not judged" in result.stdout
    assert "400.0" in result.stdout
