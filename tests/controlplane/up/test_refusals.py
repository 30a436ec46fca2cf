"""What `cellwright up` refuses before it starts anything."""

import socket
import subprocess

import pytest

from controlplane.sandbox.processes import free_port
from controlplane.up.data_dir import DataDir, State
from tests.support.installation import CELLWRIGHT, user_env


@pytest.fixture
def refusal(tmp_path):
    (tmp_path / "kubeconfig").touch()

    def run(*flags):
        result = subprocess.run(
            [*CELLWRIGHT, "up", "--data-dir", tmp_path, "--port=0", *flags],
            env=user_env(),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 2, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return run


def test_a_busy_port(refusal):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        message = refusal(f"--port={port}")
    assert f"port {port}: address already in use. Choose another with --port" in message


def test_a_folder_that_another_up_is_using(refusal, tmp_path):
    with DataDir(tmp_path).locked():
        assert f"is already using {tmp_path}" in refusal()


CHANGES = {
    "the demo to a real cluster": (State(sandbox=True), ["--kubeconfig=kubeconfig"], "a sandbox"),
    "a forgotten kubeconfig": (State(sandbox=False), [], "Give its --kubeconfig"),
    "a forgotten database": (State(sandbox=True, postgresql=True), [], "Give its --database-url"),
}


@pytest.mark.parametrize(("state", "flags", "message"), CHANGES.values(), ids=CHANGES)
def test_a_folder_keeps_its_use(refusal, tmp_path, state, flags, message):
    DataDir(tmp_path).save(state)
    assert message in refusal(*flags)


def test_a_size_for_a_real_cluster(refusal):
    assert "for the sandbox only" in refusal("--kubeconfig=kubeconfig", "--nodes=h100=2")


def test_a_database_that_does_not_answer(refusal):
    url = f"postgresql://cellwright:hunter2@127.0.0.1:{free_port()}/cellwright"
    message = refusal("--kubeconfig=kubeconfig", f"--database-url={url}")
    assert "Cannot open the database" in message
    assert "hunter2" not in message
