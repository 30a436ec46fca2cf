from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.gzip import gzip_page

from controlplane.accounts.pages import signed_in
from controlplane.foundation.pages.requests import choice
from controlplane.web.pages.cellmap.drawing import MAX_GPUS_DRAWN, cluster_tree, draw
from controlplane.web.pages.cellmap.paint import COLOURINGS, Palette
from controlplane.web.pages.cellmap.virtual_cells import group_cells
from scheduling.cellmap import virtual_cells
from scheduling.models import Allocation, Queue
from scheduling.pages import queue_colours
from workloads.pages.mentions import mentions


@gzip_page
def cell_map(request: HttpRequest) -> HttpResponse:
    tree = cluster_tree()
    trail = tree.trail(request.GET.get("at", ""))
    scope = trail[-1] if trail else tree

    uid = _uid(request.GET.get("workload", ""))
    gang = list(Allocation.objects.filter(claim__holder=uid).order_by("node")) if uid else []
    if gang and scope is tree and tree.gpus > MAX_GPUS_DRAWN:
        scope = tree.around({allocation.node for allocation in gang})

    colours = queue_colours()
    name = request.GET.get("queue", "")
    queue = Queue.objects.filter(name=name).first() if name in colours else None
    cells = virtual_cells(queue) if queue else []
    palette = Palette(choice(request, "colour", COLOURINGS), colours, uid, name if queue else "")
    kept = {key: request.GET[key] for key in ("at", "colour", "view") if request.GET.get(key)}
    context = {
        "map": draw(scope, palette, bound={node for cell in cells for node in cell["nodes"]}),
        "colourings": COLOURINGS,
        "as_table": request.GET.get("view") == "table",
        "trail": trail,
        "around_gang": not trail and scope is not tree,
        "workload": mentions(signed_in(request), [uid]).get(uid),
        "gang": gang,
        "queue": queue,
        "colour": colours.get(name),
        "virtual_cells": group_cells(cells),
        # Worked out once, because a thousand links share them.
        "choose": f"?{urlencode(kept)}&" if kept else "?",
        "open": f"?{urlencode({k: v for k, v in request.GET.items() if k != 'at'} | {'at': ''})}",
    }
    return render(request, "dashboard/map.html", context)


def _uid(text: str) -> str:
    try:
        return str(UUID(text))
    except ValueError:
        return ""
