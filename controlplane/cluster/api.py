"""settings/ and exporters/."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.cluster import objects
from controlplane.cluster.kinds import patch_settings
from controlplane.cluster.models import Exporter, Installation
from controlplane.foundation.api import ApiView, DryRunQuery, Operation, applied_response, each
from controlplane.foundation.replies import Page


class SettingsDetail(ApiView):
    @Operation("getSettings", "Read the settings", objects.Settings)
    def get(self, request: Request) -> Response:
        return Response(objects.settings_object())

    @Operation(
        "editSettings",
        "Change the settings",
        objects.Settings,
        query=DryRunQuery,
        body=objects.Settings,
        example={"spec": {"idle": {"enabled": True, "gracePeriod": "30m"}}},
    )
    def patch(self, request: Request) -> Response:
        with self.document() as data:
            applied = patch_settings(data, actor=self.actor)
        return applied_response(applied)

    def lock(self, **kwargs: Any) -> None:
        Installation.objects.select_for_update().exists()


class ExporterFilter(filters.FilterSet):
    node = filters.CharFilter()
    failing = filters.BooleanFilter(method="_failing", widget=filters.widgets.BooleanWidget())

    def _failing(self, rows: QuerySet[Exporter], name: str, value: bool) -> QuerySet[Exporter]:
        return rows.exclude(error="") if value else rows.filter(error="")


class Exporters(ApiView):
    filterset_class = ExporterFilter

    @Operation("listExporters", "List the sources of readings", Page[objects.Exporter])
    def get(self, request: Request) -> Response:
        return self.page(Exporter.objects.all(), each(objects.Exporter.of), order="url")


urlpatterns = [
    path("settings/", SettingsDetail.as_view(), name="settings"),
    path("exporters/", Exporters.as_view(), name="exporters"),
]
