from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from controlplane.accounts.admin_base import AdminsOnly
from controlplane.accounts.models import User
from controlplane.accounts.pages import signed_in
from controlplane.foundation.spec_forms import SpecAdmin, SpecForm
from workloads.models import ResourceProfile
from workloads.profiles.services import apply_profile, delete_profile, users_of
from workloads.profiles.spec import ProfileSpec


class ProfileForm(SpecForm):
    schema = ProfileSpec

    def state(self, row: ResourceProfile) -> object:
        return row.spec

    def apply(self, actor: User | None) -> list[str]:
        return apply_profile(self.document, actor=actor).warnings


@admin.register(ResourceProfile)
class ProfileAdmin(SpecAdmin, AdminsOnly):
    about = "Rules for the CPU, memory and other settings that pods are given."
    form = ProfileForm
    list_display = ["name", "strategy", "description"]

    def strategy(self, profile: ResourceProfile) -> str:
        return profile.settings.strategy.value

    def description(self, profile: ResourceProfile) -> str:
        return profile.settings.description

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        users = [f"Named by {user}" for profile in objs for user in users_of(profile.name)]
        return [f"Resource profile: {profile}" for profile in objs], {}, set(), users

    def delete_model(self, request: HttpRequest, obj: ResourceProfile) -> None:
        delete_profile(obj.name, actor=signed_in(request))
