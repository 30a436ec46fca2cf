"""How an area describes a route."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PREFIX = "/api/v1/"


@dataclass(frozen=True, slots=True)
class Operation:
    route: str  # as in "GET workloads/{uid}/"; a path outside /api/v1/ starts with a slash
    id: str  # generated clients name their methods after it, so it never changes
    summary: str
    reply: Any = None  # a model, a Page of one, or None for no JSON
    body: Any = None  # a model; for PATCH, that of the whole object
    example: Any = None  # of the body
    description: str = ""
    statuses: tuple[int, ...] = ()  # of success; by default 200, or 204 with no reply
    optional_body: bool = False
    is_patch: bool = False  # the body is a merge patch, though the method is not PATCH
    other_replies: Mapping[str, str] = field(default_factory=dict)  # by media type, an example
    public: bool = False  # needs no token

    @property
    def method(self) -> str:
        return self.route.split()[0]

    @property
    def path(self) -> str:
        path = self.route.split()[1]
        return path if path.startswith("/") else PREFIX + path

    @property
    def successes(self) -> tuple[int, ...]:
        return self.statuses or ((200,) if self.reply or self.other_replies else (204,))


@dataclass(frozen=True, slots=True)
class Page:
    """`{items, next}`."""

    item: Any
