"""What a view's handler takes and returns. The view enforces it, and OpenAPI publishes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from controlplane.foundation.replies import Reply
from controlplane.foundation.schema import Json, Schema

H = TypeVar("H", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Operation:
    """Decorates a handler, such as `get` or `post`."""

    id: str  # generated clients name their methods after it, so it never changes
    summary: str
    reply: type[Reply] | None = None
    query: type[Schema] | None = None  # a list with a FilterSet has PageQuery without saying so
    body: Any = None  # a Schema, or the Object whose manifest it is
    example: Json | None = None  # of the body
    description: str = ""
    statuses: tuple[int, ...] = (200,)  # of success; with no reply at all it is 204
    optional_body: bool = False
    is_patch: bool = False  # the body is a merge patch, though the method is not PATCH
    other_replies: Mapping[str, str] = field(default_factory=dict)  # by media type, an example

    def __call__(self, handler: H) -> H:
        vars(handler)["operation"] = self
        return handler
