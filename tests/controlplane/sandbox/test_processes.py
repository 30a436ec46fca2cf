import os
import signal
import subprocess
import sys

import pytest

from controlplane.sandbox.errors import SandboxError
from controlplane.sandbox.processes import Process
from tests.support import wait_for
from tests.support.installation import descendants_of, living

PARENT = """
import pathlib, sys
from controlplane.sandbox.processes import Process
child = Process("child", ["sh", "-c", "sleep 600 & sleep 600"], pathlib.Path(sys.argv[1]))
child.start()
print(child.pid, flush=True)
sys.stdin.read()
"""


def test_children_and_grandchildren_die_with_a_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "child.log"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        wait_for(lambda: descendants_of(child))
        family = descendants_of(parent.pid)
        os.kill(parent.pid, signal.SIGKILL)
    wait_for(lambda: not living(family))


def test_a_child_that_ignores_the_signal_is_killed_after_its_grace(tmp_path):
    script = "trap '' TERM; echo deaf; sleep 600"
    child = Process("deaf", ["sh", "-c", script], tmp_path / "log", grace_seconds=0.1)
    child.start()
    pid = child.pid
    wait_for(lambda: child.tail() == "deaf")
    child.stop()
    assert not living([pid])


def test_a_failed_start_shows_the_end_of_the_log(tmp_path):
    command = ["sh", "-c", "echo no such flag; exit 2"]
    child = Process("etcd", command, tmp_path / "log", is_ready=lambda: False)
    child.start()
    with pytest.raises(SandboxError, match=r"(?s)etcd exited with status 2.*no such flag"):
        child.wait_ready()
    child.stop()
