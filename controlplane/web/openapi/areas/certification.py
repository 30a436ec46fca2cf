"""Testing nodes: runs, their workflows and their reports."""

from typing import Annotated, Any, Literal

import msgspec
from pydantic import ConfigDict, Field, WithJsonSchema

from certification.logs.goodput import Goodput
from certification.planning import diagnose, overrides, partition
from certification.spec.certification import CertificationSpec
from certification.spec.options import Options
from certification.spec.workload_run import WorkloadRunSpec
from certification.states import Outcome, Phase, Result, Standing
from controlplane.foundation.schema import Json
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import (
    Condition,
    Manifest,
    Object,
    Rendered,
    Reply,
    Time,
    Uid,
    document,
)


def _schema_of(record: type) -> Json:
    schema = msgspec.json.schema_components([record])[1][record.__name__]
    return {key: schema[key] for key in ("type", "properties", "required")}


def _with_fields_of(record: type) -> ConfigDict:
    """For a reply into which a stored record is spread."""
    fields = _schema_of(record)["properties"]

    def add(schema: Json) -> None:
        schema["properties"].update(fields)

    return ConfigDict(json_schema_extra=add)


InfrastructureFault = Annotated[Any, WithJsonSchema(_schema_of(diagnose.Fault))]
AppliedOverride = Annotated[Any, WithJsonSchema(_schema_of(overrides.AppliedOverride))]


class NamedNode(Reply):
    name: str
    reason: str
    message: str


class Progress(Reply):
    phase: Phase
    reason: str | None
    message: str | None
    conditions: list[Condition]
    start_time: Time | None
    completion_time: Time | None


class CategoryStatus(Reply):
    domain: str
    variant: str
    workflow: str
    status: Phase
    succeeded_nodes: list[str]
    failed_nodes: list[NamedNode]
    infrastructure_faults: list[InfrastructureFault]


class RunStatus(Progress):
    result: Result
    simulated: bool
    policy: str | None = Field(description="The CertificationPolicy that started it.")
    failed_nodes: list[NamedNode]
    excluded_nodes: list[NamedNode]
    category_statuses: list[CategoryStatus]


class CertificationManifest(Manifest):
    kind: Literal["Certification"]
    spec: CertificationSpec


class Certification(Object):
    kind: Literal["Certification"]
    spec: CertificationSpec = Field(description="Only admins see its options.")
    status: RunStatus
    rendered: Rendered = None


class WorkloadRunManifest(Manifest):
    kind: Literal["WorkloadRun"]
    spec: WorkloadRunSpec


class WorkloadRun(Object):
    kind: Literal["WorkloadRun"]
    spec: WorkloadRunSpec
    status: RunStatus
    rendered: Rendered = None


class Bandwidths(Reply):
    alg_bandwidth: float | None = Field(alias="algBandwidthGBps")
    bus_bandwidth: float | None = Field(alias="busBandwidthGBps")


class MessageSize(Bandwidths):
    bytes: int
    samples: int


class CollectiveRun(Bandwidths):
    collective: str | None
    ranks: int | None
    hosts: int | None
    rows: int
    peak_bytes: int | None
    at_largest_size: float | None = Field(alias="largestSizeBusBandwidthGBps")
    average: float | None = Field(alias="avgBusBandwidthGBps")
    verdict: Literal["pass", "fail"]
    problem: str | None
    sizes: list[MessageSize]


class GemmGpu(Reply):
    index: int
    best: float = Field(alias="bestTFLOPS")


class Measurement(Reply):
    """It has the fields of each kind of log that was read: nccl, training, dcgm or gemm."""

    model_config = _with_fields_of(Goodput)

    runs: list[CollectiveRun] | None = None
    transports: list[str] | None = None
    version: str | None = None
    passed_tests: list[str] | None = None
    failed_tests: list[str] | None = None
    skipped_tests: list[str] | None = None
    failed_gpus: list[int] | None = None
    gemm: float | None = Field(None, alias="gemmTFLOPS")
    gpus: list[GemmGpu] | None = None


class FailureLog(Reply):
    pod_name: str
    node_name: str | None
    exit_code: int | None
    reason: str | None
    tail: str


class Findings(Reply):
    outcome: Outcome | None
    values: dict[str, float] = Field(description="By the names that thresholds use.")
    measurement: Measurement | None
    warnings: list[str]
    failure_log: FailureLog | None = Field(description="For admins.")


class Try(Reply):
    group: str
    stage: str | None
    iteration: int
    retry: int
    nodes: list[str]


class WorkflowJobSpec(Try):
    mnnvl: bool | None = Field(alias="enableMNNVL")


class WorkflowJobStatus(Findings, Progress):
    workload: Uid | None
    restart_count: int


