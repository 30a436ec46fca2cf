"""The installation's settings, its health and its metrics."""

from typing import Literal

from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.web.openapi.areas.usage import Exporter
from controlplane.web.openapi.areas.workloads import Event
from controlplane.web.openapi.operations import Operation
from controlplane.web.openapi.shapes import Manifest, Object, Reply, Time, Uid


class SettingsManifest(Manifest):
    kind: Literal["Settings"]
    spec: SettingsSpec


class KueueStatus(Reply):
    phase: Literal["READY", "FAILED"] | None
    message: str | None
    api_version: str | None
    problems: list[str]
    events: list[Event]


class SettingsStatus(Reply):
    installation: Uid
    metrics_sources: list[Exporter]
    kueue: KueueStatus | None


class Settings(Object):
    kind: Literal["Settings"]
    spec: SettingsSpec
    status: SettingsStatus


class MissingPart(Reply):
    part: str
    message: str
    since: Time | None


class Caller(Reply):
    name: str
    admin: bool


class Status(Reply):
    ready: bool
    problems: list[MissingPart]
    user: Caller


class Healthy(Reply):
    status: Literal["ok"]


OPERATIONS = [
    Operation("GET settings/", "getSettings", "Read the settings", Settings),
    Operation(
        "PATCH settings/",
        "editSettings",
        "Change the settings",
        Settings,
        body=SettingsManifest,
        example={"spec": {"idle": {"enabled": True, "gracePeriod": "30m"}}},
    ),
    Operation("GET status/", "getStatus", "Say what is down, and whose token this is", Status),
    Operation("GET /healthz", "getHealth", "Say that this process is alive", Healthy, public=True),
    Operation(
        "GET /readyz",
        "getReadiness",
        "Say whether a workload would be scheduled now",
        Healthy,
        description="If not, the 503 names the missing parts.",
        public=True,
    ),
    Operation(
        "GET /metrics",
        "getMetrics",
        "Read the metrics, for Prometheus",
        other_replies={"text/plain": "# TYPE cellwright_gpus gauge\n"},
    ),
]
