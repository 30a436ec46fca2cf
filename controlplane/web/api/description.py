"""The OpenAPI document and its page. They are the same everywhere, so they need no token.

Each view imports drf-spectacular when it is first called, since few processes ever need it.
"""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe


@login_not_required
@require_safe
def schema(request: HttpRequest) -> JsonResponse:
    from controlplane.web.openapi.document import openapi_document

    return JsonResponse(openapi_document())


@login_not_required
@require_safe
def docs(request: HttpRequest) -> HttpResponse:
    # The split view serves its script by URL, because our CSP allows none inline.
    from drf_spectacular.views import SpectacularSwaggerSplitView

    view = SpectacularSwaggerSplitView.as_view(
        url_name="api-schema", template_name="api_docs.html", throttle_classes=()
    )
    return view(request)
