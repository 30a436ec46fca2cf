from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.gzip import gzip_page

from controlplane.accounts.pages import signed_in
from controlplane.foundation.pages.requests import choice
from controlplane.web.pages.attention import concerns
from controlplane.web.pages.cellmap.drawing import cluster_tree, draw
from controlplane.web.pages.cellmap.paint import Palette
from controlplane.web.pages.queues import queue_rows
from controlplane.web.pages.totals import SPANS, cluster_totals, totals_chart
from scheduling.models import Queue
from scheduling.pages import queue_colours
from workloads.pages.listing import LatestFirst, listed

_MAX_QUEUES = 10
_MAX_TILES = 128  # so that the map leaves room for the rest
_MAX_WORKLOADS = 15


@gzip_page
def overview(request: HttpRequest) -> HttpResponse:
    user, tree, span = signed_in(request), cluster_tree(), choice(request, "span", SPANS)
    queues = list(Queue.objects.all())
    largest = sorted(queues, key=lambda queue: -(queue.status.get("quotaGpus") or 0))
    map_url = reverse("dashboard:map")
    context = {
        "totals": cluster_totals(tree),
        "map": draw(tree, Palette("queue", queue_colours()), max_tiles=_MAX_TILES),
        "choose": f"{map_url}?",
        "open": f"{map_url}?at=",
        "rows": queue_rows(largest[:_MAX_QUEUES]),
        "queue_count": len(queues),
        "concerns": concerns(user, queues),
        "spans": SPANS,
        "span": span,
        "chart": totals_chart(span),
        "workloads": LatestFirst(listed(user))[:_MAX_WORKLOADS],
    }
    return render(request, "dashboard/overview.html", context)