class WorkflowJob(Object):
    kind: Literal["Job"]
    spec: WorkflowJobSpec
    status: WorkflowJobStatus


class Verdict(Reply):
    judged: bool | None = Field(description="Whether any threshold applied.")
    inconclusive: bool
    succeeded_nodes: list[str]
    suspect_nodes: list[str]
    failed_nodes: list[NamedNode]
    infrastructure_faults: list[InfrastructureFault]
    transient_failures: list[str]
    flags: list[str]
    taken_out: list[str]
    withheld: list[str] = Field(description="Singled out, but over the cap on Bad nodes.")
    cleared: list[str]
    applied_overrides: list[AppliedOverride]


class NodeGroup(Reply):
    model_config = _with_fields_of(partition.Group)

    phase: Literal["Pending", "Running", "Succeeded", "Failed"]


class WorkflowSpec(Reply):
    domain: str
    variant: str
    options: Options | None = Field(None, description="For admins.")


class WorkflowStatus(Verdict, Progress):
    platform: str | None
    gpu_architecture: str | None
    excluded_nodes: list[NamedNode]
    iteration: int
    groups: list[NodeGroup]
    jobs: list[WorkflowJob]


class Workflow(Object):
    kind: Literal["Workflow"]
    spec: WorkflowSpec
    status: WorkflowStatus


class ReportJob(Findings, Try):
    name: str
    uid: Uid
    reason: str
    finding: str | None
    message: str
    runtime_sec: float | None


class ReportCategory(Verdict):
    domain: str
    variant: str
    workflow: str
    status: Phase
    reason: str | None
    message: str
    runtime_sec: float | None
    scale: str | None
    iterations: int
    thresholds: dict[str, str]
    goodput_by_domain: dict[str, float]
    jobs: list[ReportJob]


class ReportCell(Reply):
    standing: Literal["Passed", "Suspect", "Failed", "NotRun", "Pending", "Running"]
    message: str


class ReportNode(Reply):
    name: str
    results: list[ReportCell | None] = Field(description="One for each category, in their order.")


class Report(Reply):
    kind: Literal["Certification", "WorkloadRun"]
    name: str
    uid: Uid
    result: Result
    message: str
    simulated: bool
    platform: str | None
    gpu: str | None
    start_time: Time | None
    runtime_sec: float | None
    total_nodes: int
    excluded_nodes: list[NamedNode]
    failed_nodes: list[NamedNode]
    node_results: list[ReportNode]
    categories: list[ReportCategory]


class NodeResultSpec(Reply):
    node: str
    category: str


class NodeResultStatus(Reply):
    standing: Standing
    message: str
    metric: str | None
    value: float | None
    simulated: bool
    latest: bool
    certification: Uid | None


class NodeResult(Object):
    kind: Literal["NodeResult"]
    spec: NodeResultSpec
    status: NodeResultStatus


def _run_operations(route: str, reply: type, manifest: type, example: Json) -> list[Operation]:
    kind, one = reply.__name__, f"{route}/{{uid}}/"
    return [
        Operation(f"GET {route}/", f"list{kind}s", f"List {kind}s, newest first", Page(reply)),
        Operation(
            f"POST {route}/",
            f"start{kind}",
            f"Start a {kind}",
            reply,
            body=manifest,
            example=example,
            statuses=(200, 201),
        ),
        Operation(f"GET {one}", f"get{kind}", f"Read a {kind}", reply),
        Operation(f"DELETE {one}", f"delete{kind}", f"Delete a {kind}"),
        Operation(f"POST {one}cancel/", f"cancel{kind}", f"Stop a {kind}", reply),
        Operation(
            f"GET {one}report/",
            f"get{kind}Report",
            "Read its report, as JSON, text or JUnit",
            Report,
            other_replies={"text/plain": "Result: PASSED\n", "application/xml": "<testsuites/>"},
        ),
        Operation(
            f"GET {one}workflows/",
            f"list{kind}Workflows",
            "List its workflows, with their jobs and measurements",
            Page(Workflow),
        ),
    ]


_BURN_IN = {"categories": [{"domain": "communication", "variant": "torch-all-reduce"}]}
_SOAK = {"image": "example/train:1", "numNodes": 2, "framework": {"exec": {"command": ["soak"]}}}

OPERATIONS = [
    *_run_operations(
        "certifications",
        Certification,
        CertificationManifest,
        document("Certification", "burn-in", _BURN_IN),
    ),
    *_run_operations(
        "workload-runs", WorkloadRun, WorkloadRunManifest, document("WorkloadRun", "soak", _SOAK)
    ),
    Operation("GET node-results/", "listNodeResults", "List nodes' results", Page(NodeResult)),
]
