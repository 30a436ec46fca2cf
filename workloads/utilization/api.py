"""gpu-workloads/ and usage/."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

import django_filters as filters
from django.db.models import Q, QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.urls import path
from django.utils import timezone
from pydantic import BeforeValidator, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from cellwright.common.durations import format_time
from controlplane.foundation.api import ApiView
from controlplane.foundation.errors import Invalid, NotFound
from controlplane.foundation.schema import Duration, Schema
from workloads.utilization.metering import history
from workloads.utilization.metering.usage import Group, as_csv, usage
from workloads.utilization.models import GpuWorkload
from workloads.utilization.objects import gpu_workload_objects

DEFAULT_DAYS = 30


class GpuWorkloadFilter(filters.FilterSet):
    name = filters.CharFilter()
    namespace = filters.CharFilter()
    queue = filters.CharFilter()
    owner = filters.CharFilter("user")
    phase = filters.CharFilter(method="_in_phase")
    foreign = filters.BooleanFilter(
        "workload_uid", "isnull", widget=filters.widgets.BooleanWidget()
    )
    ended = filters.BooleanFilter(
        "ended_at", "isnull", exclude=True, widget=filters.widgets.BooleanWidget()
    )

    def _in_phase(
        self, rows: QuerySet[GpuWorkload], name: str, value: str
    ) -> QuerySet[GpuWorkload]:
        phases = {phase.lower(): phase for phase in GpuWorkload.Phase.values}
        wanted = [each.strip().lower() for each in value.split(",")]
        if not phases.keys() >= set(wanted):
            raise Invalid.at("phase", f"Must be among {', '.join(phases.values())}.")
        return rows.filter(phase__in=[phases[each] for each in wanted])


class GpuWorkloads(ApiView):
    filterset_class = GpuWorkloadFilter

    def get(self, request: Request) -> Response:
        rows = GpuWorkload.objects.visible_to(self.actor).defer("recent")
        return self.page(rows, gpu_workload_objects, order="uid")


class GpuWorkloadDetail(ApiView):
    def get(self, request: Request, key: str) -> Response:
        return Response(gpu_workload_objects([self.find(key)])[0])

    def find(self, key: str) -> GpuWorkload:
        row = GpuWorkload.objects.visible_to(self.actor).filter(Q(uid=key) | Q(name=key)).first()
        if row is None:
            raise NotFound(f"No GPU workload has the uid or name {key!r}.")
        return row


class HistoryQuery(Schema):
    span: Duration = timedelta(hours=24)


class GpuWorkloadHistory(GpuWorkloadDetail):
    queries = {"GET": HistoryQuery}

    def get(self, request: Request, key: str) -> Response:
        series = history.utilization_series(self.find(key).uid, self.query(HistoryQuery).span)
        items = [{"time": format_time(at), "utilization": value} for at, value in series]
        return Response({"items": items, "next": None})


def _to_day(value: object) -> object:
    """A time stands for its day in UTC."""
    try:
        moment = datetime.fromisoformat(str(value))
        return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    except (ValueError, OverflowError):
        raise ValueError("Write a day like 2026-01-31.") from None


Day = Annotated[date, BeforeValidator(_to_day)]
Groups = Annotated[list[Group], BeforeValidator(lambda text: text.replace(",", " ").split())]


class UsageQuery(Schema):
    since: Day | None = None
    until: Day | None = None
    group_by: Groups = [Group.QUEUE]
    queue: str | None = None
    user: str | None = None
    namespace: str | None = None
    workload: str | None = None
    format: Literal["json", "csv"] | None = None
    limit: int = Field(1000, ge=1, le=1000)
    cursor: int = Field(0, ge=0)

    def days(self) -> tuple[date, date]:
        until = self.until or timezone.now().date()
        since = self.since or date.fromordinal(max(until.toordinal() - DEFAULT_DAYS + 1, 1))
        if since > until:
            raise Invalid.at("since", f"Must not be after {until}, the last day.")
        return since, until


class Usage(ApiView):
    queries = {"GET": UsageQuery}

    def get(self, request: Request) -> HttpResponseBase:
        query = self.query(UsageQuery)
        since, until = query.days()
        narrowing = query.model_dump(include={"queue", "user", "namespace", "workload"})
        rows = usage(since, until, query.group_by, actor=self.actor, **narrowing)
        if (
            query.format or ("csv" if "text/csv" in request.headers.get("Accept", "") else "")
        ) == "csv":
            disposition = f'attachment; filename="usage-{since}-{until}.csv"'
            return HttpResponse(
                as_csv(rows, query.group_by),
                "text/csv; charset=utf-8",
                headers={"Content-Disposition": disposition},
            )
        end = query.cursor + query.limit
        more = replace_query_param(request.build_absolute_uri(), "cursor", end)
        page = {"items": rows[query.cursor : end], "next": more if end < len(rows) else None}
        return Response(page | {"since": since, "until": until})


urlpatterns = [
    path("gpu-workloads/", GpuWorkloads.as_view(), name="gpu-workloads"),
    path("gpu-workloads/<str:key>/", GpuWorkloadDetail.as_view(), name="gpu-workload"),
    path("gpu-workloads/<str:key>/history/", GpuWorkloadHistory.as_view(), name="gpu-history"),
    path("usage/", Usage.as_view(), name="usage"),
]
