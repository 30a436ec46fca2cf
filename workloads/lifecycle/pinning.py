"""Giving each gated pod a slot of its gang, and releasing it to kube-scheduler."""

from collections.abc import Callable, Sequence

from controlplane.cluster.labels import GATE
from controlplane.foundation.schema import Json
from workloads.lifecycle.actions import Pin
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pods import index_of
from workloads.lifecycle.records import AttemptState
from workloads.render import pin_patch


def release_patch(pod: PodView, node: str) -> Json:
    return pin_patch(pod.constraints, node, pod.gates)


def pin_pods(
    decision: Decision,
    gang: AttemptState,
    pods: Sequence[PodView],
    make_patch: Callable[[PodView, str], Json] = release_patch,
) -> None:
    """A replacement takes its slot only when the pod before it has finished or gone."""
    progress = gang.progress
    holders = {pod.uid for pod in pods if not pod.finished}
    progress.pins = {uid: slot for uid, slot in progress.pins.items() if uid in holders}
    gated = [pod for pod in pods if pod.active and GATE in pod.gates]
    asked_before = [pod for pod in gated if pod.uid in progress.pins]
    fresh = _assign(gang, [pod for pod in gated if pod.uid not in progress.pins])
    repeats = asked_before if asked_before and decision.may_repeat(progress.pinned_at) else []
    for pod in (*fresh, *repeats):
        node = gang.slots[progress.pins[pod.uid]]["node"]
        decision.calls.append(Pin(pod.name, make_patch(pod, node)))
    if fresh or repeats:
        progress.pinned_at = decision.now
        decision.may_repeat(progress.pinned_at)


def _assign(gang: AttemptState, pods: Sequence[PodView]) -> list[PodView]:
    pins = gang.progress.pins
    taken = set(pins.values())
    free: dict[str, dict[int, int]] = {}
    for position, slot in enumerate(gang.slots):
        if position not in taken:
            free.setdefault(slot["podSet"], {})[slot["index"]] = position
    assigned = []
    for pod in sorted(pods, key=lambda pod: pod.name):
        if slots := free.get(pod.pod_set):
            # By index where pods have one, so that neighbouring ranks are neighbours in the rack.
            index = index_of(pod) if index_of(pod) in slots else min(slots)
            pins[pod.uid] = slots.pop(index)
            assigned.append(pod)
    return assigned
