"""Assigns gated pods to an attempt's slots, and releases them to kube-scheduler."""

from collections.abc import Sequence

from controlplane.cluster.labels import GATE
from workloads.lifecycle.actions import Pin
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.driver import Driver
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pods import index_of
from workloads.lifecycle.records import AttemptState


def ungate_pods(decision: Decision, attempt: AttemptState, driver: Driver) -> None:
    """Patch each pod that may start at once, and again at intervals while it is seen gated."""
    progress = attempt.progress
    patched_before = set(progress.pins)
    pods = driver.pods_to_ungate(decision, attempt)
    due = [pod for pod in pods if pod.uid not in patched_before]
    repeats = [pod for pod in pods if pod.uid in patched_before]
    if repeats and decision.may_repeat(progress.pinned_at):
        due += repeats
    if due:
        decision.calls += [Pin(p.name, driver.ungate_patch(decision, attempt, p)) for p in due]
        progress.pinned_at = decision.now
        decision.retry_soon()


def assign_slots(attempt: AttemptState, pods: Sequence[PodView]) -> list[PodView]:
    """Give the free slots to gated pods, and return the gated pods that have a slot.

    A replacement gets a slot only when the pod before it has finished or gone.
    """
    holders = {pod.uid for pod in pods if not pod.finished}
    pins = {uid: position for uid, position in attempt.progress.pins.items() if uid in holders}
    taken = set(pins.values())
    free: dict[str, dict[int, int]] = {}  # by pod set and index, a position in the slots
    for position, slot in enumerate(attempt.slots):
        if position not in taken:
            free.setdefault(slot["podSet"], {})[slot["index"]] = position
    gated = sorted((pod for pod in pods if pod.active and GATE in pod.gates), key=lambda p: p.name)
    for pod in gated:
        if pod.uid not in pins and (slots := free.get(pod.pod_set)):
            # By index where pods have one, so that neighbouring ranks are neighbours in the rack.
            pins[pod.uid] = slots.pop(index_of(pod) if index_of(pod) in slots else min(slots))
    attempt.progress.pins = pins
    return [pod for pod in gated if pod.uid in pins]
