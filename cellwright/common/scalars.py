"""Unquoted values that remember how they were written.

Only the schema knows whether `1.10`, `010` or `no` is meant as text, so the reader keeps both
readings. `str()` of any of them gives what the user wrote.
"""

import math
import re
from typing import Any

_NULLS = {"", "~", "null", "Null", "NULL"}
_TRUE_WORDS = {"True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"}
_FALSE_WORDS = {"False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"}
# No longer than 64 bits: a longer run of digits is an id or a hash.
_INTEGER = re.compile(r"[-+]?(?:\d{1,18}|0x[\da-fA-F]{1,15}|0o[0-7]{1,20})", re.ASCII)
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?", re.ASCII)

# Where Kubernetes wants strings, lists of them or maps of them.
_TEXT_KEYS = {
    *("annotations", "labels", "matchLabels", "nodeSelector", "volumeAttributes"),
    *("args", "command", "image", "key", "name", "subPath", "value", "values", "workingDir"),
    *("claimName", "secretName", "rayStartParams", "rayVersion"),
}


class WrittenInt(int):
    text: str

    def __str__(self) -> str:
        return self.text


class WrittenFloat(float):
    text: str

    def __str__(self) -> str:
        return self.text


class Word(str):
    """Text that YAML 1.1 takes for a boolean: `no`, `on`, `True`."""


def read_scalar(text: str) -> Any:
    """The value of unquoted text. Dates, `1:30` and `.inf` stay text: JSON has no such values."""
    if text in _NULLS:
        return None
    if text in ("true", "false"):
        return text == "true"
    if text in _TRUE_WORDS or text in _FALSE_WORDS:
        return Word(text)
    if text[0].isalpha():
        return text
    if _INTEGER.fullmatch(text):
        return _remembered(_integer(text), text, WrittenInt)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return _remembered(float(text), text, WrittenFloat)
    return text


def _integer(text: str) -> int:
    if _OCTAL.fullmatch(text):
        return int(text, 8)  # as kubectl reads `defaultMode: 0644`
    return int(text, 0 if "x" in text or "o" in text else 10)


def _remembered(number: float, text: str, cls: type[WrittenInt | WrittenFloat]) -> float:
    if str(number) == text:
        return number
    written = cls(number)
    written.text = text
    return written


def as_text(value: Any) -> Any:
    """A number or boolean as the user wrote it; anything else unchanged."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float | Word) else value


def kubernetes_json(value: Any, *, text: bool = False) -> Any:
    """A plain copy of part of a Kubernetes object, with strings where Kubernetes wants them."""
    if isinstance(value, dict):
        return {
            key: kubernetes_json(each, text=_wants_text(key, each, inherited=text))
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [kubernetes_json(each, text=text and not isinstance(each, dict)) for each in value]
    if text:
        return as_text(value)
    if isinstance(value, Word):
        return value in _TRUE_WORDS
    if isinstance(value, WrittenInt):
        return int(value)
    return float(value) if isinstance(value, WrittenFloat) else value


def _wants_text(key: str, value: Any, *, inherited: bool) -> bool:
    return key in _TEXT_KEYS or (inherited and not isinstance(value, dict | list))
