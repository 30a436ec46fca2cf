"""preemptions/, newest first."""

from uuid import UUID

import django_filters as filters
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.foundation.api import ApiView, each
from controlplane.foundation.errors import NotFound
from scheduling.models import Preemption
from scheduling.objects import preemption_object


class PreemptionFilter(filters.FilterSet):
    victim = filters.CharFilter()
    preemptor = filters.CharFilter()
    queue = filters.CharFilter("victim_queue")
    reason = filters.CharFilter(lookup_expr="iexact")
    inProgress = filters.BooleanFilter("finished_at", lookup_expr="isnull")
    since = filters.IsoDateTimeFilter("created_at", lookup_expr="gte")


class Preemptions(ApiView):
    filterset_class = PreemptionFilter

    def get(self, request: Request) -> Response:
        return self.page(Preemption.objects.visible_to(self.actor), each(preemption_object))


class PreemptionDetail(ApiView):
    def get(self, request: Request, uid: UUID) -> Response:
        preemption = Preemption.objects.visible_to(self.actor).filter(uid=uid).first()
        if preemption is None:
            raise NotFound(f"There is no preemption {uid}.")
        return Response(preemption_object(preemption))
