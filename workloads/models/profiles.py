import uuid

from django.db import models

from controlplane.foundation.schema import Json
from workloads.profiles.spec import ProfileSpec


class ResourceProfile(models.Model):
    uid = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    name = models.CharField(max_length=63, unique=True)
    spec: "models.JSONField[Json, Json]" = models.JSONField(default=dict)
    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def settings(self) -> ProfileSpec:
        return ProfileSpec.model_validate(self.spec)
