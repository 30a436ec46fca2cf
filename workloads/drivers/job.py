"""Runs a job as one Indexed Job."""

from controlplane.foundation.schema import Json
from workloads.lifecycle.controller_status import ControllerStatus, true_condition
from workloads.lifecycle.owned import OwnedDriver
from workloads.lifecycle.records import NO_PODS, Reason
from workloads.render import frameworks
from workloads.render.objects import AttemptParts
from workloads.spec import Manifest

_LOST_A_POD = ("BackoffLimitExceeded", "PodFailurePolicy", "FailedIndexes")
_SUSPENDED = Reason(NO_PODS, "Its Job was suspended, by an admin or another queueing system.")


class JobDriver(OwnedDriver):
    api_version = "batch/v1"
    kind = "Job"
    operator = None
    inline_fields = ("activeDeadlineSeconds",)
    kept_when_finished = True

    def selects(self, manifest: Manifest) -> bool:
        return not manifest.spec.is_service

    def render_spec(self, parts: AttemptParts) -> Json:
        count = parts.plan.groups[0].count
        return {
            **parts.plan.controller_spec,
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": count,
            "backoffLimit": 0,  # a gang is retried as a whole, as a new attempt
            "template": parts.templates[0],
        }

    def render_helpers(self, parts: AttemptParts) -> list[Json]:
        run = frameworks.Run(
            parts.plan, parts.identity, parts.name, parts.labels, parts.templates[0], parts.dry
        )
        return frameworks.prepare(run)

    def read_status(self, status: Json) -> ControllerStatus:
        failure = true_condition(status, "Failed", "FailureTarget")
        return ControllerStatus(
            succeeded=true_condition(status, "Complete", "SuccessCriteriaMet") is not None,
            failure=failure,
            blames_pod=failure is not None and failure.reason in _LOST_A_POD,
            fault=_SUSPENDED if true_condition(status, "Suspended") else None,
        )
