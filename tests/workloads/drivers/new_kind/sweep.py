"""All that Cellwright is told about an invented kind of Job."""

from workloads.lifecycle.controller_status import ControllerStatus
from workloads.lifecycle.owned import Operator, OwnedDriver
from workloads.lifecycle.records import Reason


class SweepDriver(OwnedDriver):
    api_version = "example.com/v1"
    kind = "Sweep"
    operator = Operator("Sweep", "Sweeper")

    def selects(self, manifest):
        return manifest.metadata.labels.get("example.com/kind") == "sweep"

    def render_spec(self, parts):
        return {"trials": parts.plan.replicas, "template": parts.templates[0]}

    def read_status(self, status):
        state = status.get("state")
        failure = Reason("SweepFailed", status["why"]) if state == "Broken" else None
        return ControllerStatus(succeeded=state == "Done", failure=failure)
