"""The rendered commands really run, against servers on loopback."""

import base64
import json
import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from controlplane.sandbox.processes import free_port
from scheduling.engine import Taint
from scheduling.pod_templates import required_terms
from tests.support import wait_for
from tests.support.servers import require_program
from tests.workloads.render.support import (
    AWKWARD,
    IDENTITY,
    NVIDIA,
    as_process,
    facts,
    nodes,
    plan,
    refusals,
)
from workloads.render import render_download
from workloads.render.downloads import SCRATCH

SECRETS = {
    "s3": {"id": "reader", "key": "s3cret$$key"},
    "git": {"user": "ada\n", "token": "t0ken$(id)\n"},  # as `echo | base64` leaves them
}
S3_KEYS = {
    "accessKeyId": {"secretName": "s3", "secretKey": "id"},
    "secretKey": {"secretName": "s3", "secretKey": "key"},
}
GIT_KEYS = {
    "username": {"secretName": "git", "secretKey": "user"},
    "token": {"secretName": "git", "secretKey": "token"},
}
ODD_NAME = AWKWARD.replace("\n", "")
BUCKET = ["top.txt", "set/a.csv", "set/b.txt", "set/deep/c.csv", ODD_NAME]


def data(**download):
    return {"data": {"storageSize": "1Gi", "download": download}}


def pod_of(storage, given=None, **spec):
    (job,) = render_download(plan(given, storage=storage, **spec), IDENTITY)
    return job["spec"]["template"]["spec"]


def steps(pod):
    return [*pod.get("initContainers", []), *pod["containers"]]


def files_in(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path) for path in found if ".git" not in path.parts}


@pytest.fixture
def download(tmp_path):
    """Runs the pod's containers in turn, and gives the volume and all that they printed."""
    rclone = require_program("rclone")

    def run(storage, given=None, **spec):
        volume, scratch = tmp_path / "volume", tmp_path / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        for folder in (volume, scratch):
            folder.mkdir(exist_ok=True)
        swaps = {SCRATCH: scratch, "/workload": volume, "/hf_cache": volume}
        log = ""
        for step in steps(pod_of(storage, given, **spec)):
            process = as_process(step, swaps=swaps, path=[rclone.parent], secrets=SECRETS)
            done = subprocess.run(**process, cwd=scratch, capture_output=True, text=True)
            log += done.stdout + done.stderr
            if done.returncode:
                raise subprocess.CalledProcessError(done.returncode, step["name"], log)
        assert not list(tmp_path.rglob("pwned"))
        return volume, log

    return run


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    root, port = tmp_path_factory.mktemp("s3"), free_port()
    for name in BUCKET:
        (root / "bucket" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "bucket" / name).write_text(name)
    options = [f"--addr=127.0.0.1:{port}", "--auth-key={id},{key}".format(**SECRETS["s3"])]
    command = [require_program("rclone"), "--config=", "-q", "serve", "s3", *options, root]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as server:
        try:
            wait_for(listens, "the S3 server")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def from_s3(url, keys=S3_KEYS, **bucket):
    return data(s3=[{"endpointUrl": url, **keys, "buckets": [{"name": "bucket", **bucket}]}])


def test_files_and_folders_come_from_s3(download, s3):
    storage = from_s3(
        s3,
        files=[
            {"path": "top.txt", "targetPath": "a/renamed.txt"},
            {"path": "set/a.csv", "targetPath": "into/"},
            {"path": ODD_NAME, "targetPath": AWKWARD},
        ],
        folders=[
            {"path": "set", "targetPath": "all"},
            {"path": "set", "targetPath": "shallow", "glob": "*.csv"},
            {"path": "/set/", "targetPath": "deep", "glob": "**/*.csv"},
        ],
    )
    volume, log = download(storage)
    assert files_in(volume) == {
        *("a/renamed.txt", "into/a.csv", AWKWARD),
        *("all/a.csv", "all/b.txt", "all/deep/c.csv"),
        *("shallow/a.csv", "deep/a.csv", "deep/deep/c.csv"),
    }
    assert (volume / AWKWARD).read_text() == ODD_NAME
    assert SECRETS["s3"]["key"] not in log + json.dumps(pod_of(storage))


