"""The nodes and images are what the other tests take them for."""

from pathlib import Path

import pytest

from tests.real.harness.commands import run
from tests.real.harness.images import BASE, BUSYBOX, DOWNLOADS, NO_SHELL, TORCH, USER_1000
from tests.support import wait_for


def run_pod(cluster, image, command, *, container=(), **spec):
    """Return the log of a pod that succeeds."""
    container = {"image": image, "command": command, **dict(container)}
    cluster.kube.add_pod("probe", container=container, **spec)

    def ended():
        pod = cluster.kube.get("Pod", "probe")
        return pod["status"]["phase"] in ("Succeeded", "Failed") and pod

    pod = wait_for(ended)
    assert pod["status"]["phase"] == "Succeeded"
    return cluster.log(pod)


def test_a_job_runs_on_the_gpus_of_both_nodes(cellwright, cluster):
    job = cellwright.api.submit(
        "smoke", "python -c 'print(6 * 7)'", gpus=16, imagePullPolicy="IfNotPresent"
    )
    cellwright.api.wait_for_phase(job, "COMPLETE")
    pods = cluster.kube.pods(job["metadata"]["uid"])
    assert {pod["spec"]["nodeName"]: cluster.log(pod) for pod in pods} == {
        "node1": "42\n",
        "node2": "42\n",
    }


IMAGES = {
    BASE: ("! id 1000 2>/dev/null && pip -V >/dev/null && python -c 'import mpi4py' && id -u", "0"),
    USER_1000: ("su ada -c 'cat ~/greeting'", "from the image"),
    TORCH: ("torchrun --standalone --no-python echo launched 2>/dev/null", "launched"),
    DOWNLOADS: ("git --version >/dev/null && rclone lsf /etc/passwd 2>/dev/null", "passwd"),
    BUSYBOX: ("nslookup kubernetes.default.svc.cluster.local | grep -o 10.96.0.1", "10.96.0.1"),
}


@pytest.mark.parametrize("image", IMAGES)
def test_an_image_has_its_programs(cluster, image):
    script, output = IMAGES[image]
    assert run_pod(cluster, image, ["sh", "-c", script]).strip() == output


def test_a_test_can_add_a_layer(cluster, images):
    image = images.derive(NO_SHELL, Entrypoint=["/bin/echo"], Cmd=["configured"])
    assert run_pod(cluster, image, None) == "configured\n"
    cluster.clear()
    image = images.derive(BUSYBOX, {"/opt/hello": "#!/bin/sh\nid -u"}, User="2000")
    assert run_pod(cluster, image, ["/opt/hello"]) == "2000\n"


def test_the_kubelet_applies_fs_group_to_a_disk(cluster, disks):
    folder = disks.claim("data")
    assert (folder.stat().st_gid, folder.stat().st_mode & 0o7777) == (0, 0o755)
    run_pod(
        cluster,
        BUSYBOX,
        ["touch", "/data/written"],
        securityContext={"runAsUser": 3000, "fsGroup": 4000},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        container={"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
    )
    assert (folder / "written").stat().st_gid == 4000


def test_a_node_cannot_change_the_host_or_reach_beyond_it(cluster):
    for node in cluster.nodes:
        mounts = Path(f"/proc/{node.process.pid}/mounts").read_text()
        rows = [line.split() for line in mounts.splitlines()]
        options = {path: flags.split(",")[0] for _, path, _, flags, *_ in rows}
        cgroups = [path for _, path, kind, *_ in rows if kind.startswith("cgroup")]
        assert cgroups
        protected = [*cgroups, "/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs"]
        assert {options[path] for path in protected} == {"ro"}
    routes = run("ip", "route").splitlines()
    assert routes and all(route.startswith(("10.77.", "10.78.")) for route in routes)
