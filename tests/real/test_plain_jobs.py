"""A plain Job finds its pods, its Service and its ConfigMap under the names that it wrote."""

from tests.real.harness.images import BASE
from tests.real.jobs import log_of

DIAL = """
import os, socket, sys
rank = os.environ["JOB_COMPLETION_INDEX"]
if rank == "0":
    peer, _ = socket.create_server(("", 5000)).accept()
    print(socket.gethostname(), "heard", peer.recv(100).decode())
    sys.exit(int(os.environ["EXIT_CODE"]))
while os.system("python -c \\"import socket; socket.create_connection(('tune-0.ranks', 5000), 2)"
                ".send(socket.gethostname().encode())\\" 2>/dev/null"):
    pass
"""


def documents(exit_code=0):
    container = {
        "name": "main",
        "image": BASE,
        "command": ["python", "/code/dial.py"],
        "env": [{"name": "EXIT_CODE", "value": str(exit_code)}],
        "resources": {"limits": {"nvidia.com/gpu": 8}},
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
    }
    pod = {"subdomain": "ranks", "restartPolicy": "Never", "containers": [container]}
    pod |= {"volumes": [{"name": "code", "configMap": {"name": "code"}}]}
    pod |= {"terminationGracePeriodSeconds": 1}
    job = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimit": 1}
    headless = {"clusterIP": "None", "selector": {"job-name": "tune"}}
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "ranks"}, "spec": headless},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}}
        | {"data": {"dial.py": DIAL}},
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "tune"}}
        | {"spec": {**job, "template": {"spec": pod}}},
    ]


def test_its_names_resolve_in_every_attempt_and_when_it_is_applied_again(cellwright, kube):
    api = cellwright.api
    api.change_settings(lifecycle={"retryBackoff": "1s"})
    *_, job = api.apply(*documents(exit_code=3))
    history = api.wait_for_phase(job, "FAILED")["status"]["history"]
    assert [each["message"].partition(": ")[2] for each in history] == ["tune-0 heard tune-1."] * 2
    *_, again = api.apply(*documents())
    assert api.wait_for_phase(again, "COMPLETE")["status"]["attempts"] == 1
    assert "tune-0 heard tune-1" in log_of(api, again)
    assert kube.get("Job", "tune")
    assert not kube.get("Service", "ranks") and not kube.get("ConfigMap", "code")
