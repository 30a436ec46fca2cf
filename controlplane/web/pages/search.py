from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from controlplane.accounts.pages import signed_in
from controlplane.cluster.models import Node
from controlplane.foundation.pages.requests import parameter
from scheduling.models import Queue
from workloads.pages.listing import LatestFirst, listed, matching

_SHOWN = 20


def search(request: HttpRequest) -> HttpResponse:
    """Workloads, nodes and queues by name. A single match is opened at once."""
    words = parameter(request, "q")
    workloads = LatestFirst(matching(listed(signed_in(request)), words))[:_SHOWN]
    nodes = list(Node.objects.filter(name__icontains=words).values_list("name", flat=True)[:_SHOWN])
    queues = list(Queue.objects.filter(name__icontains=words).values_list("name", flat=True))
    found = [
        *(("workloads:detail", workload.uid) for workload in workloads),
        *(("dashboard:node", name) for name in nodes),
        *(("dashboard:queue", name) for name in queues),
    ]
    if words and len(found) == 1:
        return redirect(*found[0])
    context = {"words": words, "workloads": workloads, "nodes": nodes, "queues": queues}
    return render(request, "dashboard/search.html", context)
