"""queues/ and priority-classes/. Everyone signed in reads them; admins write."""

from typing import Any

import django_filters as filters
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from controlplane.accounts.permissions import require_admin
from controlplane.foundation.api import ApiView, DryRunQuery, applied_response, each
from controlplane.foundation.schema import Schema, read_envelope
from scheduling import priorities, queues
from scheduling.cellmap import virtual_cells
from scheduling.models import PriorityClass, Queue
from scheduling.objects import priority_class_object, queue_object
from scheduling.previews import preview_quota
from scheduling.specs import QueueSpec


class QueueFilter(filters.FilterSet):
    name = filters.CharFilter()
    team = filters.CharFilter("teams__name")


class Queues(ApiView):
    filterset_class = QueueFilter
    queries = {"POST": DryRunQuery}

    def get(self, request: Request) -> Response:
        return self.page(Queue.objects.all(), each(queue_object), order="name")

    def post(self, request: Request) -> Response:
        dry_run = self.query(DryRunQuery).dry_run
        with self.document(dry_run=dry_run) as data:
            return applied_response(queues.create_queue(data, actor=self.actor), dry_run=dry_run)


class QueueDetail(ApiView):
    queries = {"PATCH": DryRunQuery}

    def get(self, request: Request, name: str) -> Response:
        return Response(queue_object(queues.find_queue(name)))

    def patch(self, request: Request, name: str) -> Response:
        with self.document(dry_run=self.query(DryRunQuery).dry_run) as patch:
            return applied_response(queues.patch_queue(name, patch, actor=self.actor))

    def delete(self, request: Request, name: str) -> Response:
        queues.delete_queue(name, actor=self.actor)
        return Response(status=204)

    def lock(self, **kwargs: Any) -> None:
        queues.lock_quotas()


class QueueCellsQuery(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: int = Field(0, ge=0)


class QueueCells(ApiView):
    queries = {"GET": QueueCellsQuery}

    def get(self, request: Request, name: str) -> Response:
        query, cells = self.query(QueueCellsQuery), virtual_cells(queues.find_queue(name))
        end = query.cursor + query.limit
        next_url = replace_query_param(request.build_absolute_uri(), "cursor", end)
        more = end < len(cells)
        return Response({"items": cells[query.cursor : end], "next": next_url if more else None})


class QueuePreview(ApiView):
    """What a PATCH with this body would do. The queue need not exist."""

    def post(self, request: Request, name: str) -> Response:
        require_admin(self.actor, "preview a quota")
        queue = Queue.objects.filter(name=name).first() or Queue(name=name)
        with self.document(optional=True) as patch:
            spec = read_envelope(QueueSpec, queues.patched_document(queue, patch)).spec
        outlook = preview_quota(name, spec)
        return Response(
            {
                "errors": [{"path": e.path, "message": e.message} for e in outlook.problems],
                "quotaGpus": outlook.quota_gpus,
                "shortfallGpus": outlook.shortfall_gpus,
                "cells": outlook.cells,
                "leftGpus": outlook.left if outlook.listed else None,
                "newBorrowers": [
                    {"uid": str(claim.holder), "name": claim.title, "gpus": claim.gpus}
                    for claim in outlook.borrowers
                ],
            }
        )


class PriorityClassFilter(filters.FilterSet):
    name = filters.CharFilter()


class PriorityClasses(ApiView):
    filterset_class = PriorityClassFilter

    def get(self, request: Request) -> Response:
        return self.page(PriorityClass.objects.all(), each(priority_class_object), order="name")


class PriorityClassDetail(ApiView):
    def get(self, request: Request, name: str) -> Response:
        return Response(priority_class_object(priorities.find_priority_class(name)))

    def delete(self, request: Request, name: str) -> Response:
        priorities.delete_priority_class(name, actor=self.actor)
        return Response(status=204)
