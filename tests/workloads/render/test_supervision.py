"""The supervisor as a local process, around the scripts that people write."""

import shutil
import sys

import pytest

from tests.support import wait_for
from tests.workloads.render.support import as_process, main, plan
from tests.workloads.render.test_frameworks import started

# Notes each signal that it gets, takes a moment to save, and exits with 7.
PROGRAM = """
import pathlib, signal, sys, time

def note(text):
    with open("notes", "a") as file:
        print(text, file=file)

got = []
for number in (signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: got.append(note(signal.Signals(number).name)))
pathlib.Path("started").touch()
while not got:
    time.sleep(0.01)
time.sleep(0.3)
print("last line", flush=True)
note("saved")
sys.exit(7)
"""
AFTER = "echo went on >>notes"
TRAPPED = "echo trap >>notes"
SAVED = ["SIGTERM", "saved"]
SCRIPTS = {
    "several lines": (f"train\n{AFTER}", SAVED),
    "a subshell": (f"(train; {AFTER}); {AFTER}", SAVED),
    "a nested script": (f"sh -c 'train; {AFTER}'; {AFTER}", SAVED),
    "a background job": (f"train & wait; {AFTER}", SAVED),
    "a helper that ignores it": ("(trap '' TERM; sleep 600; true) & train", SAVED),
    "a loop that reads a pipe": (f"echo a | while read line; do train; {AFTER}; done", SAVED),
    "a loop that reads its output": (
        "train | while read line; do echo $line >read; done",
        SAVED,
    ),
    "a trap on the signal": (f"trap '{TRAPPED}; exit 7' TERM; train; {AFTER}", [*SAVED, "trap"]),
    "a trap that sends another signal": (
        "train & job=$!; trap 'kill -USR1 $job; wait $job; exit $?' TERM; wait $job",
        ["SIGUSR1", "saved"],
    ),
    "a trap that passes it on": (
        "train & job=$!; trap 'kill $job; wait $job; exit $?' TERM; wait $job",
        SAVED,
    ),
    "a trap that forgets its job": (
        f"trap '{TRAPPED}; exit 7' TERM; train & wait",
        ["trap", *SAVED],
    ),
}


def stopped(folder, shell, script):
    """The program's notes, and the supervisor's exit code."""
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (folder / "train").write_text(f"#!{sys.executable}\n{PROGRAM}")
    (folder / "train").chmod(0o755)
    process = as_process(main(plan(command=[shell, "-c", script])), path=[folder])
    with started(process, cwd=folder) as pod:
        wait_for((folder / "started").exists)
        pod.terminate()
        code = pod.wait(timeout=60)
        return (folder / "notes").read_text().splitlines(), code


@pytest.mark.parametrize("shell", ["dash", "bash"])
@pytest.mark.parametrize("case", SCRIPTS)
def test_the_program_gets_one_signal_and_time_to_save(tmp_path, shell, case):
    script, notes = SCRIPTS[case]
    found, code = stopped(tmp_path, shell, script)
    assert found == notes
    assert code == 7
    if ">read" in script:
        assert (tmp_path / "read").read_text() == "last line\n"


def test_bash_cleans_up_only_once_the_program_has_saved(tmp_path):
    script = f"trap '{TRAPPED}' EXIT; train; {AFTER}"
    assert stopped(tmp_path, "bash", script) == ([*SAVED, "trap"], 7)


def test_a_log_that_the_script_redirects_has_the_last_line(tmp_path):
    assert stopped(tmp_path, "bash", f"exec > >(tee log); train; {AFTER}") == (SAVED, 7)
    assert (tmp_path / "log").read_text() == "last line\n"
