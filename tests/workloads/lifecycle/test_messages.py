"""The line that a failure's message quotes, and the hint after it."""

import pytest

from workloads.lifecycle.excerpts import error_line
from workloads.lifecycle.exits import describe_exit

TRACE = 'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\n    main()\n'
TORCHRUN = (
    "W0102 api.py:900] Sending process 12 closing signal SIGTERM\n"
    "E0102 api.py:874] failed (exitcode: {}) local_rank: 1 (pid: 13) of binary: python\n"
    f"{TRACE}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\n"
)
RULE = "-" * 74
LINES = {
    "nothing": ("", ""),
    "the last line": ("one\ntwo\n\n", "two"),
    "an exception before warnings": (f"{TRACE}KeyError: 'a'\nwandb: done\n", "KeyError: 'a'"),
    "one at shutdown": (f"OSError: a\nException ignored in: f\n{TRACE}TypeError: b", "OSError: a"),
    "the last of a chain": (f"OSError: a\n{TRACE}ValueError: b\n", "ValueError: b"),
    "an old exception is forgotten": ("OSError: a\n" + "step\n" * 40 + "gave up", "gave up"),
    "a complaint before a goodbye": ("cp: cannot stat 'a'\nbye", "cp: cannot stat 'a'"),
    "a progress bar in colour": ("10%\r20%\r\x1b[31mfatal: no space\x1b[0m", "fatal: no space"),
    "under torchrun": (
        f"[rank1]: {TRACE}[rank1]: ValueError: b\n"
        f"[rank0]: RuntimeError: Connection closed by peer\n{TORCHRUN.format(1)}",
        "[rank1]: ValueError: b",
    ),
    "killed under torchrun": (
        f"step 9\n{TORCHRUN.format(-9)}",
        "A rank failed (exitcode: -9) local_rank: 1",
    ),
    "under mpirun": (
        f"no input\n{RULE}\nmpirun detected that one or more processes exited\n{RULE}\n",
        "no input",
    ),
    "killed under mpirun": (
        f"step\n{RULE}\nmpirun noticed that process rank 3 on node a exited on signal 9 (Killed).\n"
        f"{RULE}\n",
        "process rank 3 on node a exited on signal 9 (Killed)",
    ),
    "a very long line": ("x" * 5000, "x" * 299 + "…"),
}


@pytest.mark.parametrize(("output", "line"), LINES.values(), ids=LINES)
def test_the_line_that_matters(output, line):
    assert error_line(output) == line


HINTS = {
    "the node's OOM killer": ({"exitCode": 137, "reason": "OOMKilled"}, "limits.memory"),
    "SIGKILL": ({"exitCode": 137, "message": "step 9"}, "may have run out of memory"),
    "a GPU": ({"message": "torch.OutOfMemoryError: CUDA out of memory."}, "smaller batch"),
    "shared memory": ({"message": "RuntimeError: killed by signal: Bus error."}, "shmSize"),
    "not root": ({"message": "PermissionError: [Errno 13] Permission denied: '/w'"}, "not root"),
    "no program": ({"exitCode": 127}, "no such program"),
    "another processor": ({"message": "exec /bin/sh: exec format error"}, "architecture"),
}


@pytest.mark.parametrize(("exit_", "hint"), HINTS.values(), ids=HINTS)
def test_the_usual_causes_have_a_hint(exit_, hint):
    assert hint in describe_exit({"exitCode": 1, **exit_}, as_default_user=True)


OTHERS = ["git@a.test: Permission denied (publickey)", "OSError: /opt/env/a: No such file"]


@pytest.mark.parametrize("line", OTHERS)
def test_other_failures_have_none(line):
    said = describe_exit({"exitCode": 1, "message": line}, as_default_user=True)
    assert said == f"exited with code 1: {line}."


def test_root_is_not_told_that_it_is_not_root():
    assert describe_exit({"exitCode": 1, "message": "Permission denied"}).endswith("denied.")
