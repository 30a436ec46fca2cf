"""Skims YAML in brackets (flow style), whose indentation says nothing of its shape.

The parser finds where the brackets open. What they hold is searched in long strides, and never
value by value.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, islice, pairwise, takewhile

import yaml

from controlplane.foundation.documents.limits import (
    MAX_ALIAS_VALUES,
    MAX_VALUES,
    Budget,
    check_depth,
)
from controlplane.foundation.documents.tokens import LOADER

_VAST = 2_000  # tokens in one pair of brackets
_LOOK_AHEAD = 10_000  # tokens
_MOST_ROUNDS = 16
_MOST_KEPT_MARKS = 5 * MAX_ALIAS_VALUES  # brackets and commas of anchored values
_KEEP = "\0"  # after an opening bracket, it keeps the pair from being folded; no YAML holds it

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(set(range(256)) - _STEPS.keys())
_BLANK = r" \t\n\x85\u2028\u2029"
_MARK = r",\[\]{}"
_GAP = f"[{_BLANK}:?]"
_STRIDE = re.compile(
    rf"""
    (?P<clear> (?:                                   # what cannot be mistaken for structure:
        (?: [{_MARK}] (?: [^'"\#!]* [{_MARK}] )?     # a stretch with no quote or comment
          | "[^"\\{_MARK}&*]*+"                      # simple quoted text
          | '[^'{_MARK}&*]*+' (?!')
          | [&*][\w-]++ | !!?\w*+[{_BLANK}]          # an anchor, an alias or a tag
          | [^{_BLANK}{_MARK}'"\#&*!:?] [^{_MARK}:\#]*+    # plain text, which may hold quotes
            (?: (?: :(?![{_BLANK}]) | (?<![{_BLANK}])\# ) [^{_MARK}:\#]*+ ){{0,100}}
            (?= [{_MARK}] | :[{_BLANK}] | (?<=[{_BLANK}])\# )
          | {_GAP}
        ) {_GAP}*+
    ){{1,1000}} )
    | (?P<quoted> "[^"\\]*+ (?:\\.[^"\\]*+)*+ " | '[^']*+ (?:''[^']*+)*+ ' )
    | (?: \#[^\n\x85\u2028\u2029]*+ [{_BLANK}]*+ ){{1,1000}}    # comments
    | .+                                             # the unforeseen, and all that follows it
    """,
    re.VERBOSE | re.DOTALL,
)
_BRACKET = re.compile(r"[\[\]{}]")
_STRUCTURE = re.compile(f"[{_MARK}]")
_ANCHORED = re.compile(rf"&[\w-]++[{_BLANK}]*+(?=[\[{{])")
_ITEMS = re.compile(rf"""items["']?[{_BLANK}]*+:[{_BLANK}]*+\[""")
_INNERMOST = re.compile(r"[\[{][^\[\]{}&*\0]*+[\]}]")
_FLAT = re.compile(r"[^\[\]{}&*]+")
_BLANKS = re.compile(f"[{_BLANK}]+")


def without_bulk(text: str) -> str:
    """The text with its first vast pair of brackets cut down to what can matter to a limit.

    Raises OverLimit if that pair is too deep or holds too much. Later lines keep their numbers.
    """
    if text.count(",") < _LOOK_AHEAD or not (found := _first_vast_pair(text)):
        return text
    start, outer_depth = found
    line = text.count("\n", 0, start) + 1
    masked = _STRIDE.sub(_mask, text[start:])
    depths = list(islice(takewhile(bool, bracket_depths(masked)), 2 * MAX_VALUES + 2))
    check_depth(outer_depth + max(depths, default=0), line)
    Budget().spend_values(len(depths) // 2, line)
    closing = next(islice(_BRACKET.finditer(masked), len(depths), None), None)
    pair = masked[: closing.end()] if closing else masked
    Budget().spend_values(_entries(pair), line)
    end = start + len(pair)
    return text[:start] + _folded(pair) + "\n" * text.count("\n", start, end) + text[end:]


def bracket_depths(text: str) -> Iterator[int]:
    """The depth after each bracket, for text with no bracket in a string or a comment."""
    return accumulate(map(_STEPS.__getitem__, text.encode().translate(None, _NOT_BRACKETS)))


def _first_vast_pair(text: str) -> tuple[int, int] | None:
    """Where it opens, and how many maps and lists are around it."""
    opened: tuple[int, int] | None = None
    depth = opened_by = 0
    with suppress(yaml.YAMLError):
        for number, event in enumerate(islice(yaml.parse(text, LOADER), _LOOK_AHEAD)):
            if isinstance(event, yaml.CollectionStartEvent):
                if not opened and event.flow_style and event.end_mark:
                    opened, opened_by = (event.end_mark.index - 1, depth), number
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
                if opened and depth == opened[1]:
                    opened = None
            if opened and number - opened_by >= _VAST:
                return opened
    return None


def _mask(stride: re.Match[str]) -> str:
    """Of the same length, so that a place in the result is a place in the file."""
    return stride["clear"] or ('""' if stride["quoted"] else "").ljust(len(stride[0]))


def _entries(pair: str) -> int:
    """Each ends at a comma or at a closing bracket."""
    marks = pair.encode().translate(bytes.maketrans(b"{}", b"[]"), b" \t\n")
    return marks.count(b",") + marks.count(b"]") - marks.count(b",]") - marks.count(b"[]")


def _folded(pair: str) -> str:
    """On one line, with null for each inner pair that no count of documents or aliases needs."""
    kept = sorted({1, *(each.end() for each in _ITEMS.finditer(pair)), *_anchored_pairs(pair)})
    text = _KEEP.join(pair[start:end] for start, end in pairwise([0, *kept, len(pair)]))
    for _ in range(_MOST_ROUNDS):
        text, folds = _INNERMOST.subn("~", text)
        if not folds:
            break
    text = _FLAT.sub(_shortened, text.replace(_KEEP, ""), count=_MOST_KEPT_MARKS)
    return _BLANKS.sub(" ", text)


def _anchored_pairs(pair: str) -> Iterator[int]:
    """The place after each opening bracket of the values that an alias may copy."""
    left = _MOST_KEPT_MARKS
    for anchor in _ANCHORED.finditer(pair):
        depth = 0
        for mark in islice(_STRUCTURE.finditer(pair, anchor.end()), min(left, MAX_ALIAS_VALUES)):
            left -= 1
            depth += _STEPS.get(ord(mark[0]), 0)
            if mark[0] in "[{":
                yield mark.end()
            elif not depth:
                break
        if not left:
            return


def _shortened(run: re.Match[str]) -> str:
    """Of a long run of entries, as many as one alias of it needs to break the limit."""
    *first, rest = run[0].split(",", MAX_ALIAS_VALUES + 1)
    return ",".join([*first, rest.rpartition(",")[2]])
