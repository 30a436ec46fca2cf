from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from controlplane.accounts.models import User
from controlplane.foundation.spec_forms import SpecAdmin, SpecForm
from scheduling.admin.base import AdminsOnly, actor_of
from workloads.models import ResourceProfile
from workloads.profiles.services import apply_profile, delete_profile, users_of
from workloads.profiles.spec import ProfileSpec


class ProfileForm(SpecForm):
    def schema(self) -> type[ProfileSpec]:
        return ProfileSpec

    def state(self, row: ResourceProfile) -> object:
        return row.spec

    def apply(self, actor: User | None) -> list[str]:
        name = self.cleaned_data.get("name", self.instance.name)
        applied = apply_profile({"metadata": {"name": name}, "spec": self.spec}, actor=actor)
        return applied.warnings


@admin.register(ResourceProfile)
class ProfileAdmin(SpecAdmin, AdminsOnly):
    about = "Rules for the CPU, memory and other settings that pods are given."
    form = ProfileForm
    fields = ["name", "seen"]
    list_display = ["name", "strategy", "description"]

    def strategy(self, profile: ResourceProfile) -> str:
        return profile.settings.strategy.value

    def description(self, profile: ResourceProfile) -> str:
        return profile.settings.description

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if obj else []

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        users = [f"Named by {user}" for profile in objs for user in users_of(profile.name)]
        return [f"Resource profile: {profile}" for profile in objs], {}, set(), users

    def save_model(
        self, request: HttpRequest, obj: ResourceProfile, form: Any, change: bool
    ) -> None:
        super().save_model(request, obj, form, change)
        obj.pk = ResourceProfile.objects.get(name=obj.name).pk

    def delete_model(self, request: HttpRequest, obj: ResourceProfile) -> None:
        delete_profile(obj.name, actor=actor_of(request))
