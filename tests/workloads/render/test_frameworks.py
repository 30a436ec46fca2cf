"""The pods of a gang as local processes, with the rendered commands and variables."""

import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest

from controlplane.sandbox.processes import free_port
from tests.support.servers import require_program
from tests.workloads.render.support import (
    IDENTITY,
    as_process,
    environment,
    plan,
    slots_on,
)
from workloads.render import render_attempt
from workloads.render.frameworks import MPI_FILES, MPI_STATE

HOSTS = [f"train-0a1b2c3d-1-{index}.train-0a1b2c3d-1.default.svc" for index in range(2)]
ALL_REDUCE = """
import torch, torch.distributed as group
group.init_process_group("gloo")
total = torch.tensor([10 ** group.get_rank()])
group.all_reduce(total)
print(f"rank {group.get_rank()} of {group.get_world_size()}: {total.item()}")
group.destroy_process_group()
"""


def rendered(slots=("a", "b"), **spec):
    """The objects by kind, and the main container."""
    objects = render_attempt(plan(**{"replicas": 2, **spec}), IDENTITY, 1, slots_on(*slots))
    assert objects[-1]["kind"] == "Job"
    container = objects[-1]["spec"]["template"]["spec"]["containers"][0]
    return {each["kind"]: each for each in objects}, container


@contextmanager
def started(process, **options):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(**process, **output, **options, start_new_session=True) as pod:
        try:
            yield pod
        finally:
            with suppress(ProcessLookupError):
                os.killpg(pod.pid, signal.SIGKILL)


@pytest.mark.parametrize("framework", ["torch", "mpi"])
def test_the_pods_have_the_names_that_they_call_each_other_by(framework):
    objects, container = rendered(framework=framework, entrypoint="x", gpusPerReplica=8)
    service, job = objects["Service"], objects["Job"]
    template = job["spec"]["template"]
    assert service["spec"]["clusterIP"] == "None" and service["spec"]["publishNotReadyAddresses"]
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert template["spec"]["subdomain"] == service["metadata"]["name"] == job["metadata"]["name"]
    if framework == "torch":
        variables = environment(container)
        assert (variables["PET_MASTER_ADDR"], variables["PET_NPROC_PER_NODE"]) == (HOSTS[0], "8")
    else:
        assert objects["ConfigMap"]["data"]["hostfile"] == "".join(f"{h} slots=8\n" for h in HOSTS)


@pytest.mark.parametrize("framework", ["torch", "mpi"])
def test_one_pod_needs_no_service_and_no_keys(framework):
    objects, container = rendered(["a"], framework=framework, entrypoint="x", replicas=1)
    assert not objects.keys() & {"Service", "Secret"}
    assert environment(container).get("PET_MASTER_ADDR", "localhost") == "localhost"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("launcher", ["-m torch.distributed.run", ""], ids=["torchrun", "plain"])
def test_two_processes_all_reduce_over_gloo(tmp_path, launcher):
    (tmp_path / "train.py").write_text(ALL_REDUCE)
    entrypoint = f"{shlex.quote(sys.executable)} {launcher} train.py"
    env = [{"name": "GLOO_SOCKET_IFNAME", "value": "lo"}]
    _, container = rendered(framework="torch", entrypoint=entrypoint, env=env)
    swaps = {HOSTS[0]: "127.0.0.1", "29500": free_port()}
    with ExitStack() as stack:
        processes = [as_process(container, swaps=swaps, index=index) for index in range(2)]
        pods = [stack.enter_context(started(each, cwd=tmp_path)) for each in processes]
        for index, pod in enumerate(pods):
            output, _ = pod.communicate(timeout=300)
            assert f"rank {index} of 2: 11" in output and pod.returncode == 0, output


def test_each_attempt_has_keys_of_its_own_and_a_dry_run_has_none():
    def keys(slots):
        return rendered(slots, framework="mpi", entrypoint="x")[0]["Secret"]["stringData"]

    first, second = keys("ab"), keys("ab")
    assert not set(first.values()) & set(second.values())
    assert "PRIVATE KEY" in first["client_key"] and "PRIVATE KEY" not in str(keys(""))


@pytest.fixture
def mpi_pods(tmp_path):
    """Starts two pods as the user 1000 of an image, each on a loopback address of its own."""
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces, to give the pods a user of their own")
    sshd = require_program("sshd")
    passwd = tmp_path / "passwd"
    passwd.write_text(f"pod:x:1000:1000::{tmp_path}:/bin/sh\n")
    become_user = (
        'mount --bind "$0" /etc/passwd && exec unshare -U --map-user=1000 --map-group=1000 "$@"'
    )
    addresses = dict(zip(HOSTS, ["127.0.0.1", "127.0.0.2"], strict=True))

    def start(**spec):
        objects, container = rendered(framework="mpi", **spec)
        files, port = tmp_path / "files", free_port()
        files.mkdir()
        for name, text in (objects["ConfigMap"]["data"] | objects["Secret"]["stringData"]).items():
            for host, address in addresses.items():
                text = text.replace(host, address)
            (files / name).write_text(text)
        for index, address in enumerate(addresses.values()):
            state = tmp_path / f"pod-{index}"
            state.mkdir()
            swaps = {MPI_FILES: files, MPI_STATE: state}
            process = as_process(container, swaps=swaps, index=index, path=[sshd.parent])
            process["env"] |= {"CELLWRIGHT_SSH_PORT": str(port), "CELLWRIGHT_SSH_ADDRESS": address}
            process["env"]["HOME"] = str(state)
            process["args"] = ["unshare", "-Urm", "sh", "-c", become_user, passwd, *process["args"]]
            yield stack.enter_context(started(process, cwd=state))

    with ExitStack() as stack:
        yield lambda **spec: list(start(**spec))


def test_the_launcher_reaches_the_workers_and_all_end_well(mpi_pods):
    remote = 'echo "$GREETING from $CELLWRIGHT_MPI_INDEX in ${PWD##*/}"'
    launcher, worker = mpi_pods(
        command=["ssh", "127.0.0.2", remote], env=[{"name": "GREETING", "value": "it's $(me)"}]
    )
    output, _ = launcher.communicate(timeout=120)
    assert "it's $(me) from 1 in pod-1" in output
    assert (launcher.returncode, worker.wait(timeout=60)) == (0, 0)


def test_the_launcher_fails_as_its_program_does(mpi_pods):
    launcher, _ = mpi_pods(entrypoint="exit 7")
    assert launcher.wait(timeout=120) == 7


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_mpirun_starts_a_rank_for_each_gpu(mpi_pods):
    rank = "echo rank $OMPI_COMM_WORLD_RANK of $OMPI_COMM_WORLD_SIZE on $CELLWRIGHT_MPI_INDEX"
    mpirun = [shutil.which("mpirun"), "--bind-to", "none"]
    launcher, worker = mpi_pods(command=[*mpirun, "sh", "-c", rank], gpusPerReplica=2)
    output, _ = launcher.communicate(timeout=120)
    ranks = sorted(line for line in output.splitlines() if line.startswith("rank"))
    assert ranks == [f"rank {rank} of 4 on {rank // 2}" for rank in range(4)], output
    assert (launcher.returncode, worker.wait(timeout=60)) == (0, 0)
