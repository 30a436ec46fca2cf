"""What certifications are made of: categories of tests, log profiles, and policies."""

from typing import Literal

from pydantic import Field

from certification.logs.profile import LogProfileSpec
from certification.spec.category import CategorySpec
from certification.spec.certification import PolicySpec
from controlplane.foundation.schema import Json
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import Manifest, Object, Reply, document


class DefinitionStatus(Reply):
    built_in: bool


class CertificationCategoryManifest(Manifest):
    kind: Literal["CertificationCategory"]
    spec: CategorySpec


class CertificationCategory(Object):
    kind: Literal["CertificationCategory"]
    spec: CategorySpec
    status: DefinitionStatus


class LogProfileManifest(Manifest):
    kind: Literal["LogProfile"]
    spec: LogProfileSpec


class LogProfile(Object):
    kind: Literal["LogProfile"]
    spec: LogProfileSpec
    status: DefinitionStatus


class CertificationPolicyManifest(Manifest):
    kind: Literal["CertificationPolicy"]
    spec: PolicySpec


class PolicyStatus(Reply):
    problem: str | None = Field(description="Why its last run was refused.")


class CertificationPolicy(Object):
    kind: Literal["CertificationPolicy"]
    spec: PolicySpec
    status: PolicyStatus


def _operations(route: str, reply: type, manifest: type, name: str, spec: Json) -> list[Operation]:
    kind, plural = reply.__name__, route.title().replace("-", "")
    return [
        Operation(f"GET {route}/", f"list{plural}", f"List {plural}", Page(reply)),
        Operation(
            f"POST {route}/",
            f"apply{kind}",
            f"Create or replace a {kind}",
            reply,
            body=manifest,
            example=document(kind, name, spec),
            statuses=(200, 201),
        ),
        Operation(f"GET {route}/{{name}}/", f"get{kind}", f"Read a {kind}", reply),
        Operation(f"DELETE {route}/{{name}}/", f"delete{kind}", f"Delete a {kind}"),
    ]


_CATEGORY = {
    "domain": "compute",
    "variant": "burn",
    "shape": "node",
    "jobTemplate": {"image": "example/burn:1", "command": ["burn", "600"]},
}
_STEP = {"regex": r"step (?P<globalStep>\d+) took (?P<stepTiming>[\d.]+)"}
_PROFILE = {"warmupSteps": 5, "patterns": {"trainingStep": _STEP}}
_POLICY = {
    "maxAge": "168h",
    "certification": {"categories": [{"domain": "compute", "variant": "cutlass-gemm"}]},
}

OPERATIONS = [
    *_operations(
        "certification-categories",
        CertificationCategory,
        CertificationCategoryManifest,
        "burn",
        _CATEGORY,
    ),
    *_operations("log-profiles", LogProfile, LogProfileManifest, "my-trainer", _PROFILE),
    *_operations(
        "certification-policies",
        CertificationPolicy,
        CertificationPolicyManifest,
        "weekly",
        _POLICY,
    ),
]
