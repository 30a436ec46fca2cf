"""The OpenAPI document and its page. They are the same everywhere, so they need no token."""

from functools import cache

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe


@login_not_required
@require_safe
def schema(request: HttpRequest) -> JsonResponse:
    from controlplane.web.openapi.building import openapi_document  # few processes ever need it

    return JsonResponse(openapi_document())


@login_not_required
@require_safe
def docs(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_page())


@cache
def _page() -> str:
    from controlplane.web.openapi.page import page_context

    return render_to_string("api_docs.html", page_context())
