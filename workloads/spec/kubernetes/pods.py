"""Pod templates."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from controlplane.foundation.schema import LabelKey, LabelValue, Metadata, Name
from workloads.spec.fields import (
    Address,
    Count,
    Issue,
    ObjectName,
    Part,
    Positive,
    Text,
    repeats,
    unique,
    unsupported,
)
from workloads.spec.kubernetes.containers import Container, InitContainer, Reference, exactly_one
from workloads.spec.kubernetes.security import PodSecurity
from workloads.spec.kubernetes.selectors import Affinity, Toleration
from workloads.spec.kubernetes.volumes import Volume


class HostAlias(Part):
    ip: Address
    hostnames: list[ObjectName] = []


class DnsOption(Part):
    name: Text
    value: str | None = None


class DnsConfig(Part):
    nameservers: list[Address] = Field([], max_length=3)
    searches: list[ObjectName] = Field([], max_length=32)
    options: list[DnsOption] = []


class ReadinessGate(Part):
    condition_type: LabelKey


class ResourceClaim(Part):
    name: Name
    resource_claim_name: ObjectName | None = None
    resource_claim_template_name: ObjectName | None = None

    def issues(self) -> Iterator[Issue]:
        yield from exactly_one(self, "resource_claim_name", "resource_claim_template_name")


class PodSpec(Part):
    containers: list[Container] = Field(min_length=1, max_length=32)
    init_containers: list[InitContainer] = Field([], max_length=32)
    volumes: Annotated[list[Volume], unique("name")] = []
    resource_claims: Annotated[list[ResourceClaim], unique("name")] = []
    image_pull_secrets: list[Reference] = []
    restart_policy: Literal["Always", "OnFailure", "Never"] | None = None
    termination_grace_period_seconds: Count | None = None
    active_deadline_seconds: Positive | None = None
    readiness_gates: list[ReadinessGate] = []
    runtime_class_name: ObjectName | None = None
    enable_service_links: bool | None = None

    security_context: PodSecurity | None = None
    service_account_name: ObjectName | None = None
    service_account: ObjectName | None = None  # the older spelling
    automount_service_account_token: bool | None = None
    host_network: bool = False
    host_pid: bool = Field(False, alias="hostPID")
    host_ipc: bool = Field(False, alias="hostIPC")
    share_process_namespace: bool | None = None

    hostname: Name | None = None
    subdomain: Name | None = None
    host_aliases: list[HostAlias] = []
    dns_policy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"] | None = None
    dns_config: DnsConfig | None = None

    node_selector: dict[LabelKey, LabelValue] = {}
    node_name: ObjectName | None = None
    affinity: Affinity | None = None
    tolerations: list[Toleration] = []
    scheduler_name: ObjectName | None = None
    priority_class_name: ObjectName | None = None
    topology_spread_constraints: Annotated[
        Any, unsupported("pods are placed as a gang; use preferredTopologyLabel")
    ] = None
    scheduling_gates: Annotated[Any, unsupported("only Cellwright gates its pods")] = None
    resources: Annotated[Any, unsupported("set resources on the containers")] = None
    priority: Annotated[Any, unsupported("use the workload's priority")] = None

    def named_containers(self) -> Iterator[tuple[str, Container]]:
        """Every container, with its path."""
        for index, container in enumerate(self.containers):
            yield f"containers[{index}]", container
        for index, container in enumerate(self.init_containers):
            yield f"initContainers[{index}]", container

    def issues(self) -> Iterator[Issue]:
        containers = list(self.named_containers())
        for index in repeats(container.name for _, container in containers):
            path, container = containers[index]
            yield f"{path}.name", f"{container.name!r} is used twice."
        claims = {claim.name for claim in self.resource_claims}
        for path, container in containers:
            for index, use in enumerate(container.resources.claims):
                if use.name not in claims:
                    yield f"{path}.resources.claims[{index}].name", "Is not in resourceClaims."
        if self.dns_policy == "None" and not (self.dns_config and self.dns_config.nameservers):
            yield "dnsConfig.nameservers", "Required when dnsPolicy is None."
        if self.share_process_namespace and self.host_pid:
            yield "shareProcessNamespace", "Cannot be combined with hostPID."


class PodTemplate(Part):
    metadata: Metadata = Metadata()
    spec: PodSpec
