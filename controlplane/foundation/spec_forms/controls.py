"""A control for each kind of single value. Controls only carry values; the schema judges them."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any

from django.http import QueryDict

from controlplane.foundation.documents import read_document
from controlplane.foundation.errors import Invalid, join_path
from controlplane.foundation.pages.text import as_yaml
from controlplane.foundation.schema.annotations import item_types
from controlplane.foundation.spec_forms.slots import Slot, choices

UNSET: Any = object()  # left empty, and so left out of the spec

SCALARS = (str, int, float, bool, timedelta, date, datetime)
_YES_NO = {"True": "Yes", "False": "No"}


class Control:
    kind = ""  # the name of its template

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.errors: list[str] = []

    def show(self, value: Any) -> bool:
        """Take a stored value, and say whether this control can carry it."""
        raise NotImplementedError

    def read(self, post: QueryDict) -> None:
        raise NotImplementedError

    @property
    def value(self) -> Any:
        raise NotImplementedError

    @property
    def children(self) -> Mapping[Any, "Control"]:
        """By their step in an error's path."""
        return {}

    @property
    def template(self) -> str:
        return f"admin/spec/{self.kind}.html"

    @property
    def is_set(self) -> bool:
        return self.value is not UNSET

    @property
    def has_errors(self) -> bool:
        return any(control.errors for _, control in self.walk())

    def walk(self, path: str = "") -> Iterator[tuple[str, "Control"]]:
        yield path, self
        for step, child in self.children.items():
            yield from child.walk(join_path(path, step))


class Text(Control):
    kind = "text"
    text = ""

    def show(self, value: Any) -> bool:
        self.text = _written(value)
        return is_one_line(value)

    def read(self, post: QueryDict) -> None:
        self.text = post.get(self.slot.name, "").strip()

    @property
    def value(self) -> Any:
        if int in self.slot.types and re.fullmatch(r"-?[0-9]{1,18}", self.text):
            return int(self.text)
        return self.text or UNSET

    @property
    def placeholder(self) -> str:
        return "" if self.slot.default is None else _written(self.slot.default)

    @property
    def input_type(self) -> str:
        return "date" if self.slot.types == [date] else "text"


class Select(Text):
    kind = "select"

    def show(self, value: Any) -> bool:
        return super().show(value) and self.text in choices(self.slot.types)

    @property
    def value(self) -> Any:
        return choices(self.slot.types).get(self.text, self.text or UNSET)

    @property
    def options(self) -> dict[str, str]:
        names = {text: _YES_NO.get(text, text) for text in choices(self.slot.types)}
        usual = names.get(self.placeholder)
        return {"": f"Default: {usual}" if usual else "Not set", **names}


class Lines(Text):
    """A list of words, one a line."""

    kind = "lines"

    def show(self, value: Any) -> bool:
        if not isinstance(value, list):
            return False
        self.text = "\n".join(map(_written, value)) or "[]"
        return all(map(is_one_line, value)) and value != ["[]"]

    @property
    def value(self) -> Any:
        if self.text == "[]":
            return []
        return [line.strip() for line in self.text.splitlines() if line.strip()] or UNSET

    @property
    def placeholder(self) -> str:
        return "\n".join(map(_written, self.slot.default or ()))


class Ticks(Control):
    """A list of choices."""

    kind = "ticks"
    ticked: list[str] = []

    def show(self, value: Any) -> bool:
        self.ticked = [text for text in self.options if isinstance(value, list) and text in value]
        return bool(self.value == value)

    def read(self, post: QueryDict) -> None:
        self.ticked = post.getlist(self.slot.name)

    @property
    def value(self) -> Any:
        return [self.options.get(text, text) for text in self.ticked] or UNSET

    @property
    def options(self) -> dict[str, Any]:
        return choices(item_types(self.slot.types))


class Yaml(Control):
    """For what has no schema, such as a part of a Kubernetes object."""

    kind = "yaml"
    text = ""
    _value = UNSET

    @property
    def name(self) -> str:
        return f"{self.slot.name}:yaml"

    def show(self, value: Any) -> bool:
        self.text, self._value = as_yaml(value).removesuffix("...\n"), value
        return True

    def read(self, post: QueryDict) -> None:
        self.text = post.get(self.name, "").replace("\r\n", "\n")
        if not self.text.strip():
            return
        try:
            self._value = read_document(f"value:\n{textwrap.indent(self.text, ' ')}").data["value"]
        except Invalid as error:
            self.errors += [fault.message for fault in error.errors]
            self._value = None

    @property
    def value(self) -> Any:
        return self._value

    @property
    def height(self) -> int:
        return min(max(self.text.count("\n") + 1, 3), 24)


def _written(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_one_line(value: Any) -> bool:
    text = str(value)
    return isinstance(value, SCALARS) and text.strip().splitlines() == [text]
