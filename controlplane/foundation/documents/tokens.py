"""YAML and JSON as one stream of tokens, so that one builder checks both."""

import io
import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

import yaml

from controlplane.foundation.documents.limits import MAX_DEPTH, Budget, check_depth, check_documents
from controlplane.foundation.errors import FieldError, Invalid

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")
}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_JSON_START = re.compile(r"\s*[\[{]")
_NOT_SPACE = re.compile(r"[^ \t\n]")


class Type(Enum):
    MAP = auto()
    LIST = auto()
    END = auto()
    PLAIN = auto()  # unquoted: may be a number, a boolean or null
    STRING = auto()
    ALIAS = auto()


class Token(NamedTuple):
    type: Type
    line: int
    text: str = ""
    anchor: str | None = None


_BRACKETS = {"{": Type.MAP, "[": Type.LIST, "}": Type.END, "]": Type.END}


def tokenize(text: str, budget: Budget) -> Iterator[Token]:
    # YAML parsers refuse some JSON: surrogate pairs, tabs, and several objects in a row.
    return _json_tokens(text) if _is_json(text) else _yaml_tokens(text, budget)


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    # Only the syntax is checked here, so keep nothing.
    decoder = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)
    position = documents = 0
    try:
        while start := _NOT_SPACE.search(text, position):
            _, position = decoder.raw_decode(text, start.start())
            documents += 1
            check_documents(documents, None)
    except RecursionError:
        check_depth(MAX_DEPTH + 1, None)
    except ValueError:
        return False
    return True


def _json_tokens(text: str) -> Iterator[Token]:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        word = match[0]
        if word == "\n":
            line += 1
        elif word in _BRACKETS:
            yield Token(_BRACKETS[word], line)
        elif word[0] == '"':
            yield Token(Type.STRING, line, json.loads(word) if "\\" in word else word[1:-1])
        else:
            yield Token(Type.PLAIN, line, word)


class _TimedStream(io.BytesIO):
    """Checks the time at each read, since libyaml can work for minutes between two events."""

    def __init__(self, text: str, budget: Budget) -> None:
        super().__init__(text.encode())
        self._budget = budget

    def read(self, size: int | None = -1) -> bytes:
        self._budget.check_time()
        return super().read(size)


def _yaml_tokens(text: str, budget: Budget) -> Iterator[Token]:
    try:
        for event in yaml.parse(_TimedStream(text, budget), _LOADER):
            if isinstance(event, yaml.NodeEvent):
                yield _node_token(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                yield Token(Type.END, 0)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has its own limit
            check_depth(MAX_DEPTH + 1, None)
        raise Invalid([_syntax_error(error, text)]) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character)
        line = text.count("\n", 0, max(text.find(character), 0)) + 1
        message = f"The control character U+{error.character:04X} is not allowed."
        raise Invalid([FieldError("", message, line)]) from None


def _node_token(event: yaml.NodeEvent) -> Token:
    line = event.start_mark.line + 1 if event.start_mark else 1
    tag = getattr(event, "tag", None)
    if tag and tag != "!" and tag not in _STANDARD_TAGS:
        message = f"The YAML tag {tag!r} is not supported; quote a value that starts with '!'."
        raise Invalid([FieldError("", message, line)])
    if isinstance(event, yaml.ScalarEvent):
        plain = not tag.endswith(("str", "!")) if tag else not event.style
        return Token(Type.PLAIN if plain else Type.STRING, line, event.value, event.anchor)
    if isinstance(event, yaml.AliasEvent):
        return Token(Type.ALIAS, line, event.anchor or "")
    is_map = isinstance(event, yaml.MappingStartEvent)
    return Token(Type.MAP if is_map else Type.LIST, line, anchor=event.anchor)


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> FieldError:
    lines = text.rstrip("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    message = f"Not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    if lines[line - 1].lstrip(" ").startswith("\t"):
        message += "; indent with spaces, not tabs"
    elif lines[line - 1].startswith("```"):
        message += "; remove the Markdown fence"
    elif any(each.lstrip().startswith(("//", "/*")) for each in lines[max(line - 3, 0) : line]):
        message += "; a comment starts with '#', not '//'"
    elif found := _line_with_no_break_space(lines, line):
        message += (
            f"; replace the no-break spaces on line {found}, as copied from a web page, with spaces"
        )
    elif "mapping values are not allowed" in message:
        message += "; check the indentation, and quote a value that contains ': '"
    return FieldError("", f"{message}.", line)


def _line_with_no_break_space(lines: list[str], line: int) -> int | None:
    """The parser notices a no-break space only at the next key, so look one key back too."""
    written = (n for n in range(line, 0, -1) if lines[n - 1].lstrip(" ")[:1] not in ("", "#"))
    return next((n for n in islice(written, 2) if "\xa0" in lines[n - 1]), None)
