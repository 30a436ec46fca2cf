"""A fast parser of Prometheus' text format: skips unwanted lines and parses labels once. Pure."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'
# The last group catches whatever is not a label, so that one pass both reads and checks.
_LABEL = re.compile(
    rf'[ \t]*(?:([a-zA-Z_][\w.]*)|"({_QUOTED})")[ \t]*=[ \t]*"({_QUOTED})"[ \t]*(?:,[ \t]*|\Z)|(.+)'
)
_ESCAPE = re.compile(r'\\([\\"n])')


class BadScrape(Exception):
    """A source returned nothing usable. The message is for the operator."""


Value = tuple[str, float, float | None]  # a metric's name, its value, and its time if given
Series = tuple[dict[str, str], list[Value]]  # labels, and every value that has just those


def parse(text: str, wanted: Callable[[str], object]) -> list[Series]:
    """Return the samples whose names are wanted, grouped by label set. Raises BadScrape."""
    *lines, unfinished = text.split("\n")
    if text[:200].lstrip().startswith("<"):
        raise BadScrape("It answered with an HTML page, not with metrics.")
    if unfinished.strip():
        # A truncated value could read as valid: 100 as 1.
        raise BadScrape("The reply was cut off: its last line has no end.")
    names: dict[str, str] = {}  # by the text before the labels; "" if not wanted
    values: dict[str, list[Value]] = defaultdict(list)  # by the text of the labels
    try:
        for line in lines:
            head, brace, rest = line.partition("{")
            if not brace:
                if line[:1] == "#":
                    continue
                head, rest = _without_labels(line)
            if (name := names.get(head)) is None:
                name = names[head] = _wanted_name(head.strip(), wanted)
            if name:
                labels, _, numbers = rest.rpartition("}")
                try:
                    values[labels].append((name, float(numbers), None))
                except ValueError:
                    value, milliseconds = numbers.split()
                    values[labels].append((name, float(value), float(milliseconds) / 1000))
    except ValueError:
        raise BadScrape(f"Line {lines.index(line) + 1} is not a metric: {line[:80]!r}") from None
    return [(_parse_labels(labels), its_values) for labels, its_values in values.items()]


def _without_labels(line: str) -> tuple[str, str]:
    name, *numbers = line.split() or [""]
    return name, " ".join(numbers)


def _wanted_name(name: str, wanted: Callable[[str], object]) -> str:
    if not name or name[0] == "#":
        return ""
    if not _NAME.fullmatch(name):
        raise ValueError(name)
    return name if wanted(name) else ""


def _parse_labels(text: str) -> dict[str, str]:
    # Fast path: without escapes, every second piece is a value and the rest is the same per GPU.
    pieces = text.split('"')
    if len(pieces) % 2 and "\\" not in text and (names := _names_between(tuple(pieces[::2]))):
        return dict(zip(names, pieces[1::2], strict=True))
    return _parse_any_labels(text)


@lru_cache(maxsize=64)
def _names_between(pieces: tuple[str, ...]) -> list[str]:
    names = [piece.strip(",=") for piece in pieces[:-1]]
    usual = '""'.join(pieces) == ",".join(f'{name}=""' for name in names)
    return names if usual and all(map(_NAME.fullmatch, names)) else []


def _parse_any_labels(text: str) -> dict[str, str]:
    found = _LABEL.findall(text.strip())
    if found and found[-1][-1]:
        raise BadScrape(f"These are not labels: {text[:80]!r}")
    labels = {name or quoted_name: value for name, quoted_name, value, _ in found}
    if "\\" in text:
        return {_unescape(name): _unescape(value) for name, value in labels.items()}
    return labels


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text)
