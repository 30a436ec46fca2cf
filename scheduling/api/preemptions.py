"""preemptions/, newest first."""

from uuid import UUID

import django_filters as filters
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.foundation.api import ApiView, Operation, each
from controlplane.foundation.errors import NotFound
from controlplane.foundation.replies import Page
from scheduling import objects
from scheduling.models import Preemption


class PreemptionFilter(filters.FilterSet):
    victim = filters.CharFilter()
    preemptor = filters.CharFilter()
    queue = filters.CharFilter("victim_queue")
    reason = filters.CharFilter(lookup_expr="iexact")
    inProgress = filters.BooleanFilter("finished_at", lookup_expr="isnull")
    since = filters.IsoDateTimeFilter("created_at", lookup_expr="gte")


class Preemptions(ApiView):
    filterset_class = PreemptionFilter

    @Operation("listPreemptions", "List preemptions, newest first", Page[objects.Preemption])
    def get(self, request: Request) -> Response:
        return self.page(Preemption.objects.visible_to(self.actor), each(objects.preemption_object))


class PreemptionDetail(ApiView):
    @Operation("getPreemption", "Read a preemption", objects.Preemption)
    def get(self, request: Request, uid: UUID) -> Response:
        preemption = Preemption.objects.visible_to(self.actor).filter(uid=uid).first()
        if preemption is None:
            raise NotFound(f"There is no preemption {uid}.")
        return Response(objects.preemption_object(preemption))
