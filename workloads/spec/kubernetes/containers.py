"""Containers, with their environment, resources and probes."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cellwright.common.text import did_you_mean
from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema import LabelKey, Name, Quantity
from controlplane.foundation.schema.envelope import matching
from workloads.spec.fields import (
    Address,
    Count,
    DataKey,
    EnvName,
    Image,
    InsidePath,
    Issue,
    MountPath,
    ObjectName,
    Part,
    PortName,
    PortNumber,
    PortReference,
    unique,
)
from workloads.spec.kubernetes.security import ContainerSecurity

# The resources whose request may be below their limit.
ELASTIC = ("cpu", "memory", "ephemeral-storage")

_HUGE = "hugepages-"
_MAX_AMOUNT = 2**56
_DIVISORS = {*(f"1{unit}" for unit in "kMGTPE"), *(f"1{unit}i" for unit in "KMGTPE")}


def _check_resource_name(name: str) -> str:
    if name.startswith(_HUGE):
        parse_amount("", name.removeprefix(_HUGE))
    elif name not in ELASTIC and ("/" not in name or name.startswith("requests.")):
        hint = " Ask for GPUs with gpus." if "gpu" in name.lower() else did_you_mean(name, ELASTIC)
        raise ValueError(f"{name!r} is not a resource that Kubernetes knows.{hint}")
    return name


ResourceName = Annotated[LabelKey, AfterValidator(_check_resource_name)]
PullPolicy = Literal["Always", "IfNotPresent", "Never"]
Protocol = Literal["TCP", "UDP", "SCTP"]
HeaderName = Annotated[str, matching("[-A-Za-z0-9]+", "header", "use letters, digits and '-'")]
PodField = Annotated[
    str,
    matching(
        r"metadata\.(name|namespace|uid|(labels|annotations)(\['[-\w./]+'\])?)"
        r"|spec\.(nodeName|serviceAccountName)|status\.(hostIP|podIP)s?",
        "field of a pod",
        "write it like metadata.name or status.podIP",
        400,
    ),
]
ContainerResource = Annotated[
    str,
    matching(
        r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-\w+)",
        "resource of a container",
        "write it like limits.cpu",
    ),
]


class OneOf(Part):
    """A part whose keys are alternatives."""

    def issues(self) -> Iterator[Issue]:
        yield from exactly_one(self, *type(self).model_fields)


def exactly_one(part: Part, *fields: str) -> Iterator[Issue]:
    if sum(getattr(part, field) is not None for field in fields) != 1:
        names = [type(part).model_fields[field].alias or field for field in fields]
        yield "", f"Needs exactly one of {', '.join(names)}."


def _amount_problem(name: str, quantity: str) -> str | None:
    amount = parse_amount(name, quantity)
    if amount > _MAX_AMOUNT:
        return f"{quantity} is more than any node has."
    # Only CPU is read in thousandths, which shows a fraction of a device.
    if "/" in name and parse_amount("cpu", quantity) % 1000:
        return f"Must be a whole number, not {quantity}."
    if name.startswith(_HUGE) and amount % (parse_amount("", name.removeprefix(_HUGE)) or 1):
        return f"Must be a whole number of pages, and {quantity} is not."
    return None


class Resources(Part):
    requests: dict[ResourceName, Quantity] = {}
    limits: dict[ResourceName, Quantity] = {}

    def issues(self) -> Iterator[Issue]:
        for side, quantities in (("requests", self.requests), ("limits", self.limits)):
            for name, quantity in quantities.items():
                if problem := _amount_problem(name, quantity):
                    yield f"{side}.{name}", problem
        for name in self.requests.keys() & self.limits.keys():
            request, limit = self.requests[name], self.limits[name]
            excess = parse_amount(name, request) - parse_amount(name, limit)
            if excess > 0:
                yield f"requests.{name}", f"The request, {request}, is above the limit, {limit}."
            elif excess and name not in ELASTIC:
                yield f"requests.{name}", f"Must equal the limit, {limit}."


class ClaimUse(Part):
    name: Name
    request: Name | None = None


class ContainerResources(Resources):
    claims: list[ClaimUse] = []


class Reference(Part):
    name: ObjectName


class OptionalReference(Reference):
    optional: bool | None = None


class KeyReference(OptionalReference):
    key: DataKey


class FieldReference(Part):
    api_version: Literal["v1"] | None = None
    field_path: PodField


class ResourceReference(Part):
    resource: ContainerResource
    container_name: Name | None = None
    divisor: Quantity | None = None

    def issues(self) -> Iterator[Issue]:
        units = {"1m"} if self.resource.endswith(".cpu") else _DIVISORS
        if self.divisor not in {None, "0", "1", *units}:
            yield "divisor", "Must be a unit: 1m or 1 for CPU, otherwise like 1, 1k or 1Mi."


class EnvSource(OneOf):
    secret_key_ref: KeyReference | None = None
    config_map_key_ref: KeyReference | None = None
    field_ref: FieldReference | None = None
    resource_field_ref: ResourceReference | None = None

    def issues(self) -> Iterator[Issue]:
        yield from super().issues()
        if self.field_ref and self.field_ref.field_path.endswith((".labels", ".annotations")):
            yield "fieldRef.fieldPath", "Must name one key, as in metadata.labels['app']."


class EnvVar(Part):
    name: EnvName
    value: str = ""
    value_from: EnvSource | None = None

    def issues(self) -> Iterator[Issue]:
        if self.value and self.value_from:
            yield "valueFrom", "Give value or valueFrom, not both."


class EnvFrom(Part):
    prefix: EnvName | None = None
    secret_ref: OptionalReference | None = None
    config_map_ref: OptionalReference | None = None

    def issues(self) -> Iterator[Issue]:
        yield from exactly_one(self, "secret_ref", "config_map_ref")


class Command(Part):
    command: list[str] = Field(min_length=1)


class Header(Part):
    name: HeaderName
    value: str


class Socket(Part):
    port: PortReference
    host: str = ""


class HttpGet(Socket):
    path: str = ""
    scheme: Literal["HTTP", "HTTPS"] | None = None
    http_headers: list[Header] = []


class Grpc(Part):
    port: PortNumber
    service: str = ""


class Sleep(Part):
    seconds: Count


class Probe(Part):
    exec: Command | None = None
    http_get: HttpGet | None = None
    tcp_socket: Socket | None = None
    grpc: Grpc | None = None
    initial_delay_seconds: Count | None = None
    period_seconds: Count | None = None
    timeout_seconds: Count | None = None
    success_threshold: Count | None = None
    failure_threshold: Count | None = None

    def issues(self) -> Iterator[Issue]:
        yield from exactly_one(self, "exec", "http_get", "tcp_socket", "grpc")


class RestartingProbe(Probe):
    """A liveness or start-up probe."""

    success_threshold: Annotated[int, Field(ge=0, le=1)] | None = None
    termination_grace_period_seconds: Annotated[int, Field(ge=1, le=10**9)] | None = None


class Hook(OneOf):
    exec: Command | None = None
    http_get: HttpGet | None = None
    sleep: Sleep | None = None


class Lifecycle(Part):
    post_start: Hook | None = None
    pre_stop: Hook | None = None


class ContainerPort(Part):
    container_port: PortNumber
    name: PortName | None = None
    protocol: Protocol = "TCP"
    host_port: Annotated[int, Field(ge=0, le=65535)] = 0
    host_ip: Address | None = Field(None, alias="hostIP")


class VolumeMount(Part):
    name: Name
    mount_path: MountPath
    sub_path: InsidePath = ""
    sub_path_expr: InsidePath = ""
    read_only: bool = False
    mount_propagation: Literal["None", "HostToContainer", "Bidirectional"] | None = None

    def issues(self) -> Iterator[Issue]:
        if self.sub_path and self.sub_path_expr:
            yield "subPathExpr", "Give subPath or subPathExpr, not both."


class Container(Part):
    name: Name
    image: Image = ""
    image_pull_policy: PullPolicy | None = None
    command: list[str] = []
    args: list[str] = []
    working_dir: str = ""
    env: list[EnvVar] = []
    env_from: list[EnvFrom] = []
    resources: ContainerResources = ContainerResources()
    ports: Annotated[list[ContainerPort], unique("name")] = []
    volume_mounts: Annotated[list[VolumeMount], unique("mountPath")] = []
    readiness_probe: Probe | None = None
    liveness_probe: RestartingProbe | None = None
    startup_probe: RestartingProbe | None = None
    lifecycle: Lifecycle | None = None
    security_context: ContainerSecurity | None = None
    termination_message_path: str = ""
    termination_message_policy: Literal["File", "FallbackToLogsOnError"] | None = None
    stdin: bool = False
    stdin_once: bool = False
    tty: bool = False

    def issues(self) -> Iterator[Issue]:
        if self.security_context and self.security_context.privileged:
            return
        for index, mount in enumerate(self.volume_mounts):
            if mount.mount_propagation == "Bidirectional":
                path = f"volumeMounts[{index}].mountPropagation"
                yield path, "Bidirectional needs a privileged container."


class InitContainer(Container):
    restart_policy: Literal["Always"] | None = None  # a sidecar, which runs beside the others

    def issues(self) -> Iterator[Issue]:
        yield from super().issues()
        if not self.restart_policy:
            for key in ("readinessProbe", "livenessProbe", "startupProbe", "lifecycle"):
                if key in self.dump():
                    yield key, "An init container has this only with restartPolicy: Always."
