"""Switches for the simulated nodes' faults, and three things to try with them."""

from collections import Counter
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Exists, OuterRef
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from controlplane.accounts.pages import signed_in
from controlplane.accounts.permissions import require_admin
from controlplane.cluster.labels import SIMULATE
from controlplane.cluster.models import Node, Pod
from controlplane.foundation.pages.paging import paginate
from controlplane.foundation.pages.requests import parameter, reporting_refusals
from controlplane.web.pages import faults
from scheduling.models import Allocation, QueueCells
from workloads.models import Workload
from workloads.phases import Phase

_SHOWN = 16
_MIN_TO_DIAGNOSE = 4
# In GB/s, between what the simulated training GPUs reach with a slow link and without.
_DIAGNOSIS = {"categories": "communication/torch-all-reduce", "scale": "diagnose", "bandwidth": 200}
_SLEEPER = """\
apiVersion: cellwright/v1
kind: Workload
metadata:
  name: forgotten-notebook
spec:
  image: busybox
  entrypoint: sleep 3600
  gpus: 1
  idle: {enabled: true, gracePeriod: 30s, policy: Always}
"""


def sandbox(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    require_admin(user, "switch the sandbox's faults")
    simulated = Node.objects.filter(simulated=True, gpus__gt=0)
    if not simulated.exists():
        raise Http404
    page = paginate(request, simulated.filter(name__icontains=parameter(request, "q")), _SHOWN)
    idle_pods = Pod.objects.filter(
        workload_uid=OuterRef("uid"), annotations__has_key=f"{SIMULATE}idle"
    )
    running = Workload.objects.visible_to(user).filter(phase=Phase.RUNNING, gpus__gt=0)
    running = running.only("uid", "name", "namespace", "utilization").order_by("-pk")
    context = {
        "page": page,
        "nodes": [(node, faults.node_switches(node)) for node in page],
        "workloads": running.annotate(idling=Exists(idle_pods))[:_SHOWN],
        "claimant": _claimant(),
        "diagnosis": _diagnosis(),
        "sleeper": f"{reverse('workloads:new')}?{urlencode({'manifest': _SLEEPER})}",
    }
    return render(request, "dashboard/sandbox.html", context)


def _claimant() -> dict[str, object] | None:
    """The largest unused quota on a GPU model that is lent out. Submitting to it preempts."""
    lent = Allocation.objects.filter(claim__guaranteed=False, gpus__gt=0).values("node")
    models = set(Node.objects.filter(name__in=lent).values_list("gpu_model", flat=True))
    unused: Counter[tuple[str, str]] = Counter()
    for queue, cells in QueueCells.objects.values_list("queue", "cells"):
        for cell in cells:
            if cell["gpuModel"] in models and cell["healthy"] and not cell["usedGpus"]:
                unused[queue, cell["gpuModel"]] += cell["gpus"]
    if not unused:
        return None
    ((queue, model), gpus), *_ = unused.most_common()
    job = {"name": "claim-quota", "image": "busybox", "entrypoint": "sleep 60", "borrow": "false"}
    form = {**job, "queue": queue, "model": model, "gpus": gpus}
    return {**form, "url": f"{reverse('workloads:new')}?{urlencode(form)}"}


def _diagnosis() -> dict[str, object] | None:
    """A few nodes of one model with no guaranteed work, for a demonstration diagnosis."""
    guaranteed = Allocation.objects.filter(claim__guaranteed=True, claim__queue__isnull=False)
    free = Node.objects.filter(simulated=True, gpus__gt=0, problems=None)
    free = free.exclude(name__in=guaranteed.values("node"))
    models = free.values_list("gpu_model").annotate(count=Count("*")).order_by("-count")
    model, count = models.first() or ("", 0)
    if count < _MIN_TO_DIAGNOSE:
        return None
    names = list(free.filter(gpu_model=model).values_list("name", flat=True)[:8])
    form = {**_DIAGNOSIS, "node": names}
    url = f"{reverse('certification:new')}?{urlencode(form, doseq=True)}"
    first = Node.objects.get(name=names[0])
    slow_link = [each for each in faults.node_switches(first) if each.name == "slow-link"]
    return {"nodes": names, "url": url, "first": first, "switches": slow_link}


@require_POST
def switch_node(request: HttpRequest, name: str) -> HttpResponse:
    node = get_object_or_404(Node, name=name)
    on = "on" in request.POST
    fault = request.POST.get("on" if on else "off", "")
    with reporting_refusals(request):
        faults.switch_node(node, fault, on=on, actor=signed_in(request))
        state = "on" if on else "off"
        messages.success(request, f"{faults.NODE_FAULTS[fault].label} is {state} for {name}.")
    back = request.POST.get("next", "")
    return redirect(back if url_has_allowed_host_and_scheme(back, None) else "dashboard:sandbox")


@require_POST
def switch_idle(request: HttpRequest, uid: UUID) -> HttpResponse:
    user, on = signed_in(request), "on" in request.POST
    workload = get_object_or_404(Workload.objects.visible_to(user), uid=uid)
    with reporting_refusals(request):
        faults.switch_idle(workload, on=on, actor=user)
        messages.success(request, f"{workload} {'goes idle' if on else 'goes back to work'}.")
    return redirect("dashboard:sandbox")
