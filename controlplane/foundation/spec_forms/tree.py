"""Controls that contain others, and the choice of a control for each field of a spec.

A stored value that its control would not give back unchanged is shown as YAML instead, so saving
a form never alters what the admin did not touch.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.http import QueryDict

from controlplane.foundation.schema.annotations import value_types
from controlplane.foundation.spec_forms.controls import (
    SCALARS,
    UNSET,
    Checkboxes,
    Control,
    Lines,
    Select,
    Text,
    Yaml,
    is_one_line,
)
from controlplane.foundation.spec_forms.fields import SpecField, choices

_MAX_OPEN_ROWS = 8
_MAX_INPUTS = 400  # of one list; Django refuses a form with more than 1,000


class Group(Control):
    kind = "group"

    def __init__(self, field: SpecField) -> None:
        super().__init__(field)
        self._fields = field.members()
        self._members: dict[str, Control] = {}

    def show(self, value: Any) -> bool:
        if not isinstance(value, dict) or value.keys() - self._fields.keys():
            return False
        self._members = {
            key: from_value(field, value.get(key, UNSET)) for key, field in self._fields.items()
        }
        return self.is_set or self.field.default is not None

    def read(self, post: QueryDict) -> None:
        self._members = {key: from_post(field, post) for key, field in self._fields.items()}

    @property
    def value(self) -> Any:
        values = {key: member.value for key, member in self._members.items()}
        return {key: value for key, value in values.items() if value is not UNSET} or UNSET

    @property
    def children(self) -> dict[str, Control]:
        if not self._members:
            self._members = {key: _control(field) for key, field in self._fields.items()}
        return self._members

    @property
    def leading(self) -> list[Control]:
        """The required and prominent lists, which are shown above the optional fields."""
        lists = (each for each in self.children.values() if isinstance(each, Rows))
        return [each for each in lists if each.field.required or each.field.hint.prominent]

    @property
    def inputs(self) -> list[Control]:
        return [each for each in self.children.values() if not isinstance(each, Group | Rows)]

    @property
    def sections(self) -> list[Control]:
        nested = [each for each in self.children.values() if isinstance(each, Group | Rows)]
        return [each for each in nested if each not in self.leading]

    @property
    def count(self) -> int:
        return sum(member.is_set for member in self._members.values())


class Rows(Control):
    """A list whose items are added and removed one by one. An empty row is dropped."""

    kind = "rows"
    keyed = False
    rows: list[Any] = []

    def show(self, value: Any) -> bool:
        if not isinstance(value, list) or len(value) > _MAX_INPUTS:
            return False
        self.rows = [from_value(self._item(index), item) for index, item in enumerate(value)]
        return self._fits(value)

    def read(self, post: QueryDict) -> None:
        rows = (from_post(self._item(index), post) for index in self._indexes(post))
        self.rows = [row for row in rows if row.is_set]

    @property
    def value(self) -> Any:
        return [row.value for row in self.rows] or UNSET

    @property
    def children(self) -> Mapping[Any, Control]:
        return dict(enumerate(self.rows))

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def is_long(self) -> bool:
        """A long list starts folded."""
        return len(self.rows) > _MAX_OPEN_ROWS

    @property
    def marker(self) -> str:
        """The placeholder for a new row's index, which the page's script replaces."""
        return f"__row{self.field.name.count('.')}__"

    @property
    def new_row(self) -> Any:
        return _control(self._item(self.marker))

    def _item(self, index: object) -> SpecField:
        return self.field.child(index, self.field.items, "Item")

    def _indexes(self, post: QueryDict) -> list[str]:
        """In the order of the page."""
        row = re.compile(rf"{re.escape(self.field.name)}\.([0-9]+)")
        return list(dict.fromkeys(found[1] for name in post if (found := row.match(name))))

    def _fits(self, value: Any) -> bool:
        inputs = sum(not control.children for _, control in self.walk())
        return bool(value) and inputs <= _MAX_INPUTS


class Pairs(Rows):
    """A map. Each row is a key's control and its value's."""

    keyed = True

    def show(self, value: Any) -> bool:
        if not isinstance(value, dict) or len(value) > _MAX_INPUTS:
            return False
        fields = map(self._pair, range(len(value)))
        self.rows = [
            (from_value(key_field, key), from_value(value_field, item))
            for (key_field, value_field), (key, item) in zip(fields, value.items(), strict=True)
        ]
        return all(map(is_one_line, value)) and self._fits(value)

    def read(self, post: QueryDict) -> None:
        fields = map(self._pair, self._indexes(post))
        rows = [(from_post(key, post), from_post(value, post)) for key, value in fields]
        self.rows = [(key, value) for key, value in rows if key.is_set or value.is_set]
        keys = [key.value for key, _ in self.rows]
        for index, key in enumerate(keys):
            if key is UNSET:
                self.errors.append("Every value needs a key.")
            elif key in keys[:index]:
                self.errors.append(f"{key!r} is given twice.")

    @property
    def value(self) -> Any:
        return {
            key: control.value if control.is_set else control.field.default
            for key, control in self.children.items()
        } or UNSET

    @property
    def children(self) -> Mapping[Any, Control]:
        return {str(key.value) if key.is_set else "?": value for key, value in self.rows}

    @property
    def new_row(self) -> Any:
        return tuple(map(_control, self._pair(self.marker)))

    def _pair(self, index: object) -> tuple[SpecField, SpecField]:
        key = self.field.child(f"{index}.key", [str], "Key")
        value = self.field.child(f"{index}.value", value_types(self.field.types), "Value")
        return key, replace(value, default={} if value.schema else "")


def from_value(field: SpecField, value: Any) -> Control:
    """The control for a stored value. One that has its default is left empty."""
    control = _control(field)
    if value is UNSET or value == field.default:
        return control
    if not control.show(value):
        control = Yaml(field)
        control.show(value)
    return control


def from_post(field: SpecField, post: QueryDict) -> Control:
    as_text = Yaml(field)
    control = as_text if as_text.name in post else _control(field)
    control.read(post)
    return control


def _control(field: SpecField) -> Control:
    if field.schema:
        return Group(field)
    if field.choices:
        return Checkboxes(field) if field.items else Select(field)
    if _are_scalars(field.types):
        return Text(field)
    if len(field.types) > 1:
        return Yaml(field)
    if field.items:
        return Lines(field) if _are_scalars(field.items) else Rows(field)
    if (values := value_types(field.types)) and Any not in values:
        return Pairs(field)
    return Yaml(field)


def _are_scalars(types: list[Any]) -> bool:
    return all(each in SCALARS or choices([each]) for each in types)
