"""Two real nodes and one `cellwright up` for all tests here, emptied between them."""

from contextlib import suppress

import pytest

from controlplane.sandbox.kube import KubeError
from controlplane.up.identity import grant_access
from tests.real.harness.cluster import Cluster
from tests.real.harness.disks import Disks
from tests.real.harness.images import BASE, DOWNLOADS
from tests.real.harness.network import STATE
from tests.support.end_to_end import remove_queues, remove_work
from tests.support.installation import Installation, manifest
from tests.support.servers import running
from tests.support.waiting import wait_for

_REPORTS = pytest.StashKey[dict]()


@pytest.fixture(scope="session")
def _cluster():
    if not STATE.is_dir():
        pytest.fail("Run these tests with `make test-real`, as root.", pytrace=False)
    with running(Cluster()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _real_installation(_cluster):
    kubeconfig = STATE / "cellwright.kubeconfig"
    grant_access(_cluster.plane, kubeconfig, observe=False)
    with running(Installation(STATE / "installation", "--kubeconfig", kubeconfig)) as installation:
        installation.kube = _cluster.kube
        installation.api.image = BASE
        yield installation


@pytest.fixture
def cluster(_cluster, request):
    """The nodes `node1` and `node2`. What the test makes on them is deleted after it."""
    _report_on_failure(request, "Pods", lambda: _describe_pods(_cluster))
    yield _cluster
    _cluster.clear()


@pytest.fixture
def kube(cluster):
    """The cluster's administrator."""
    return cluster.kube


@pytest.fixture
def images(cluster):
    return cluster.images


@pytest.fixture
def disks(kube):
    return Disks(kube)


@pytest.fixture
def cellwright(_real_installation, cluster, request):
    """An installation with only the chart's permissions, no workloads and no queue but `default`.

    Users, teams, priority classes and history stay, so give yours names of their own.
    """
    installation, api = _real_installation, _real_installation.api
    sizes = installation.log_sizes()
    _report_on_failure(request, "Logs of cellwright up", lambda: installation.logs(sizes))
    defaults = dict.fromkeys(api.get("settings/")["spec"])
    api.change_settings(**defaults)
    api.change_settings(storage={"downloads": {"gitImage": DOWNLOADS, "rcloneImage": DOWNLOADS}})
    api.apply(manifest("Queue", "default", {"open": True}))
    wait_for(lambda: _nodes_are_free(api), "both nodes to be healthy and free")
    yield installation
    remove_work(api, hurry=cluster.delete_pods)
    remove_queues(api)


def _nodes_are_free(api):
    nodes = {node["metadata"]["name"]: node["status"] for node in api.items("nodes/")}
    for name, status in nodes.items():
        if status["problems"]:
            api.http.post(f"nodes/{name}/release/")
        assert status["healthy"] and status["freeGpus"] == status["gpus"] > 0, f"{name}: {status}"
    return len(nodes) == 2


def _describe_pods(cluster):
    parts = [cluster.kubectl("get", "pods", "--all-namespaces", "--output=wide")]
    for pod in cluster.kube.list("Pod"):
        for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
            with suppress(KubeError):  # it has not started
                lines = cluster.log(pod, container["name"]).splitlines()[-30:]
                parts.append(
                    "\n".join([f"--- {pod['metadata']['name']} {container['name']}", *lines])
                )
    warnings = cluster.kubectl("events", "--all-namespaces", "--types=Warning")
    return "\n".join([*parts, "--- the last warnings", *warnings.splitlines()[-15:]])


def _report_on_failure(request, title, describe):
    request.node.stash.setdefault(_REPORTS, {})[title] = describe


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for title, describe in item.stash.get(_REPORTS, {}).items():
            report.sections.append((title, describe()))
    return report
