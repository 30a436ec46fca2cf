from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from controlplane.accounts.admin_base import ReadOnlyAdmin
from controlplane.foundation.pages import text
from controlplane.foundation.pages.tags import words
from workloads.utilization.models import GpuWorkload


class PhaseFilter(admin.SimpleListFilter):
    """Django's own would offer "Pending Gpu"."""

    title = parameter_name = "phase"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(phase, words(phase)) for phase in GpuWorkload.Phase.values]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(phase=self.value()) if self.value() else queryset


@admin.register(GpuWorkload)
class GpuWorkloadAdmin(ReadOnlyAdmin):
    about = "Whatever has GPU pods, whoever started it. From its deadline on, it may be stopped."
    list_display = ["name", "namespace", "queue", "phase", "gpus", "busy", "deadline"]
    list_filter = [PhaseFilter, "queue"]
    search_fields = ["name", "namespace", "user"]
    ordering = ["-created_at"]
    show_full_result_count = False

    @admin.display(description="utilisation", ordering="utilization")
    def busy(self, row: GpuWorkload) -> str:
        return text.percent(row.utilization)
