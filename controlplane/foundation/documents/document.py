"""A parsed document, which can say on which line a path was written."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from controlplane.foundation.documents.limits import MAX_KEY_LENGTH
from controlplane.foundation.errors import FieldError, Invalid

# The line of each key or item, by the id() of its map or list, so that the data stays plain.
Lines = dict[int, dict[str, int] | list[int]]


@dataclass(frozen=True, slots=True)
class Document:
    data: Any
    line: int = 1
    number: int = 1  # counted from 1, across the files of a request
    file: str | None = None
    faults: list[FieldError] = field(default_factory=list)  # found in reading: repeated keys, NUL
    lines: Lines = field(default_factory=dict, repr=False)

    def line_of(self, path: str) -> int:
        """The line of `path`, or of its nearest parent that is in the file."""
        value, line = self.data, self.line
        while path and (step := _first_step(value, path)):
            key, path = step
            lines: Any = self.lines.get(id(value))
            try:
                line = lines[key]
            except (LookupError, TypeError):
                break  # added after reading
            value = value[key]
        return line

    def locate(self, errors: Iterable[FieldError] = ()) -> list[FieldError]:
        """These errors and the document's own faults, with file and line, sorted by line."""
        located = [
            replace(
                error,
                line=error.line or self.line_of(error.path),
                document=self.number,
                file=self.file,
            )
            for error in dict.fromkeys([*self.faults, *errors])
        ]
        return sorted(located, key=lambda error: error.line or 0)

    @contextmanager
    def located(self) -> Iterator[Any]:
        """Yield the data, and add file and line to the errors of an Invalid that is raised.

        The block runs even when reading found faults, so that all errors are reported at once;
        they are raised after it, so run it in a transaction.
        """
        try:
            yield self.data
        except Invalid as error:
            raise Invalid(self.locate(error.errors)) from None
        if self.faults:
            raise Invalid(self.locate())


def _first_step(value: Any, path: str) -> tuple[str | int, str] | None:
    if isinstance(value, list) and path.startswith("["):
        index, _, rest = path[1:].partition("]")
        found = index.isdecimal() and int(index) < len(value)
        return (int(index), rest.removeprefix(".")) if found else None
    if isinstance(value, dict):
        # A key may itself hold dots, as labels do, so the longest match wins.
        for end in range(min(len(path), MAX_KEY_LENGTH), 0, -1):
            if path[end : end + 1] in ("", ".", "[") and path[:end] in value:
                return path[:end], path[end:].removeprefix(".")
    return None
