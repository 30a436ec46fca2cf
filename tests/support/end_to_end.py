"""One `cellwright up` on SQLite for all end-to-end tests, emptied between them."""

import pytest

from controlplane.sandbox import faults
from controlplane.sandbox.processes import LOOPBACK, free_port
from tests.support.installation import Installation, manifest
from tests.support.servers import running
from tests.support.waiting import wait_for

# h100-0001 to -0004 in two racks, mi300x-0001 and -0002 in a third, and cpu-0001.
NODES = "h100=4,mi300x=2,cpu=1"
SCRAPE_INTERVAL = "2s"

_WATCHED = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def _installation(server_dir):
    flags = ["--no-demo", f"--nodes={NODES}", "--rack-size=2"]
    extender_port = free_port()
    flags.append(f"--extender-port={extender_port}")
    with running(Installation(server_dir / "installation", *flags)) as installation:
        installation.extender_url = f"http://{LOOPBACK}:{extender_port}"
        yield installation


@pytest.fixture
def cellwright(_installation, request):
    """A running installation with no workloads, no queue but `default`, and healthy nodes.

    Users, teams, priority classes and history stay, so give yours names of their own.
    """
    _show_logs_on_failure(request, _installation)
    _reset(_installation)
    return _installation


@pytest.fixture
def start_installation(tmp_path, request):
    """Start a `cellwright up` of the test's own, with these flags. It takes about ten seconds."""

    def start(*flags, data_dir=tmp_path / "data", **options):
        installation = Installation(data_dir, *flags, **options)
        request.addfinalizer(installation.stop)
        _show_logs_on_failure(request, installation)
        installation.start()
        return installation

    return start


def _show_logs_on_failure(request, installation):
    request.node.stash.setdefault(_WATCHED, []).append((installation, installation.log_sizes()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for installation, sizes in item.stash.get(_WATCHED, []):
            report.sections.append(("Logs of cellwright up", installation.logs(sizes)))
    return report


def _reset(installation):
    api = installation.api
    wait_for(installation.is_ready, "/readyz")
    _restore_settings(api)
    _mend_nodes(installation.kube)
    remove_work(api)
    installation.kube.clear_work()
    remove_queues(api)
    api.apply(manifest("Queue", "default", {"open": True}))
    installation.resize(NODES)
    wait_for(lambda: _nodes_are_free(api), "every node to be healthy and free")


def _restore_settings(api):
    spec = api.get("settings/")["spec"]
    metrics = dict.fromkeys(spec["metrics"].keys() - {"endpoints"})
    api.change_settings(
        **dict.fromkeys(spec) | {"metrics": metrics | {"interval": SCRAPE_INTERVAL}}
    )


def _mend_nodes(kube):
    for node in kube.list("Node"):
        name, annotations = node["metadata"]["name"], node["metadata"].get("annotations", {})
        switches = [key for key in annotations if key.startswith(faults.PREFIX)]
        if switches or node["spec"]:
            spec = {"unschedulable": None, "taints": None}
            kube.patch(
                "Node", name, {"metadata": {"annotations": dict.fromkeys(switches)}, "spec": spec}
            )


def remove_work(api, hurry=lambda: None):
    for route in ("certifications/", "workload-runs/"):
        for run in api.items(route, phase="InProgress"):
            api.http.post(f"{route}{run['metadata']['uid']}/cancel/")

    def none_left():
        workloads = api.items("workloads/")
        for workload in workloads:
            api.http.delete(f"workloads/{workload['metadata']['uid']}/", params={"volumes": "true"})
        hurry()
        assert not workloads, [each["status"] for each in workloads]
        return True

    wait_for(none_left, "the last test's workloads to go")


def remove_queues(api):
    for queue in api.items("queues/"):
        if (name := queue["metadata"]["name"]) != "default":
            wait_for(lambda name=name: api.delete(f"queues/{name}/") or True, f"{name} to go")


def _nodes_are_free(api):
    nodes = {node["metadata"]["name"]: node["status"] for node in api.items("nodes/")}
    for name, status in nodes.items():
        if status["problems"]:
            api.http.post(f"nodes/{name}/release/")
    for name, status in nodes.items():
        assert status["healthy"] and status["freeGpus"] == status["gpus"], f"{name}: {status}"
    return True
