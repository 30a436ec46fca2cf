"""Volumes, and what is downloaded into them."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema import Name, Quantity
from controlplane.foundation.schema.envelope import matching
from workloads.spec.fields import (
    DataKey,
    InsidePath,
    Issue,
    MountPath,
    ObjectName,
    Part,
    Text,
)

_SCHEME = r"[a-z][a-z0-9+.-]*://"
# The second form has no scheme, or a slash in its password.
_PASSWORD_IN_URL = re.compile(
    rf"\s*({_SCHEME}[^/]*@|({_SCHEME})?[^/:\[]*:(?!//|\d+/)[^@]*@)", re.IGNORECASE
)
_SSH = re.compile(r"ssh://|[\w.-]+@[\w.-]+:")


def _check_url(url: str) -> str:
    if _SSH.match(url):
        raise ValueError("SSH is not supported; use the https:// address, with a token if need be.")
    if _PASSWORD_IN_URL.match(url):
        raise ValueError("Keep credentials out of the URL; name a Secret that holds them instead.")
    return url


def _check_size(size: str) -> str:
    if not parse_amount("storage", size):
        raise ValueError("Must be more than 0.")
    return size


AccessMode = Literal["ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"]
Url = Annotated[Text, AfterValidator(_check_url)]
Size = Annotated[Quantity, AfterValidator(_check_size)]
Commit = Annotated[str, matching("[0-9a-fA-F]{4,64}", "commit", "give its hash")]
BucketName = Annotated[str, matching(r"\w[-\w.]*|\$\w+", "bucket name", "leave out the path", 255)]
RepoId = Annotated[
    str, matching(r"\w[-\w.]*(/\w[-\w.]*)?", "repository", "write it like org/model")
]


class Mount(Part):
    """A volume claim that exists already."""

    claim_name: ObjectName
    mount_path: MountPath
    sub_path: InsidePath = ""
    read_only: bool = False


class SecretVolume(Part):
    name: Name | None = None
    secret_name: ObjectName
    key: DataKey | None = None  # only this key is mounted
    sub_path: DataKey | None = None  # with it, mountPath is the file itself
    mount_path: MountPath


class Credential(Part):
    secret_name: ObjectName | None = None
    secret_key: DataKey | None = None
    file: MountPath | None = None  # a file of one of the workload's secretVolumes

    def issues(self) -> Iterator[Issue]:
        given = (bool(self.secret_name), bool(self.secret_key), bool(self.file))
        if given not in ((True, True, False), (False, False, True)):
            yield "", "Needs secretName and secretKey, or else file."


class File(Part):
    path: Text
    target_path: InsidePath = ""  # by default, the file's own name


class Folder(Part):
    path: str = Field("", max_length=4096)
    target_path: InsidePath = ""
    glob: Text = "**/*"


class Bucket(Part):
    name: BucketName
    files: list[File] = []
    folders: list[Folder] = []

    def issues(self) -> Iterator[Issue]:
        if not self.files and not self.folders:
            yield "", "Needs files or folders."


class S3(Part):
    endpoint_url: Url | None = None  # by default, AWS
    region: Name | None = None
    access_key_id: Credential | None = None
    secret_key: Credential | None = None
    buckets: list[Bucket] = Field(min_length=1)

    def issues(self) -> Iterator[Issue]:
        if bool(self.access_key_id) != bool(self.secret_key):
            missing = "secretKey" if self.access_key_id else "accessKeyId"
            yield missing, "Give both accessKeyId and secretKey, or neither for a public bucket."


class Gcs(Part):
    application_credentials: Credential | None = None
    buckets: list[Bucket] = Field(min_length=1)


class AzureBlob(Part):
    connection_string: Credential
    containers: list[Bucket] = Field(min_length=1)


class Git(Part):
    repository: Url
    branch: Text | None = None  # or a tag
    commit: Commit | None = None
    username: Credential | None = None
    token: Credential | None = None
    path: InsidePath = ""
    target_path: InsidePath = ""


class Downloads(Part):
    s3: list[S3] = Field([], alias="s3")
    gcs: list[Gcs] = []
    azure_blob: list[AzureBlob] = []
    git: list[Git] = []


class DataVolume(Part):
    storage_size: Size
    mount_path: MountPath | None = None
    download: Downloads = Downloads()


class HuggingFaceRepo(Part):
    repo_id: RepoId
    repo_type: Literal["model", "dataset"] = "model"
    revision: Text | None = None
    files: list[InsidePath] = []  # none: all of them


class HuggingFaceVolume(Part):
    storage_size: Size
    mount_path: MountPath | None = None
    pre_cache_repos: list[HuggingFaceRepo] = []


class Storage(Part):
    storage_enabled: bool = True
    storage_class_name: ObjectName | None = None
    access_mode: AccessMode | SkipJsonSchema[None] = Field(
        None, description="By default ReadWriteOnce for one pod, and ReadWriteMany for more."
    )
    data: DataVolume | None = None
    hugging_face: HuggingFaceVolume | None = None
