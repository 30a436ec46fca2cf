"""Resource profiles as API replies."""

from typing import Annotated, Literal

from controlplane.foundation.replies import Object, Verbatim, metadata_of
from controlplane.foundation.schema import Json
from workloads import models
from workloads.profiles.spec import ProfileSpec


class ResourceProfile(Object):
    kind: Literal["ResourceProfile"] = "ResourceProfile"
    spec: Annotated[Json, Verbatim(ProfileSpec)]


def profile_object(row: models.ResourceProfile) -> ResourceProfile:
    return ResourceProfile(metadata=metadata_of(row, generation=row.version), spec=row.spec)
