"""HiveD's inspect routes on the main port, for anyone with a token."""

from typing import Any

from django.http import HttpRequest
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from controlplane.foundation.api.rendering import AlwaysJson
from scheduling.hived.serving.protocol import respond_to_read


class Inspect(APIView):
    """Replies as HiveD does, errors included."""

    content_negotiation_class = AlwaysJson

    def get(self, request: Request, route: str) -> Response:
        return _respond(request)

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Response:
        return _respond(request)


def _respond(request: HttpRequest) -> Response:
    reply = respond_to_read(request.method or "", request.path_info)
    return Response(reply.body, reply.status)
