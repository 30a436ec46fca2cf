"""Pods that a simulated and a real kubelet must bring to the same end."""

from dataclasses import dataclass, field

from tests.support.waiting import wait_for

READY = "echo ready; "


@dataclass(frozen=True)
class Case:
    command: str
    outcome: tuple  # the phase, the reason, and the container's exit code and message
    pod: dict = field(default_factory=dict)
    deleted: bool = False  # once it has printed that it is ready


CASES = {
    "a failure's last lines": Case(
        "echo a; echo b; exit 3",
        ("Failed", "Error", 3, "a\nb\n"),
        {"container": {"terminationMessagePolicy": "FallbackToLogsOnError"}},
    ),
    "a shell ignores SIGTERM": Case(
        f"{READY}sleep 3600; true", ("Failed", "Error", 137, None), deleted=True
    ),
    "unless it is not the first process": Case(
        f"{READY}sleep 3600; true",
        ("Failed", "Error", 143, None),
        {"shareProcessNamespace": True},
        deleted=True,
    ),
    "or has a trap, and then it can succeed": Case(
        f"trap 'exit 0' TERM; {READY}sleep 3600 & wait",
        ("Succeeded", "Completed", 0, None),
        {"terminationGracePeriodSeconds": 3600},
        deleted=True,
    ),
    "too many CPUs": Case(
        "true",
        ("Failed", "OutOfcpu", None, None),
        {"container": {"resources": {"requests": {"cpu": 999}}}},
    ),
    "another node's label": Case(
        "true", ("Failed", "NodeAffinity", None, None), {"nodeSelector": {"a": "b"}}
    ),
    "an image that may not be pulled": Case(
        "true",
        ("Pending", "ErrImageNeverPull", None, None),
        {"container": {"image": "localhost/does-not-exist:1", "imagePullPolicy": "Never"}},
    ),
}


def outcome(kube, node, image, name):
    case = CASES[name]
    container = {"image": image, **case.pod.get("container", {})}
    kube.add_pod("case", case.command, nodeName=node, **{**case.pod, "container": container})
    kube.patch("Pod", "case", {"metadata": {"finalizers": ["example.com/keep"]}})
    try:
        if case.deleted:
            wait_for(lambda: _status(kube)["phase"] == "Running" and "ready" in kube.logs("case"))
            kube.delete("Pod", "case")
        return wait_for(lambda: _settled(_status(kube)), "the pod to end")
    finally:
        kube.patch("Pod", "case", {"metadata": {"finalizers": None}})


def _status(kube):
    return kube.get("Pod", "case")["status"]


def _settled(status):
    state = status.get("containerStatuses", [{}])[0].get("state", {})
    ended, waiting = state.get("terminated", {}), state.get("waiting", {}).get("reason")
    if status["phase"] in ("Succeeded", "Failed") or waiting not in (None, "ContainerCreating"):
        reason = status.get("reason") or ended.get("reason") or waiting
        return status["phase"], reason, ended.get("exitCode"), ended.get("message")
    return None
