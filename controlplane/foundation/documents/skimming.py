"""A quick look at a large file, for limits that reading would take seconds to reach.

What it counts is never more than the file holds. Whatever it misses, reading finds.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from controlplane.foundation.documents.brackets import bracket_depths
from controlplane.foundation.documents.limits import (
    MAX_ALIAS_VALUES,
    MAX_VALUES,
    Budget,
    check_depth,
)
from controlplane.foundation.documents.tokens import json_roots

_ANCHOR = re.compile(r"&(?<![^\s\[{,]&)[\w-]")
_ALIAS = re.compile(r"\*(?<![^\s\[{,]\*)[\w-]")
# A line with less indentation than this, and fewer levels of its own, is within the depth limit.
_DEEP = 24
# A line's rank is twice its indentation, and one more for a dash, which may stand in the column of
# its key. Its parent is the last line before it of a lower rank.
_MARKER, _EMPTY = -1, sys.maxsize


def skim_json(text: str, budget: Budget) -> None:
    """For valid JSON. Every step runs at the speed of C."""
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    bare = "".join(unescaped.split('"')[::2])  # without its strings
    budget.spend_values(max(bare.count(","), bare.count("[") + bare.count("{")), None)
    check_depth(max(bracket_depths(bare)), None)
    decoder = json.JSONDecoder(object_pairs_hook=_only_items, parse_int=len, parse_float=len)
    for root in json_roots(text, decoder):
        count = len(root) - root.count(None) if isinstance(root, list) else 1
        budget.spend_documents(count, None)


def _only_items(pairs: list[tuple[str, Any]]) -> Any:
    """In place of an object: its items if it has any, and else something that counts as one."""
    items = dict(pairs).get("items")
    return items if isinstance(items, list) else True


def yaml_outline(text: str) -> str:
    """The text with every line blanked that cannot matter to a limit.

    YAML indents whatever belongs to a line, text of several lines too. So a line means the same
    when only its parents are left around it.
    """
    if text.count("\n") > MAX_VALUES:  # no manifest, and too many lines to hold a list of
        return ""
    lines = text.split("\n")
    ranks = _ranks(lines)
    anchors = _lines_with(_ANCHOR, text)
    telling = {
        *_document_starts(lines, ranks),
        *_with_children(anchors, ranks),
        *_lines_with(_ALIAS, text),
        *(n for n, line in enumerate(lines) if len(line) > _DEEP and _is_deep(line, ranks[n])),
    }
    outline = [""] * len(lines)
    for number in _with_parents(telling, ranks):
        outline[number] = line = lines[number]
        if line.count("[") + line.count("{") > line.count("]") + line.count("}"):
            outline[number:] = lines[number:]  # indentation does not say where it is closed
            break
    return "\n".join(outline)


def _ranks(lines: list[str]) -> list[int]:
    contents = (line.lstrip(" ") for line in lines)
    ranks = [
        2 * (len(line) - len(content)) + (content[:2] in ("- ", "-"))
        if content and content[0] != "#"
        else _EMPTY
        for line, content in zip(lines, contents, strict=True)
    ]
    for number in [n for n, rank in enumerate(ranks) if rank == 0]:
        if lines[number][:4].rstrip() in ("---", "..."):
            ranks[number] = _MARKER
    return ranks


def _lines_with(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    number, position = 0, 0
    for match in islice(pattern.finditer(text), 2 * MAX_ALIAS_VALUES):
        number += text.count("\n", position, match.start())
        position = match.start()
        yield number


def _is_deep(line: str, rank: int) -> bool:
    if rank >= 2 * _DEEP:
        return rank != _EMPTY
    is_nesting = "[" in line or "{" in line or "- - " in line
    return is_nesting and line.count("[") + line.count("{") + line.count("- ") >= _DEEP


def _document_starts(lines: list[str], ranks: list[int]) -> Iterator[int]:
    """The first line of each document, and of each item of a List."""
    is_first, in_list, item_rank = True, True, None
    for number, rank in enumerate(ranks):
        if rank <= 0:
            in_list, item_rank = rank == _MARKER or lines[number].startswith("items:"), None
        elif in_list and item_rank is None and rank != _EMPTY:
            item_rank = rank
        if rank == item_rank or (is_first and rank != _EMPTY) or (in_list and rank == 0):
            yield number
            is_first = False
        if rank == _MARKER:
            is_first = True


def _with_children(numbers: Iterable[int], ranks: list[int]) -> Iterator[int]:
    """Of a vast value, as many lines as one alias of it needs to break the limit."""
    end = 0
    for number in numbers:
        if number >= end:
            end, last = number + 1, min(number + MAX_ALIAS_VALUES + 1, len(ranks))
            while end < last and ranks[end] > ranks[number]:
                end += 1
            yield from range(number, end)


def _with_parents(numbers: Iterable[int], ranks: list[int]) -> Iterator[int]:
    """In order. The parents that come before the line kept last are its parents too."""
    last = -1
    for number in sorted(numbers):
        if ranks[number] == _EMPTY:
            continue
        family = [number]
        for earlier in range(number - 1, last, -1):
            if ranks[earlier] < ranks[family[-1]]:
                family.append(earlier)
        yield from reversed(family)
        last = number
