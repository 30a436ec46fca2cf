from controlplane.foundation.columns import JsonColumn
from controlplane.foundation.models import Named
from controlplane.foundation.schema import Json
from workloads.profiles.spec import ProfileSpec


class ResourceProfile(Named):
    spec = JsonColumn[Json](default=dict)

    @property
    def settings(self) -> ProfileSpec:
        return ProfileSpec.model_validate(self.spec)
