"""Django's admin, with what operators change most at the top."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import AdminConfig
from django.http import HttpRequest

_FIRST_APPS = ("scheduling", "accounts", "cluster")
_FIRST_MODELS = ("Queue", "Team")


def _rank(name: str, first: tuple[str, ...]) -> int:
    return first.index(name) if name in first else len(first)


class Site(admin.AdminSite):
    index_title = "Administration"
    empty_value_display = "–"

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        for app in apps:
            app["models"].sort(
                key=lambda model: (_rank(model["object_name"], _FIRST_MODELS), model["view_only"])
            )
        return sorted(apps, key=lambda app: _rank(app["app_label"], _FIRST_APPS))


class Config(AdminConfig):
    default_site = "controlplane.web.admin_site.Site"
