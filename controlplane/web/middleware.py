import re

from django.conf import settings
from django.http import HttpRequest, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware


class HostMiddleware(CommonMiddleware):
    """Checks the Host header, except on the paths that are called by a pod's address."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        path = request.path_info.lstrip("/")
        if any(re.search(pattern, path) for pattern in settings.INTERNAL_PATHS):
            return None
        return super().process_request(request)
