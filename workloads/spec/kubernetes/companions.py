"""The Services and ConfigMaps that can be applied with a workload."""

import base64
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator

from controlplane.foundation.schema import Json, LabelKey, LabelValue, Metadata, Name
from controlplane.foundation.schema.envelope import matching
from workloads.spec.fields import (
    DataKey,
    Issue,
    ObjectName,
    Part,
    PortNumber,
    PortReference,
    Text,
    repeats,
    unique,
    unsupported,
)
from workloads.spec.kubernetes.containers import Protocol

_External = Annotated[Any, unsupported("it would open the Service beyond the cluster")]
# Kubernetes fills these in, so they are in objects saved from a cluster.
_ServerSet = Annotated[Any, Field(exclude=True)]


def _check_base64(text: str) -> str:
    base64.b64decode("".join(text.split()), validate=True)
    return text


class ServiceMetadata(Metadata):
    name: Annotated[Name, matching("[a-z].*", "name of a Service", "start with a letter")]


class ServicePort(Part):
    port: PortNumber
    name: Name | None = None
    protocol: Protocol = "TCP"
    target_port: PortReference = None
    app_protocol: Text | None = None
    node_port: _External = None


class ServiceSpec(Part):
    selector: dict[LabelKey, LabelValue] = Field(min_length=1)
    ports: Annotated[list[ServicePort], unique("name")] = []
    type: Literal["ClusterIP"] = "ClusterIP"
    cluster_ip: str = Field("", alias="clusterIP")  # only None is kept
    publish_not_ready_addresses: bool = False
    session_affinity: Literal["None", "ClientIP"] = "None"
    internal_traffic_policy: Literal["Cluster", "Local"] = "Cluster"
    ip_family_policy: Literal["SingleStack", "PreferDualStack", "RequireDualStack"] | None = None
    external_ips: _External = Field(None, alias="externalIPs")
    cluster_ips: _ServerSet = Field(None, alias="clusterIPs")
    ip_families: _ServerSet = None

    @property
    def is_headless(self) -> bool:
        return self.cluster_ip == "None"

    def issues(self) -> Iterator[Issue]:
        if not (self.ports or self.is_headless):
            yield "ports", "Required, unless clusterIP is None."
        for index in repeats((port.port, port.protocol) for port in self.ports):
            yield f"ports[{index}].port", f"{self.ports[index].port} is used twice."
        for index, port in enumerate(self.ports):
            if len(self.ports) > 1 and not port.name:
                yield f"ports[{index}].name", "Required where there are several ports."


class Service(Part):
    api_version: Literal["v1"]
    kind: Literal["Service"]
    metadata: ServiceMetadata
    spec: ServiceSpec
    status: _ServerSet = None


class ConfigMapMetadata(Metadata):
    name: ObjectName


class ConfigMap(Part):
    api_version: Literal["v1"]
    kind: Literal["ConfigMap"]
    metadata: ConfigMapMetadata
    data: dict[DataKey, str] = {}
    binary_data: dict[DataKey, Annotated[str, AfterValidator(_check_base64)]] = {}
    immutable: bool = False

    def issues(self) -> Iterator[Issue]:
        for key in sorted(self.data.keys() & self.binary_data.keys()):
            yield f"binaryData.{key}", "Is in data too."


COMPANION_KINDS: dict[str, type[Service | ConfigMap]] = {"Service": Service, "ConfigMap": ConfigMap}


def _to_companion(value: Any) -> Service | ConfigMap:
    """Dispatch on `kind`, so that an error is reported once and not for each union member."""
    kind = COMPANION_KINDS.get(str(value.get("kind"))) if isinstance(value, dict) else None
    if kind is None:
        raise ValueError("Must be a Service or a ConfigMap.")
    return kind.model_validate(value)


Companion = Annotated[
    Service | ConfigMap,
    PlainValidator(_to_companion, json_schema_input_type=Json),
    PlainSerializer(lambda companion: companion.dump(), return_type=Json),
]