def test_a_path_that_the_bucket_lacks_fails_the_download(download, s3):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        download(from_s3(s3, files=[{"path": "absent.txt"}]))
    assert "absent.txt" in failure.value.output


def test_a_private_bucket_needs_its_credentials(download, s3):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        download(from_s3(s3, {}, files=[{"path": "top.txt"}]))
    assert failure.value.cmd == "1-s3"


def git(repository, *words):
    author = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", repository, *author, *words], text=True).strip()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """main has two commits, and a branch with an awkward name has a third."""
    path = tmp_path_factory.mktemp("git") / "code.git"
    (path / "src").mkdir(parents=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    git(path, "config", "uploadpack.allowFilter", "true")
    for version in ("one", "two", "three"):
        (path / "README").write_text(version)
        (path / "src" / "run.sh").write_text(version)
        (path / "src" / "run.sh").chmod(0o755)
        git(path, "add", ".")
        git(path, "commit", "--quiet", "-m", version)
    git(path, "update-ref", "refs/heads/-$(id)'x", "HEAD")
    git(path, "reset", "--quiet", "--hard", "HEAD~")
    return path


@pytest.fixture(scope="module")
def private_url(repository):
    """The repository behind HTTP basic authentication."""
    password = ":".join(each.strip() for each in SECRETS["git"].values())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (
                self.headers["Authorization"]
                != f"Basic {base64.b64encode(password.encode()).decode()}"
            ):
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(repository.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "PATH_INFO": path,
                "QUERY_STRING": query,
            }
            reply = subprocess.check_output(["git", "http-backend"], input=body, env=env)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/code.git"
        server.shutdown()


def test_the_commit_is_checked_out_and_the_token_is_left_nowhere(download, repository, private_url):
    first = git(repository, "rev-parse", "HEAD~")
    source = {"repository": private_url, "commit": first[:10], "targetPath": "code", **GIT_KEYS}
    volume, log = download(data(git=[source]))
    assert (volume / "code/README").read_text() == "one"
    assert git(volume / "code", "rev-parse", "HEAD") == first
    assert git(volume / "code", "status", "--porcelain") == ""
    written = b"".join(path.read_bytes() for path in volume.rglob("*") if path.is_file())
    assert b"t0ken" not in written + log.encode()


def test_a_private_repository_needs_its_token(download, private_url):
    with pytest.raises(subprocess.CalledProcessError):
        download(data(git=[{"repository": private_url}]))


def test_a_branch_and_a_part_of_a_repository_and_a_second_run(download, repository):
    source = {"repository": repository.as_uri(), "path": "src", "targetPath": "-src"}
    volume, _ = download(data(git=[source]))
    assert files_in(volume) == {"-src/run.sh"}
    assert (volume / "-src/run.sh").read_text() == "two"
    download(data(git=[{**source, "branch": "-$(id)'x"}]))
    assert (volume / "-src/run.sh").read_text() == "three"
    assert os.access(volume / "-src/run.sh", os.X_OK)


@pytest.mark.parametrize("field", ["repository", "branch"])
def test_a_value_that_looks_like_an_option_stays_text(download, repository, tmp_path, field):
    text = "--upload-pack=touch pwned"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        download(data(git=[{"repository": repository.as_uri(), field: text}]))
    assert text in failure.value.output
    assert not list(tmp_path.rglob("pwned"))


@pytest.mark.skipif(
    not os.environ.get("TEST_WITH_NETWORK") or not shutil.which("uvx"),
    reason="needs the network and uv; set TEST_WITH_NETWORK=1",
)
def test_a_model_comes_from_hugging_face(download):
    network = ("HF_HUB_", "HF_ENDPOINT", "UV_", "SSL_", "REQUESTS_", "HTTPS_PROXY")
    env = [{"name": k, "value": v} for k, v in os.environ.items() if k.startswith(network)]
    repo = {"repoId": "sentence-transformers/all-MiniLM-L6-v2", "files": ["config.json"]}
    volume, _ = download({"huggingFace": {"storageSize": "1Gi", "preCacheRepos": [repo]}}, env=env)
    (config,) = volume.glob("hub/models--*/snapshots/*/config.json")
    assert json.loads(config.read_text())["hidden_size"] == 384


EVERY_SOURCE = {
    "data": {
        "storageSize": "1Gi",
        "download": {
            "git": [{"repository": AWKWARD, "branch": AWKWARD, "commit": "abcd", **GIT_KEYS}],
            "azureBlob": [
                {
                    "connectionString": {"file": "/keys/azure"},
                    "containers": [{"name": "c", "folders": [{"path": AWKWARD}]}],
                }
            ],
            "gcs": [
                {
                    "applicationCredentials": {"secretName": "gcs", "secretKey": "key.json"},
                    "buckets": [{"name": "b", "files": [{"path": AWKWARD}]}],
                }
            ],
            "s3": [{"buckets": [{"name": "b", "files": [{"path": AWKWARD}]}]}],
        },
    },
    "huggingFace": {"storageSize": "1Gi", "preCacheRepos": [{"repoId": "a/b", "files": [AWKWARD]}]},
}
KEYS = [{"secretName": "keys", "mountPath": "/keys"}]


def test_every_source_runs_in_order_with_no_shell_and_no_privilege():
    pod = pod_of(EVERY_SOURCE, secretVolumes=KEYS, dangerous=True)
    assert [step["name"].partition("-")[2] for step in steps(pod)] == [
        *("s3", "gcs", "azure", "check", "hugging-face"),
        *("git-clone", "git-checkout", "git-copy"),
    ]
    assert {step["command"][0] for step in steps(pod)} == {"rclone", "ls", "uvx", "git"}
    assert {step["image"].partition("/")[0] for step in steps(pod)} == {"docker.io", "ghcr.io"}
    assert pod["securityContext"]["runAsUser"] == 1000
    assert "schedulingGates" not in pod and NVIDIA not in json.dumps(steps(pod))


def test_rclone_knows_every_option_that_it_is_given():
    listing = subprocess.check_output([require_program("rclone"), "config", "providers"])
    known = {each["Prefix"]: {o["Name"] for o in each["Options"]} for each in json.loads(listing)}
    for step in steps(pod_of(EVERY_SOURCE, secretVolumes=KEYS))[:3]:
        prefix = "RCLONE_CONFIG_SOURCE_"
        given = {
            e["name"].removeprefix(prefix).lower(): e for e in step["env"] if prefix in e["name"]
        }
        assert given.keys() - {"type"} <= known[given["type"]["value"]]


def test_a_credential_in_a_file_comes_from_the_secret_that_is_mounted_there():
    azure = steps(pod_of(EVERY_SOURCE, secretVolumes=KEYS))[2]
    assert {"secretKeyRef": {"name": "keys", "key": "azure"}} in (
        e.get("valueFrom") for e in azure["env"]
    )
    path = "spec.storage.data.download.azureBlob[0].connectionString.file"
    assert list(refusals(plan, storage=EVERY_SOURCE)) == [path]


def test_the_download_runs_in_a_zone_that_has_the_gpus():
    cluster = [*nodes(1, zone="a", taints=(Taint(NVIDIA),)), *nodes(1, "cpu", 0, zone="b")]
    pod = pod_of(data(git=[{"repository": "r"}]), facts(cluster), gpus=1)
    assert required_terms(pod)[0]["matchExpressions"][0]["values"] == ["a"]
    assert NVIDIA in {toleration["key"] for toleration in pod["tolerations"]}


def test_too_many_steps_are_refused():
    files = [{"path": str(number)} for number in range(100)]
    assert list(refusals(plan, storage=from_s3(None, files=files))) == ["spec.storage"]
