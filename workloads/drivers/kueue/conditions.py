"""Reads the conditions of the Kueue Workload that stands for an attempt."""

import re
from collections.abc import Sequence

from controlplane.foundation.conditions import find_condition, is_true
from controlplane.foundation.schema import Json
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.records import Reason

Conditions = list[Json]

_PREEMPTOR = re.compile(r"JobUID: ([-0-9a-f]{36})")


def why_waiting(conditions: Conditions) -> Reason:
    reserved = find_condition(conditions, "QuotaReserved")
    if reserved is None:
        return Reason("Queued", "Kueue has it in line.")
    if reserved["status"] == "True":
        checks = Reason("AdmissionChecks", "It has its quota, and waits for admission checks.")
        return _reason_of(find_condition(conditions, "Admitted")) or checks
    return _reason_of(reserved) or Reason("Pending", "Kueue has not admitted it.")


def eviction_in(conditions: Conditions, pods: Sequence[PodView]) -> Reason | None:
    """Each attempt has a Workload of its own, so an eviction that is over counts too.

    A lone pod's Workload is deleted with the pod, so the pod's own condition is read too.
    """
    evicted = _reason_of(find_condition(conditions, "Evicted"))
    if evicted and (is_true(conditions, "Evicted") or evicted.reason == "QuotaReserved"):
        preempted = _reason_of(find_condition(conditions, "Preempted"))
        return preempted if preempted and is_true(conditions, "Preempted") else evicted
    for target in (pod.condition("TerminationTarget") for pod in pods):
        if (found := _reason_of(target)) and found.reason.startswith("WorkloadEvicted"):
            cause = found.reason.removeprefix("WorkloadEvicted").removeprefix("DueTo")
            return Reason(cause or "Evicted", found.message)
    return None


def preemptor_in(message: str) -> str:
    """The uid of the Job or pod that Kueue made room for."""
    found = _PREEMPTOR.search(message)
    return found[1] if found else ""


def _reason_of(condition: Json | None) -> Reason | None:
    if not (condition and condition.get("reason")):
        return None
    return Reason(condition["reason"], condition.get("message") or condition["reason"])
