"""The Job, Deployment, RayJob and RayService that a workload can hold inline."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from controlplane.foundation.schema import Metadata, Name, RawObject
from workloads.spec.fields import Count, Issue, Part, Positive, unique, unsupported
from workloads.spec.kubernetes.pods import PodTemplate
from workloads.spec.kubernetes.selectors import LabelSelector

MAX_REPLICAS = 10_000
MAX_RETRIES = 1000

Replicas = Annotated[int, Field(ge=0, le=MAX_REPLICAS)]
Retries = Annotated[int, Field(ge=0, le=MAX_RETRIES)]
_WholeGang = Annotated[Any, unsupported("a gang succeeds, fails and is retried as a whole")]
_OwnController = Annotated[Any, unsupported("Cellwright manages it")]


class Inline(Part):
    metadata: Metadata = Metadata()
    status: Any = Field(None, exclude=True)


class JobSpec(Part):
    template: PodTemplate
    parallelism: Annotated[Replicas, Field(ge=1)] | None = None
    completions: Annotated[Replicas, Field(ge=1)] | None = None
    completion_mode: Literal["Indexed", "NonIndexed"] | None = None
    backoff_limit: Retries | None = None
    active_deadline_seconds: Positive | None = None
    ttl_seconds_after_finished: Count | None = None
    suspend: bool = False
    selector: LabelSelector | None = None  # Kubernetes writes it into every stored Job
    pod_replacement_policy: Literal["TerminatingOrFailed", "Failed"] | None = None
    manual_selector: Annotated[bool | None, unsupported("each attempt selects its own pods")] = None
    managed_by: _OwnController = None
    pod_failure_policy: _WholeGang = None
    success_policy: _WholeGang = None
    backoff_limit_per_index: _WholeGang = None
    max_failed_indexes: _WholeGang = None

    def issues(self) -> Iterator[Issue]:
        if self.completions and self.completions > (self.parallelism or 1):
            yield "completions", "Must not exceed parallelism: all pods of a gang run at once."

    @property
    def replicas(self) -> int | None:
        return self.completions or self.parallelism


class Job(Inline):
    api_version: Literal["batch/v1"] = "batch/v1"
    kind: Literal["Job"] = "Job"
    spec: JobSpec


class DeploymentSpec(Part):
    template: PodTemplate
    replicas: Replicas | None = None
    selector: LabelSelector | None = None
    min_ready_seconds: Count = 0
    progress_deadline_seconds: Positive | None = None
    revision_history_limit: Count | None = None
    strategy: RawObject | None = None  # warned of, not rendered
    paused: Annotated[bool | None, unsupported("set replicas to 0 instead")] = None

    def issues(self) -> Iterator[Issue]:
        if self.min_ready_seconds >= (self.progress_deadline_seconds or 600):
            yield "progressDeadlineSeconds", "Must be more than minReadySeconds."


class Deployment(Inline):
    api_version: Literal["apps/v1"] = "apps/v1"
    kind: Literal["Deployment"] = "Deployment"
    spec: DeploymentSpec


class HeadGroup(Part):
    template: PodTemplate
    ray_start_params: dict[str, str] = {}
    service_type: Literal["ClusterIP"] | None = None


class WorkerGroup(Part):
    group_name: Name
    template: PodTemplate
    replicas: Replicas | None = None
    min_replicas: Count | None = None
    max_replicas: Count | None = None
    num_of_hosts: Annotated[int, Field(ge=1, le=1)] | None = None
    ray_start_params: dict[str, str] = {}

    @property
    def size(self) -> int | None:
        return self.replicas if self.replicas is not None else self.min_replicas or None


class RayCluster(Part):
    head_group_spec: HeadGroup
    worker_group_specs: Annotated[list[WorkerGroup], unique("groupName")] = Field([], max_length=20)
    ray_version: str | None = None
    enable_in_tree_autoscaling: Annotated[bool | None, unsupported("a gang has a fixed size")] = (
        None
    )


class RayJobSpec(Part):
    ray_cluster_spec: RayCluster | None = None
    entrypoint: str | None = None
    runtime_env_yaml: str | None = Field(None, alias="runtimeEnvYAML")
    metadata: dict[str, str] = {}
    job_id: str | None = None
    entrypoint_num_cpus: Annotated[float, Field(ge=0)] | None = None
    entrypoint_num_gpus: Annotated[float, Field(ge=0)] | None = None
    entrypoint_resources: str | None = None
    active_deadline_seconds: Positive | None = None
    backoff_limit: Retries | None = None
    submission_mode: Literal["K8sJobMode", "HTTPMode"] | None = None
    submitter_pod_template: PodTemplate | None = None
    shutdown_after_job_finishes: bool | None = None
    ttl_seconds_after_finished: Count | None = None
    suspend: bool = False
    cluster_selector: Annotated[Any, unsupported("each job gets a Ray cluster of its own")] = None
    managed_by: _OwnController = None


class RayJob(Inline):
    api_version: Literal["ray.io/v1"] = "ray.io/v1"
    kind: Literal["RayJob"] = "RayJob"
    spec: RayJobSpec


class UpgradeStrategy(Part):
    type: Literal["None"]  # a second cluster would need GPUs that nothing has claimed


class RayServiceSpec(Part):
    ray_cluster_config: RayCluster | None = None
    serve_config_v2: str | None = None
    upgrade_strategy: UpgradeStrategy | None = None
    exclude_head_pod_from_serve_svc: bool | None = None
    service_unhealthy_second_threshold: Count | None = None
    deployment_unhealthy_second_threshold: Count | None = None


class RayService(Inline):
    api_version: Literal["ray.io/v1"] = "ray.io/v1"
    kind: Literal["RayService"] = "RayService"
    spec: RayServiceSpec
