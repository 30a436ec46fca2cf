"""Pages by key, so that rows written between two requests shift nothing."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from pydantic import Field
from rest_framework.utils.urls import replace_query_param

from cellwright.common.text import is_storable
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import Json, Schema

M = TypeVar("M", bound=Model)
T = TypeVar("T")
Render = Callable[[list[M]], Iterable[Json]]


class PageQuery(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = ""


def each(to_object: Callable[[M], Json]) -> Render[M]:
    """For objects that need no query of their own."""
    return lambda rows: map(to_object, rows)


def read_page(
    request: HttpRequest, rows: QuerySet[M], render: Render[M], order: str, query: PageQuery
) -> Json:
    """`order` is one unique field, with "-" in front for descending."""
    field = order.removeprefix("-")
    if query.cursor:
        rows = _after(rows, order, query.cursor)
    found = list(rows.order_by(order)[: query.limit + 1])
    page, next_url = found[: query.limit], None
    if len(found) > len(page):
        cursor = base64.urlsafe_b64encode(str(getattr(page[-1], field)).encode()).decode()
        next_url = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
    return {"items": list(render(page)), "next": next_url}


def slice_page(
    request: HttpRequest, items: Iterable[T], key: Callable[[T], str], query: PageQuery
) -> tuple[list[T], str | None]:
    """For a list that is not a table: one page in the order of a unique key, and the next's URL."""
    rest = sorted((each for each in items if key(each) > query.cursor), key=key)
    page = rest[: query.limit]
    if len(rest) == len(page):
        return page, None
    return page, replace_query_param(request.build_absolute_uri(), "cursor", key(page[-1]))


def _after(rows: QuerySet[M], order: str, cursor: str) -> QuerySet[M]:
    lookup = f"{order[1:]}__lt" if order.startswith("-") else f"{order}__gt"
    try:
        key: Any = base64.b64decode(cursor, altchars=b"-_", validate=True).decode()
        if is_storable(key):
            return rows.filter(**{lookup: key})
    except (ValueError, ValidationError):
        pass
    raise Invalid.at("cursor", "Not a cursor of this list; follow the `next` URL as it is.")
