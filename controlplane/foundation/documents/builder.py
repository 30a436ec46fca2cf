"""Builds values from tokens, counting against the limits as it goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cellwright.common.scalars import read_scalar
from cellwright.common.text import is_storable, storable
from controlplane.foundation.documents.document import Lines
from controlplane.foundation.documents.limits import (
    MAX_KEY_LENGTH,
    Budget,
    OverLimit,
    check_depth,
    check_documents,
)
from controlplane.foundation.documents.tokens import Token, Type
from controlplane.foundation.errors import FieldError, Invalid

Path = tuple[str | int, ...]

# An alias of long text counts as several values, or 10,000 of them could make gigabytes.
_CHARACTERS_PER_VALUE = 1_000
_MAX_FAULTS = 1_000


@dataclass(frozen=True, slots=True)
class Fault:
    path: Path
    message: str
    line: int


class Builder:
    def __init__(self, tokens: Iterator[Token], budget: Budget) -> None:
        self.lines: Lines = {}
        self._tokens = tokens
        self._budget = budget
        self._anchors: dict[str, Any] = {}
        self._faults: list[Fault] = []
        self._fault_count = 0

    def roots(self) -> Iterator[tuple[Any, int, list[Fault]]]:
        """Each top-level value, with its line and the faults found in it."""
        for token in self._tokens:
            self._faults = []
            yield self._value(token, ()), token.line, self._faults

    def _value(self, token: Token, path: Path) -> Any:
        self._budget.spend_values(1, token.line)
        value: Any
        if token.type is Type.PLAIN:
            value = read_scalar(token.text)
        elif token.type is Type.STRING:
            value = self._text(token, path)
        elif token.type is Type.ALIAS:
            value = self._copy(self._anchored(token), len(path), token.line)
        else:
            check_depth(len(path) + 1, token.line)
            value = self._map(path) if token.type is Type.MAP else self._list(path)
        if token.anchor:
            self._anchors[token.anchor] = value
        return value

    def _note(self, fault: Fault) -> None:
        self._fault_count += 1
        if self._fault_count <= _MAX_FAULTS:
            self._faults.append(fault)

    def _text(self, token: Token, path: Path) -> str:
        if is_storable(token.text):
            return token.text
        message = "Holds a NUL character or half a surrogate pair, which cannot be stored."
        self._note(Fault(path, message, token.line))
        return storable(token.text)

    def _list(self, path: Path) -> list[Any]:
        items: list[Any] = []
        lines = []
        while (token := next(self._tokens)).type is not Type.END:
            if path in ((), ("items",)):  # a List: refuse it before reading all of it
                check_documents(len(items) + 1, token.line)
            items.append(self._value(token, (*path, len(items))))
            lines.append(token.line)
        self.lines[id(items)] = lines
        return items

    def _map(self, path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines: dict[str, int] = {}
        merged = []
        while (token := next(self._tokens)).type is not Type.END:
            if token.type is Type.PLAIN and token.text == "<<":
                merged += self._merge_sources(path, token.line)
                continue
            key = self._key(token, path)
            if key in mapping:
                message = f"Repeated key {key!r}; it was first given on line {lines[key]}."
                self._note(Fault((*path, key), message, token.line))
            mapping[key] = self._value(next(self._tokens), (*path, key))
            lines[key] = token.line
        for source in merged:
            source_lines: Any = self.lines[id(source)]
            for key in [key for key in source if key not in mapping]:
                mapping[key], lines[key] = source[key], source_lines[key]
        self.lines[id(mapping)] = lines
        return mapping

    def _key(self, token: Token, path: Path) -> str:
        if token.type not in (Type.PLAIN, Type.STRING):
            hint = "; is this a template whose {{ }} was not filled in?"
            message = f"A key must be text{hint if token.type is Type.MAP else '.'}"
            raise Invalid([FieldError("", message, token.line)])
        if len(token.text) > MAX_KEY_LENGTH:
            message = f"A key is too long: the limit is {MAX_KEY_LENGTH:,} characters."
            raise OverLimit(message, token.line)
        if token.anchor:
            self._anchors[token.anchor] = token.text
        return self._text(token, path)

    def _merge_sources(self, path: Path, line: int) -> list[dict[str, Any]]:
        value = self._value(next(self._tokens), (*path, "<<"))
        sources = value if isinstance(value, list) else [value]
        if all(isinstance(source, dict) for source in sources):
            # Counted again, or nested merges would copy a large map once for each level.
            self._budget.spend_values(sum(map(len, sources)), line)
            return sources
        self._note(Fault((*path, "<<"), "Only maps can be merged with '<<'.", line))
        return []

    def _anchored(self, token: Token) -> Any:
        if token.text not in self._anchors:
            message = f"The alias *{token.text} has no complete anchor &{token.text} before it."
            raise Invalid([FieldError("", message, token.line)])
        return self._anchors[token.text]

    def _copy(self, value: Any, depth: int, line: int) -> Any:
        """A copy, so that a change to one use of an anchor leaves the others alone."""
        if not isinstance(value, dict | list):
            length = len(value) if isinstance(value, str) else 0
            self._budget.spend_alias(1 + length // _CHARACTERS_PER_VALUE, line)
            return value
        check_depth(depth + 1, line)
        copy: Any
        if isinstance(value, dict):
            self._budget.spend_alias(1 + sum(map(len, value)) // _CHARACTERS_PER_VALUE, line)
            copy = {key: self._copy(each, depth + 1, line) for key, each in value.items()}
        else:
            self._budget.spend_alias(1, line)
            copy = [self._copy(each, depth + 1, line) for each in value]
        self.lines[id(copy)] = self.lines[id(value)]
        return copy
