"""Replies as JSON."""

from collections.abc import Iterable
from typing import Any

from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request

from controlplane.foundation.replies import Reply


class ReplyRenderer(JSONRenderer):
    def render(self, data: Any, *args: Any, **kwargs: Any) -> bytes:
        if isinstance(data, Reply):
            return data.model_dump_json(by_alias=True).encode()
        return super().render(data, *args, **kwargs)


class AlwaysJson(DefaultContentNegotiation):
    """Ignores Accept and leaves `?format=` to the view, which may reply with logs or CSV."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
