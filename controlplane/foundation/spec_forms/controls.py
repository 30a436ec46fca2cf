"""A control for each kind of single value. Controls carry values, and never validate them."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any

from django.http import QueryDict

from controlplane.foundation.documents import read_document
from controlplane.foundation.errors import Invalid, join_path
from controlplane.foundation.pages.text import as_yaml
from controlplane.foundation.spec_forms.fields import SpecField

UNSET: Any = object()  # left empty, and so left out of the spec

SCALARS = (str, int, float, bool, timedelta, date, datetime)
_YES_NO = {"True": "Yes", "False": "No"}


class Control:
    kind = ""  # the name of its template

    def __init__(self, field: SpecField) -> None:
        self.field = field
        self.errors: list[str] = []

    def show(self, value: Any) -> bool:
        """Load a stored value. Returns whether the control would give it back unchanged."""
        raise NotImplementedError

    def read(self, post: QueryDict) -> None:
        raise NotImplementedError

    @property
    def value(self) -> Any:
        raise NotImplementedError

    @property
    def children(self) -> Mapping[Any, "Control"]:
        """Nested controls, by their key or index in an error's path."""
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
        self.text = post.get(self.field.name, "").strip()

    @property
    def value(self) -> Any:
        if int in self.field.types and re.fullmatch(r"-?[0-9]{1,18}", self.text):
            return int(self.text)
        return self.text or UNSET

    @property
    def placeholder(self) -> str:
        return "" if self.field.default is None else _written(self.field.default)

    @property
    def input_type(self) -> str:
        if self.field.hint.secret:
            return "password"
        return "date" if self.field.types == [date] else "text"


class Select(Text):
    kind = "select"

    def show(self, value: Any) -> bool:
        return super().show(value) and self.text in self.field.choices

    @property
    def value(self) -> Any:
        return self.field.choices.get(self.text, self.text or UNSET)

    @property
    def options(self) -> dict[str, str]:
        names = {text: _YES_NO.get(text, text) for text in self.field.choices}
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
        return "\n".join(map(_written, self.field.default or ()))


class Checkboxes(Control):
    """A list of choices."""

    kind = "checkboxes"
    checked: list[str] = []

    def show(self, value: Any) -> bool:
        self.checked = list(map(str, value)) if isinstance(value, list) else []
        return bool(self.value == value) and len(set(self.checked)) == len(self.checked)

    def read(self, post: QueryDict) -> None:
        self.checked = post.getlist(self.field.name)

    @property
    def value(self) -> Any:
        return [self.field.choices.get(text, text) for text in self.checked] or UNSET

    @property
    def options(self) -> list[str]:
        """The checked ones come first, so that saving keeps their order."""
        return list(dict.fromkeys([*self.checked, *self.field.choices]))


class Yaml(Control):
    """For what has no schema, such as a part of a Kubernetes object."""

    kind = "yaml"
    text = ""
    _value = UNSET

    @property
    def name(self) -> str:
        return f"{self.field.name}:yaml"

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
