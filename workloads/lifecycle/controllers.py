"""Reading the status of a Job, Deployment, RayJob or RayService."""

from collections.abc import Callable
from dataclasses import dataclass

from controlplane.foundation.conditions import find_condition, is_true
from controlplane.foundation.schema import Json
from workloads.lifecycle.observed import ObjectView
from workloads.lifecycle.records import Reason

NO_PODS = "PodsNotCreated"  # the reason of a trouble that is the cluster's, not the workload's


@dataclass(frozen=True, slots=True)
class Verdict:
    succeeded: bool = False
    failure: Reason | None = None
    trouble: Reason | None = None  # it may yet recover
    delay: Reason | None = None  # worth showing, but no cause to give up
    ready: bool = False  # only Ray says; for the others, their pods do

    @property
    def ended(self) -> bool:
        return self.succeeded or self.failure is not None


def verdict_of(controller: ObjectView | None) -> Verdict:
    reader = _READERS.get(controller.kind) if controller else None
    return reader(controller.status) if controller and reader else Verdict()


def is_controller(kind: str) -> bool:
    return kind in _READERS


def is_suspended(controller: ObjectView | None) -> bool:
    return controller is not None and _true(controller.status, "Suspended") is not None


def _true(status: Json, *types: str) -> Reason | None:
    conditions = status.get("conditions") or []
    for type_ in types:
        if is_true(conditions, type_):
            condition = find_condition(conditions, type_) or {}
            return Reason(condition.get("reason") or type_, condition.get("message") or type_)
    return None


def _job(status: Json) -> Verdict:
    succeeded = _true(status, "Complete", "SuccessCriteriaMet") is not None
    suspended = Reason(NO_PODS, "Its Job was suspended, by an admin or another queueing system.")
    trouble = suspended if _true(status, "Suspended") else None
    return Verdict(succeeded, _true(status, "Failed", "FailureTarget"), trouble)


def _deployment(status: Json) -> Verdict:
    progressing = find_condition(status.get("conditions") or [], "Progressing") or {}
    delay = None
    if (reason := progressing.get("reason")) == "ProgressDeadlineExceeded":
        delay = Reason(reason, progressing.get("message") or reason)
    return Verdict(trouble=_true(status, "ReplicaFailure"), delay=delay)


def _ray_job(status: Json) -> Verdict:
    job, deployment = status.get("jobStatus"), status.get("jobDeploymentStatus")
    message = status.get("message") or "Ray gave no reason."
    if job == "SUCCEEDED":
        return Verdict(succeeded=True)
    if job == "STOPPED":
        return Verdict(failure=Reason("RayJobStopped", "The job was stopped through Ray."))
    if job == "FAILED" or deployment in ("Failed", "ValidationFailed"):
        return Verdict(failure=Reason(status.get("reason") or "RayJobFailed", message))
    cluster = status.get("rayClusterStatus") or {}
    return Verdict(trouble=_true(cluster, "ReplicaFailure"), ready=job == "RUNNING")


def _ray_service(status: Json) -> Verdict:
    if _true(status, "Ready") or status.get("serviceStatus") == "Running":
        return Verdict(ready=True)
    for side in ("activeServiceStatus", "pendingServiceStatus"):
        applications = (status.get(side) or {}).get("applicationStatuses") or {}
        for name, application in applications.items():
            if (state := application.get("status")) in ("UNHEALTHY", "DEPLOY_FAILED"):
                message = f"Application {name} is {state}: {application.get('message') or ''}"
                return Verdict(failure=Reason("RayApplicationFailed", message.strip(": ")))
    return Verdict()


_READERS: dict[str, Callable[[Json], Verdict]] = {
    "Job": _job,
    "Deployment": _deployment,
    "RayJob": _ray_job,
    "RayService": _ray_service,
}
