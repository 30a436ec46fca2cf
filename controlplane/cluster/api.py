"""settings/ and exporters/."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.cluster.kinds import patch_settings
from controlplane.cluster.models import Exporter, Installation
from controlplane.cluster.objects import exporter_object, settings_object
from controlplane.foundation.api import ApiView, DryRunQuery, applied_response, each


class SettingsDetail(ApiView):
    queries = {"PATCH": DryRunQuery}

    def get(self, request: Request) -> Response:
        return Response(settings_object())

    def patch(self, request: Request) -> Response:
        with self.document(dry_run=self.query(DryRunQuery).dry_run) as data:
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

    def get(self, request: Request) -> Response:
        return self.page(Exporter.objects.all(), each(exporter_object), order="url")


urlpatterns = [
    path("settings/", SettingsDetail.as_view(), name="settings"),
    path("exporters/", Exporters.as_view(), name="exporters"),
]
