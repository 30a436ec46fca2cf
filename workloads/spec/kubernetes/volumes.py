"""The volumes of a pod."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema import LabelKey, LabelValue, Name, Quantity
from controlplane.foundation.schema.envelope import matching
from workloads.spec.fields import (
    DataKey,
    FileMode,
    Image,
    InsidePath,
    Issue,
    ObjectName,
    Part,
    Text,
)
from workloads.spec.kubernetes.containers import (
    FieldReference,
    OneOf,
    OptionalReference,
    PullPolicy,
    Reference,
    ResourceReference,
    exactly_one,
)

AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
FilePath = Annotated[
    InsidePath, matching(r"(?s)(?!\.\.).+", "file name", "write a relative path", 1024)
]
AbsolutePath = Annotated[
    str, matching(r"(?!.*/\.\.(/|$))/.*", "path", "start with '/' and leave out '..'", 4096)
]


class Item(Part):
    key: DataKey
    path: FilePath
    mode: FileMode | None = None


class EmptyDir(Part):
    medium: str = ""
    size_limit: Quantity | None = None


class SecretSource(Part):
    secret_name: ObjectName
    items: list[Item] = []
    default_mode: FileMode | None = None
    optional: bool | None = None


class KeysProjection(OptionalReference):
    items: list[Item] = []


class ConfigMapSource(KeysProjection):
    default_mode: FileMode | None = None


class ClaimSource(Part):
    claim_name: ObjectName
    read_only: bool = False


class HostPath(Part):
    path: AbsolutePath
    type: Literal[
        "",
        "DirectoryOrCreate",
        "Directory",
        "FileOrCreate",
        "File",
        "Socket",
        "CharDevice",
        "BlockDevice",
    ] = ""


class Nfs(Part):
    server: Text
    path: AbsolutePath
    read_only: bool = False


class Csi(Part):
    driver: ObjectName
    fs_type: str | None = None
    read_only: bool | None = None
    volume_attributes: dict[str, str] = {}
    node_publish_secret_ref: Reference | None = None


class ImageSource(Part):
    reference: Annotated[Image, Field(min_length=1)]
    pull_policy: PullPolicy | None = None


class DownwardFile(Part):
    path: FilePath
    mode: FileMode | None = None
    field_ref: FieldReference | None = None
    resource_field_ref: ResourceReference | None = None

    def issues(self) -> Iterator[Issue]:
        yield from exactly_one(self, "field_ref", "resource_field_ref")
        if self.field_ref and not self.field_ref.field_path.startswith("metadata."):
            yield "fieldRef.fieldPath", "A volume can hold only fields of metadata."
        if self.resource_field_ref and not self.resource_field_ref.container_name:
            yield "resourceFieldRef.containerName", "Required."


class DownwardProjection(Part):
    items: list[DownwardFile] = []


class DownwardSource(DownwardProjection):
    default_mode: FileMode | None = None


class TokenProjection(Part):
    path: FilePath
    audience: str = ""
    expiration_seconds: Annotated[int, Field(ge=600, le=2**32)] | None = None


class Projection(OneOf):
    secret: KeysProjection | None = None
    config_map: KeysProjection | None = None
    downward_api: DownwardProjection | None = Field(None, alias="downwardAPI")
    service_account_token: TokenProjection | None = None


class Projected(Part):
    sources: list[Projection] = []
    default_mode: FileMode | None = None


class StorageAmount(Part):
    storage: Quantity

    def issues(self) -> Iterator[Issue]:
        if not parse_amount("storage", self.storage):
            yield "storage", "Must be more than 0."


class StorageRequest(Part):
    requests: StorageAmount


class ClaimSpec(Part):
    access_modes: list[AccessMode] = Field(min_length=1)
    resources: StorageRequest
    storage_class_name: ObjectName | None = None
    volume_mode: Literal["Filesystem"] | None = None


class ClaimMetadata(Part):
    labels: dict[LabelKey, LabelValue] = {}
    annotations: dict[LabelKey, str] = {}


class ClaimTemplate(Part):
    metadata: ClaimMetadata = ClaimMetadata()
    spec: ClaimSpec


class Ephemeral(Part):
    volume_claim_template: ClaimTemplate


class Volume(Part):
    name: Name
    empty_dir: EmptyDir | None = None
    secret: SecretSource | None = None
    config_map: ConfigMapSource | None = None
    persistent_volume_claim: ClaimSource | None = None
    host_path: HostPath | None = None
    nfs: Nfs | None = None
    csi: Csi | None = None
    image: ImageSource | None = None
    downward_api: DownwardSource | None = Field(None, alias="downwardAPI")
    projected: Projected | None = None
    ephemeral: Ephemeral | None = None

    def issues(self) -> Iterator[Issue]:
        if len(sources := [key for key in self.dump() if key != "name"]) > 1:
            yield "", f"A volume has one source, not {' and '.join(sources)}."
