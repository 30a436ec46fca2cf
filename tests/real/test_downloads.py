"""The download steps in containers, against servers beside the API server."""

import os

import pytest

from controlplane.sandbox import programs
from controlplane.sandbox.processes import Process, free_port
from tests.real.harness.commands import run, shell
from tests.real.harness.network import HUB

ACCESS_KEY, SECRET_KEY = "reader", "a-secret-key"


@pytest.fixture
def serve(tmp_path, request):
    """Start a server on this port, and stop it after the test."""

    def start(port, *command):
        def listens():
            return bool(run("ss", "--listening", "--tcp", "--no-header", f"sport = {port}"))

        log, env = tmp_path / f"{port}.log", {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        server = Process(str(command[0]), command, log, env=env, is_ready=listens)
        request.addfinalizer(server.stop)
        server.start()
        server.wait_ready()

    return start


@pytest.fixture
def repository(serve, tmp_path):
    shell(
        """
        git init --quiet code; cd code
        printf '#!/bin/sh\\necho "trained on $(cat "$@")"\\n' >train; chmod +x train
        git add train; git -c user.name=Ada -c user.email=ada@example.com commit -qm Train
        """,
        cwd=tmp_path,
    )
    port = free_port()
    options = [f"--listen={HUB}", f"--port={port}", f"--base-path={tmp_path}", "--export-all"]
    serve(port, "git", "daemon", *options)
    return f"git://{HUB}:{port}/code"


@pytest.fixture
def s3(serve, tmp_path, kube):
    """A source of downloads, whose bucket `corpus` has the folder `shards`."""
    shards = tmp_path / "s3" / "corpus" / "shards"
    shards.mkdir(parents=True)
    (shards / "1.txt").write_text("cats ")
    (shards / "2.txt").write_text("dogs")
    port = free_port()
    options = [f"--addr={HUB}:{port}", f"--auth-key={ACCESS_KEY},{SECRET_KEY}"]
    serve(port, programs.find("rclone"), "serve", "s3", *options, tmp_path / "s3")
    keys = {"accessKeyId": ACCESS_KEY, "secretKey": SECRET_KEY}
    kube.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys}
    )
    credentials = {key: {"secretName": "s3", "secretKey": key} for key in keys}
    return {"endpointUrl": f"http://{HUB}:{port}", **credentials}


def test_a_job_reads_and_changes_what_git_and_s3_downloads_wrote(
    cellwright, cluster, disks, repository, s3
):
    disks.storage_class()
    bucket = {"name": "corpus", "folders": [{"path": "shards", "targetPath": "shards"}]}
    download = {
        "s3": [s3 | {"buckets": [bucket]}],
        "git": [{"repository": repository, "targetPath": "code"}],
    }
    job = cellwright.api.submit(
        "reader",
        "cd /workload && code/train shards/* >code/result && rm shards/1.txt",
        gpus=1,
        imagePullPolicy="IfNotPresent",
        storage={"data": {"storageSize": "1Gi", "download": download}},
    )
    cellwright.api.wait_for_phase(job, "COMPLETE", timeout=180)
    folder = disks.folder_of("reader-data")
    assert (folder / "code" / "result").read_text() == "trained on cats dogs\n"
    assert [path.name for path in (folder / "shards").iterdir()] == ["2.txt"]
