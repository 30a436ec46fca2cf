"""Removes the gate from a Deployment without a rollout, which would restart its pods.

A Deployment rolls out when none of its ReplicaSets has its template. So it is paused, both are
given the same new template, and it is resumed once its controller has seen them.
"""

import time
from collections.abc import Sequence

import jsonpatch

from controlplane.cluster.detaching.gates import is_gated, ungate_patch
from controlplane.cluster.kube.client import Kube, address
from controlplane.cluster.kube.errors import Unreachable
from controlplane.foundation.schema import Json

PAUSED = "cellwright/paused-by-detach"  # an annotation, so that a rerun can finish the job
SUPERSEDED = "cellwright/superseded"
_TIMEOUT_SECONDS = 60


def needs_work(deployment: Json) -> bool:
    return is_gated(deployment) or _is_paused_by_us(deployment)


def ungate(kube: Kube, deployment: Json, replica_sets: Sequence[Json]) -> None:
    ours = _is_paused_by_us(deployment) or not deployment["spec"].get("paused")
    if ours:
        _set_paused(kube, deployment, True)
    wanted = _template(deployment)
    matching = [each for each in replica_sets if _template(each) == wanted]
    if any(each["spec"].get("replicas") for each in matching):
        # The controller adopts the oldest matching ReplicaSet, so make the empty ones differ.
        for spare in (each for each in matching if not each["spec"].get("replicas")):
            mark = {"metadata": {"annotations": {SUPERSEDED: "true"}}}
            _await(kube, kube.patch(*address(spare), {"spec": {"template": mark}}))
    for each in filter(is_gated, [*replica_sets, deployment]):
        _await(kube, kube.patch(*address(each), ungate_patch(each), "json"))
    if ours:
        _set_paused(kube, deployment, False)


def _template(obj: Json) -> Json:
    """The pod template without our gate, in the form that the controller compares."""
    template: Json = jsonpatch.apply_patch(obj, ungate_patch(obj))["spec"]["template"]
    template["metadata"].get("labels", {}).pop("pod-template-hash", None)
    template["spec"].setdefault("schedulingGates", [])
    return template


def _is_paused_by_us(deployment: Json) -> bool:
    return PAUSED in (deployment["metadata"].get("annotations") or {})


def _set_paused(kube: Kube, deployment: Json, paused: bool) -> None:
    metadata = {"annotations": {PAUSED: "true" if paused else None}}
    kube.patch(*address(deployment), {"metadata": metadata, "spec": {"paused": paused}})


def _await(kube: Kube, written: Json) -> None:
    """Wait until the object's controller has observed this generation."""
    deadline, pause = time.monotonic() + _TIMEOUT_SECONDS, 0.02
    while current := kube.get(*address(written)):
        if current["status"].get("observedGeneration", 0) >= written["metadata"]["generation"]:
            return
        if time.monotonic() > deadline:
            message = "Its controller did not take up the change, so it is left paused."
            raise Unreachable(message, answered=True)
        time.sleep(pause)
        pause = min(2 * pause, 1)
