"""SIGTERM reaches the user's program, however that was started."""

import pytest

from tests.real.harness.images import BASE, BUSYBOX, NO_SHELL, TORCH
from tests.real.jobs import (
    LONG_GRACE,
    OUT,
    SAVER,
    cancel,
    open_disk,
    output_of,
    wait_for_files,
)
from tests.support import wait_for
from tests.support.adoption import add_job

FILES = {
    "/opt/train.py": SAVER,
    "/opt/run.sh": "#!/bin/bash\nset -e\n/opt/train.py\ntouch /out/went-on\n",
}
CLEAN_UP = "trap '[ -e /out/saved-0 ] || touch /out/went-on' EXIT"
PLAIN_JOB = {
    "containers": [{"name": "main", "command": ["sh", "-c"], "args": ["cd /opt; python train.py"]}]
}
WAYS = {
    "a plain command": {"entrypoint": "python /opt/train.py --loader"},
    "a command with no shell": {"command": ["python", "/opt/train.py"]},
    "several lines": {"entrypoint": "cd /opt\necho go\npython train.py\ntouch /out/went-on"},
    "a pipeline": {"entrypoint": "python /opt/train.py 2>&1 | tee /out/log"},
    "the end of a pipeline": {"entrypoint": "tail -f /dev/null | python /opt/train.py"},
    "a shell's shebang": {"entrypoint": "#!/bin/bash\nset -eu\n/opt/train.py\ntouch /out/went-on"},
    "another shebang": {"entrypoint": SAVER},
    "a script in the image": {"command": ["/opt/run.sh"]},
    "the image's own user": {"entrypoint": "/opt/run.sh; touch /out/went-on", "dangerous": True},
    "an exit trap": {"entrypoint": f"#!/bin/bash\n{CLEAN_UP}\n/opt/train.py; touch /out/went-on"},
    "a plain Job": {"job": {"spec": {"template": {"spec": PLAIN_JOB}}}},
}


def start(api, image, **spec):
    spec = {"entrypoint": None, "mounts": OUT, "terminationGracePeriod": LONG_GRACE, **spec}
    return api.submit("train", image=image, **spec)


@pytest.mark.parametrize("way", WAYS)
def test_a_cancelled_program_saves_and_its_pod_ends_with_its_code(cellwright, images, disks, way):
    api, out = cellwright.api, open_disk(disks)
    job = start(api, images.derive(BASE, FILES), **WAYS[way])
    wait_for_files(out, "started-0")
    (pod,) = cancel(api, job)["status"]["pods"]
    assert (out / "saved-0").read_text() == "saved"
    assert not (out / "went-on").exists()
    assert pod["exitCode"] == 7
    if way == "a pipeline":
        assert (out / "log").read_text() == "saving\nsaved\n"


@pytest.mark.parametrize("image", [BASE, BUSYBOX])
def test_a_program_with_no_handler_stops_at_once(cellwright, disks, image):
    api, out = cellwright.api, open_disk(disks)
    job = start(api, image, entrypoint="touch /out/started; while true; do sleep 3600; done")
    wait_for_files(out, "started")
    assert cancel(api, job)["status"]["pods"][0]["exitCode"] == 143


def test_a_script_keeps_its_own_trap(cellwright, disks):
    api, out = cellwright.api, open_disk(disks)
    script = "trap 'sleep 1; touch /out/saved; exit 5' TERM; touch /out/started; sleep 3600"
    job = start(api, BASE, entrypoint=script)
    wait_for_files(out, "started")
    assert cancel(api, job)["status"]["pods"][0]["exitCode"] == 5
    assert (out / "saved").exists()


LAUNCHERS = {
    "torchrun": (TORCH, "torch", "torchrun /opt/train.py"),
    "mpirun": (BASE, "mpi", "mpirun --bind-to none python /opt/train.py"),
    "mpirun of a script": (BASE, "mpi", "mpirun --bind-to none sh -c '/opt/train.py; true'"),
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_every_rank_has_time_to_save(cellwright, images, disks, launcher):
    api, out = cellwright.api, open_disk(disks)
    base, framework, entrypoint = LAUNCHERS[launcher]
    # Longer than mpirun would wait, had it been signalled itself.
    env = [{"name": "SAVE_SECONDS", "value": "4"}, {"name": "EXIT_CODE", "value": "0"}]
    job = start(
        api,
        images.derive(base, FILES),
        framework=framework,
        entrypoint=entrypoint,
        env=env,
        replicas=2,
        gpusPerReplica=2,
    )
    wait_for_files(out, "started-*", 4)
    cancel(api, job)
    assert [(out / f"saved-{rank}").read_text() for rank in range(4)] == ["saved"] * 4


def test_a_deleted_pod_that_exits_with_0_has_not_completed(cellwright, kube, images, disks):
    api, out = cellwright.api, open_disk(disks)
    env = [{"name": "EXIT_CODE", "value": "0"}, {"name": "SAVE_SECONDS", "value": "0"}]
    job = start(api, images.derive(BASE, FILES), command=["/opt/train.py"], env=env)
    wait_for_files(out, "started-0")
    (pod,) = kube.pods(job["metadata"]["uid"])
    kube.delete("Pod", pod["metadata"]["name"])
    wait_for(lambda: api.refresh(job)["status"]["attempts"] == 2, "a second attempt")
    assert (out / "saved-0").exists()


@pytest.mark.parametrize("adopted", [False, True])
def test_a_borrower_that_ignores_the_signal_is_killed_when_its_capped_grace_ends(
    cellwright, kube, adopted
):
    api, deaf = cellwright.api, "trap '' TERM; sleep 3600"
    api.change_settings(scheduling={"borrowerGracePeriod": "2s"})
    api.add_queue("owner", namespaces=["default"], quota=[{"gpus": 16}])
    if adopted:
        pod = {"container": {"image": BASE}, "terminationGracePeriodSeconds": 3600}
        marks = {"cellwright/queue": "default"}
        add_job(kube, "borrower", deaf, labels=marks, pod=pod, parallelism=2, completions=2)
    else:
        api.submit("borrower", deaf, gpus=16, terminationGracePeriod=LONG_GRACE)
    (borrower,) = wait_for(lambda: api.items("workloads/", name="borrower"))
    api.wait_for_phase(borrower, "RUNNING")
    owner = api.wait_for_phase(api.submit("owner", queue="owner", gpus=16), "RUNNING")
    api.wait_for_phase(borrower, "PENDING")
    assert not adopted or not kube.get("Job", "borrower")["status"].get("failed")
    cancel(api, borrower)
    cancel(api, owner)


def test_the_supervisor_leaves_variables_and_signals_as_they_were(cellwright):
    show = "import os, signal; print(repr(os.environ['a.b']), signal.getsignal(2).__name__)"
    env = [{"name": "a.b", "value": "x = *\ny"}]
    output = output_of(cellwright.api, None, command=["python", "-c", show], env=env)
    assert output == "'x = *\\ny' default_int_handler\n"


@pytest.mark.parametrize("spec", [{}, {"command": ["/bin/echo", "no shell"], "dangerous": True}])
def test_an_image_with_no_shell_runs(cellwright, spec):
    assert output_of(cellwright.api, None, image=NO_SHELL, **spec) == "no shell\n"
