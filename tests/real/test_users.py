"""The default user is not root, and can do what researchers' tools expect."""

import pytest

from tests.real.harness.images import BASE, BUSYBOX, USER_1000
from tests.real.jobs import output_of

TOOLS = """
set -e
python -c 'import getpass, os, pwd; print(os.getuid(), getpass.getuser(), pwd.getpwuid(1000)[0])'
mkdir -p ~/.cache/vllm
git config --global user.email a@example.com && git config --global user.name A
git init -q ~/code && git -C ~/code commit -q --allow-empty -m first
ssh -TG somewhere | grep '^user '
python - <<'END'
import os, zipfile
with zipfile.ZipFile(os.path.expanduser("~/tool-1-py3-none-any.whl"), "w") as wheel:
    wheel.writestr("tool.py", "def main(): print('installed')")
    wheel.writestr("tool-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tool\\nVersion: 1")
    wheel.writestr("tool-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
    wheel.writestr("tool-1.dist-info/entry_points.txt", "[console_scripts]\\ntool=tool:main")
    wheel.writestr("tool-1.dist-info/RECORD", "")
END
PIP_BREAK_SYSTEM_PACKAGES=1 pip install -q --no-index ~/tool-1-py3-none-any.whl
tool
"""
SUM = """
import os
from mpi4py.MPI import COMM_WORLD as world
total, pods = world.allreduce(10**world.rank), world.allgather(os.environ["CELLWRIGHT_MPI_INDEX"])
if world.rank == 0:
    print(total, len(set(pods)), os.getuid())
"""
MPIRUN = ["mpirun", "--bind-to", "none", "python", "-c", SUM]


def test_python_git_ssh_and_pip_work_in_an_image_with_no_user_1000(cellwright):
    lines = output_of(cellwright.api, TOOLS).splitlines()
    assert lines == ["1000 cellwright cellwright", "user cellwright", "installed"]


def test_an_images_own_entrypoint_has_a_name_and_a_home(cellwright, images):
    show = "import getpass, pathlib; (pathlib.Path.home() / 'a').touch(); print(getpass.getuser())"
    image = images.derive(BASE, Entrypoint=["python", "-c", show], Cmd=[])
    assert output_of(cellwright.api, None, image=image) == "cellwright\n"


def test_a_home_that_only_root_can_write_to_is_replaced(cellwright, images):
    image = images.derive(BUSYBOX, Env=["PATH=/bin:/usr/bin", "HOME=/root"])
    assert output_of(cellwright.api, "touch ~/a && id -un", image=image) == "cellwright\n"


def test_an_images_own_user_1000_keeps_its_name_and_home(cellwright):
    output = output_of(cellwright.api, "id -un; id -un 0; cat ~/greeting", image=USER_1000)
    assert output.strip().splitlines() == ["ada", "root", "from the image"]


@pytest.mark.parametrize(("dangerous", "uid"), [(False, 1000), (True, 0)])
def test_mpi_runs_on_both_nodes(cellwright, dangerous, uid):
    spec = {"replicas": 2, "gpusPerReplica": 2, "dangerous": dangerous}
    output = output_of(cellwright.api, None, framework="mpi", command=MPIRUN, **spec)
    assert f"] 1111 2 {uid}\n" in output


def test_default_pods_run_in_a_restricted_namespace(cellwright, kube):
    marks = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": marks}}
    )
    cellwright.api.add_queue("strict", namespaces=["strict"])
    spec = {"queue": "strict", "framework": "mpi", "replicas": 2, "supplementalGroups": [109]}
    assert "] 1000 109\n" in output_of(cellwright.api, "mpirun -np 1 id -G", **spec)


def test_with_no_ids_the_user_that_the_cluster_chooses_has_a_name_and_a_home(cellwright, images):
    cellwright.api.change_settings(pods={"setIds": False})
    image = images.derive(BASE, User="1000680000")
    output = output_of(cellwright.api, "touch ~/a && id -u && id -un", image=image)
    assert output == "1000680000\ncellwright\n"


def test_only_a_container_with_gpus_keeps_what_its_image_asks_of_nvidias_runtime(
    cellwright, images
):
    image = images.derive(BUSYBOX, Env=["PATH=/bin:/usr/bin", "NVIDIA_VISIBLE_DEVICES=all"])
    show = "echo $NVIDIA_VISIBLE_DEVICES"
    assert output_of(cellwright.api, show, "none", image=image) == "void\n"
    # With a real device plugin, the kubelet replaces it with the GPUs that were given.
    assert output_of(cellwright.api, show, "one", image=image, gpus=1) == "all\n"


def test_a_service_sets_no_variables_in_its_neighbours(cellwright):
    service = cellwright.api.submit("vllm", "python -m http.server", type="service", ports=[8000])
    cellwright.api.wait_for_phase(service, "RUNNING")
    assert output_of(cellwright.api, "echo ${VLLM_PORT:-unset}") == "unset\n"


def test_run_uses_an_image_that_is_only_on_the_node(cellwright):
    command = ("run", "--image", BUSYBOX, "--wait")
    assert "hello" in cellwright.cli(*command, "--", "echo", "hello").stdout
    dry = cellwright.cli(*command, "--image-pull-policy=never", "--dry-run", "true")
    assert "imagePullPolicy: Never" in dry.stdout
