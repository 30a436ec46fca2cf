"""Pagination without COUNT queries, so that a long history costs no more than a short one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from django.http import HttpRequest

T = TypeVar("T")
Row_co = TypeVar("Row_co", covariant=True)

PAGE_SIZE = 50
_LAST_PAGE = 1_000_000


class Sliceable(Protocol[Row_co]):
    def __getitem__(self, part: slice, /) -> Iterable[Row_co]: ...


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    rows: list[T]
    number: int
    first: int  # its first row's position in the whole list, from 1
    has_next: bool
    key: str  # the query parameter that holds its number

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


def paginate(
    request: HttpRequest,
    rows: Sliceable[T],
    size: int = PAGE_SIZE,
    key: str = "page",
) -> Page[T]:
    """Return the page that `?page=` selects. A second list on one page needs its own `key`."""
    try:
        number = min(max(int(request.GET.get(key, "")), 1), _LAST_PAGE)
    except ValueError:
        number = 1
    start = (number - 1) * size
    found = list(rows[start : start + size + 1])
    return Page(found[:size], number, start + 1, has_next=len(found) > size, key=key)
