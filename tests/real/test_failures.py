"""A failure is told in one sentence, with the line that matters."""

import re

import pytest

from tests.real.harness.images import BASE, TORCH
from tests.real.jobs import LONG_GRACE, OUT, open_disk
from tests.support import wait_for
from tests.support.webhooks import sidecar_injector

# The header of a program for a processor that no kernel runs.
FOREIGN = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02\x00\xff\x7f" + bytes(100)
CASES = {
    "a long log": ({"entrypoint": "seq 5000; exit 3"}, r"exited with code 3: 5000\.$"),
    "an exception": (
        {"command": ["python", "-c", "print('step 1'); {}['lr']"]},
        r"exited with code 1: KeyError: 'lr'\.$",
    ),
    "not root": (
        {"entrypoint": "mkdir /checkpoints"},
        r"code 1: mkdir: .*Permission denied\. It runs as a user that is not root",
    ),
    "no such program in a script": (
        {"entrypoint": "torchrun train.py"},
        r"code 127: .*torchrun: not found\. The image has no such program",
    ),
    "no such command": (
        {"command": ["torchrun", "train.py"]},
        r"code 127: .*torchrun.*\. The image has no such program",
    ),
    "another architecture": (
        {"entrypoint": "/opt/foreign"},
        r"code 126: .*Exec format error\. The image or the program is built for another",
    ),
    "a command of another architecture": (
        {"command": ["/opt/foreign"]},
        r"code 126: .*Exec format error\. The image or the program is built for another",
    ),
}
CRASH = """
import os, time, torch, torch.distributed as group
group.init_process_group("gloo")
group.barrier()
if group.get_rank() == 1:
    raise ValueError("batch 17 has no labels")
if os.environ.get("WAITS"):
    group.all_reduce(torch.ones(1))
time.sleep(3600)
"""


@pytest.mark.parametrize("case", CASES)
def test_the_message_has_the_pod_the_code_and_the_cause(cellwright, images, case):
    spec, wanted = CASES[case]
    image = images.derive(BASE, {"/opt/foreign": FOREIGN})
    job = cellwright.api.submit("train", **{"entrypoint": None, "image": image, **spec})
    status = cellwright.api.wait_for_phase(job, "FAILED")["status"]
    (pod,) = status["pods"]
    assert status["message"].startswith(f"Pod {pod['name']} on {pod['node']} ")
    assert re.search(wanted, status["message"]), status["message"]
    assert "\n" not in status["message"] + pod["message"] and status["attempts"] == 1


def test_an_image_for_another_architecture_is_named_as_such(cellwright, images):
    image = images.derive(BASE, {"/usr/bin/dash": FOREIGN})
    job = cellwright.api.submit("train", "true", image=image)
    message = cellwright.api.wait_for_phase(job, "FAILED")["status"]["message"]
    assert "built for another processor architecture" in message


@pytest.mark.parametrize("waits", ["", "for its peer"])
def test_one_ranks_crash_ends_the_gang_with_that_ranks_exception(cellwright, images, waits):
    job = cellwright.api.submit(
        "train",
        "torchrun /opt/train.py",
        image=images.derive(TORCH, {"/opt/train.py": CRASH}),
        framework="torch",
        replicas=2,
        env=[{"name": "WAITS", "value": waits}],
        terminationGracePeriod=LONG_GRACE,
    )
    message = cellwright.api.wait_for_phase(job, "FAILED")["status"]["message"]
    assert "[rank1]: ValueError: batch 17 has no labels" in message
    if not waits:
        assert re.fullmatch(
            r"Pod train-\w+-1-1-\w+ on node. exited with code 1: .*labels\.", message
        )


def test_a_gang_that_has_failed_is_not_running_while_its_other_pods_stop(cellwright, kube, disks):
    script = """
        trap "" TERM
        [ "$JOB_COMPLETION_INDEX" = 0 ] || until [ -e /out/deaf ]; do sleep 0.1; done
        [ "$JOB_COMPLETION_INDEX" = 0 ] || exit 3
        touch /out/deaf; until [ -e /out/stop ]; do sleep 0.1; done
    """
    out, spec = open_disk(disks), {"mounts": OUT, "terminationGracePeriod": LONG_GRACE}
    job = cellwright.api.submit("train", script, replicas=2, **spec)
    status = cellwright.api.wait_for_phase(job, "TERMINATING")["status"]
    assert "exited with code 3" in status["message"]
    assert "Running" in (pod["status"]["phase"] for pod in kube.pods(job["metadata"]["uid"]))
    (out / "stop").touch()
    cellwright.api.wait_for_phase(job, "FAILED")


@pytest.mark.parametrize(("code", "phase"), [(0, "COMPLETE"), (3, "FAILED")])
def test_an_injected_sidecar_does_not_hold_the_gpus(cellwright, kube, tmp_path, code, phase):
    stays = 'trap "exit 9" TERM; sleep 3600 & wait'
    sidecar = {"name": "proxy", "image": BASE, "command": ["sh", "-c", stays]}
    with sidecar_injector(kube, tmp_path, sidecar):
        job = cellwright.api.submit("train", f"exit {code}", gpus=8)
        status = cellwright.api.wait_for_phase(job, phase)["status"]
    assert [pod["exitCode"] for pod in status["pods"]] == [code]
    wait_for(lambda: not kube.pods(job["metadata"]["uid"]), "the sidecar to be stopped")
