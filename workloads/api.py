"""workloads/, volumes/ and unknown-objects/."""

from typing import Any
from uuid import UUID

import django_filters as filters
from django.db.models import Prefetch, QuerySet
from django.http import StreamingHttpResponse
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.authentication import current_user
from controlplane.accounts.permissions import require_admin
from controlplane.cluster.models import Event
from controlplane.foundation.api import ApiView, DryRunQuery, PageQuery, applied_response, each
from controlplane.foundation.documents import single_document
from controlplane.foundation.errors import NotFound
from controlplane.foundation.schema import Schema
from workloads import objects, services
from workloads.filters import WorkloadFilter
from workloads.logs import LogQuery, read_logs
from workloads.models import Volume, Workload
from workloads.unknown import unknown_objects
from workloads.volumes import delete_volume


class Workloads(ApiView):
    filterset_class = WorkloadFilter
    queries = {"POST": DryRunQuery}

    def get(self, request: Request) -> Response:
        rows = Workload.objects.visible_to(self.actor).select_related("owner")
        return self.page(rows.defer("plan", "progress"), objects.workload_objects)

    def post(self, request: Request) -> Response:
        dry_run = self.query(DryRunQuery).dry_run
        # In no transaction of the view's, so the scheduler is woken before the reply is made.
        with single_document(self.documents()).located() as data:
            applied = services.apply_workload(data, actor=self.actor, dry_run=dry_run)
        return applied_response(applied)


class WorkloadView(ApiView):
    def workload(self, uid: UUID) -> Workload:
        visible = Workload.objects.visible_to(self.actor).select_related("owner", "queue")
        if workload := visible.filter(uid=uid).first():
            return workload
        raise NotFound(f"There is no workload {uid} that you may see.")


class DeleteQuery(Schema):
    volumes: bool = False


class WorkloadDetail(WorkloadView):
    queries = {"PATCH": DryRunQuery, "DELETE": DeleteQuery}

    def get(self, request: Request, uid: UUID) -> Response:
        return Response(objects.detailed_object(self.workload(uid)))

    def patch(self, request: Request, uid: UUID) -> Response:
        workload = self.workload(uid)
        with self.document(dry_run=self.query(DryRunQuery).dry_run) as patch:
            return applied_response(services.edit_workload(workload, patch, actor=self.actor))

    def delete(self, request: Request, uid: UUID) -> Response:
        volumes = self.query(DeleteQuery).volumes
        services.delete_workload(self.workload(uid), actor=self.actor, volumes=volumes)
        return Response(status=204)

    def lock(self, **kwargs: Any) -> None:
        Workload.objects.select_for_update(no_key=True).filter(**kwargs).exists()


class Cancel(WorkloadView):
    def post(self, request: Request, uid: UUID) -> Response:
        workload = self.workload(uid)
        services.cancel_workload(workload, actor=self.actor)
        return Response(objects.workload_object(workload))


class Logs(WorkloadView):
    queries = {"GET": LogQuery}

    def get(self, request: Request, uid: UUID) -> StreamingHttpResponse:
        def may_read() -> bool:
            user = current_user(request)
            return user is not None and Workload.objects.visible_to(user).filter(uid=uid).exists()

        chunks = read_logs(self.workload(uid), self.query(LogQuery), may_read)
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingHttpResponse(chunks, "text/plain; charset=utf-8", headers=headers)


class Events(WorkloadView):
    queries = {"GET": PageQuery}

    def get(self, request: Request, uid: UUID) -> Response:
        events = Event.objects.filter(subject=str(self.workload(uid).uid))
        return self.page(events, each(objects.event_object), order="pk")


class VolumeFilter(filters.FilterSet):
    name = filters.CharFilter()
    namespace = filters.CharFilter()
    queue = filters.CharFilter("queue__name")


def _volumes(user: Any) -> QuerySet[Volume]:
    users = Prefetch("workloads", Workload.objects.unfinished().only("uid", "finished_at"))
    return Volume.objects.visible_to(user).select_related("owner", "queue").prefetch_related(users)


class Volumes(ApiView):
    filterset_class = VolumeFilter

    def get(self, request: Request) -> Response:
        return self.page(_volumes(self.actor), each(objects.volume_object))


class VolumeDetail(ApiView):
    def get(self, request: Request, uid: UUID) -> Response:
        return Response(objects.volume_object(self._volume(uid)))

    def delete(self, request: Request, uid: UUID) -> Response:
        delete_volume(self._volume(uid), actor=self.actor)
        return Response(status=204)

    def _volume(self, uid: UUID) -> Volume:
        if volume := _volumes(self.actor).filter(uid=uid).first():
            return volume
        raise NotFound(f"There is no volume {uid} that you may see.")


class UnknownObjects(ApiView):
    queries = {"GET": PageQuery}

    def get(self, request: Request) -> Response:
        require_admin(self.actor, "list unknown objects")
        return self.page(unknown_objects(), each(objects.unknown_object), order="uid")


urlpatterns = [
    path("workloads/", Workloads.as_view(), name="workloads"),
    path("workloads/<uuid:uid>/", WorkloadDetail.as_view(), name="workload"),
    path("workloads/<uuid:uid>/cancel/", Cancel.as_view(), name="workload-cancel"),
    path("workloads/<uuid:uid>/logs/", Logs.as_view(), name="workload-logs"),
    path("workloads/<uuid:uid>/events/", Events.as_view(), name="workload-events"),
    path("volumes/", Volumes.as_view(), name="volumes"),
    path("volumes/<uuid:uid>/", VolumeDetail.as_view(), name="volume"),
    path("unknown-objects/", UnknownObjects.as_view(), name="unknown-objects"),
]
