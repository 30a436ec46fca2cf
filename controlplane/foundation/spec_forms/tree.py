"""Controls that hold others, and the choice of a control for each place in a spec.

A stored value that its control would not give back unchanged is shown as YAML instead, so saving
a form never alters what the admin did not touch.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.http import QueryDict

from controlplane.foundation.schema.annotations import item_types, value_types
from controlplane.foundation.spec_forms.controls import (
    SCALARS,
    UNSET,
    Control,
    Lines,
    Select,
    Text,
    Ticks,
    Yaml,
    is_one_line,
)
from controlplane.foundation.spec_forms.slots import Slot, choices, not_null

_MOST_OPEN_ROWS = 8
_MOST_INPUTS = 400  # of one list; Django refuses a form with more than 1,000


class Group(Control):
    kind = "group"

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot)
        self._slots = slot.members()
        self._members: dict[str, Control] = {}

    def show(self, value: Any) -> bool:
        if not isinstance(value, dict) or value.keys() - self._slots.keys():
            return False
        self._members = {key: shown(s, value.get(key, UNSET)) for key, s in self._slots.items()}
        return self.is_set or self.slot.default is not None

    def read(self, post: QueryDict) -> None:
        self._members = {key: posted(slot, post) for key, slot in self._slots.items()}

    @property
    def value(self) -> Any:
        values = {key: member.value for key, member in self._members.items()}
        return {key: value for key, value in values.items() if value is not UNSET} or UNSET

    @property
    def children(self) -> dict[str, Control]:
        if not self._members:
            self._members = {key: _control(slot) for key, slot in self._slots.items()}
        return self._members

    @property
    def leading(self) -> list[Control]:
        """The lists that must be filled in, which the optional fields should not bury."""
        members = self.children.values()
        return [each for each in members if isinstance(each, Rows) and each.slot.required]

    @property
    def fields(self) -> list[Control]:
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
        if not isinstance(value, list) or len(value) > _MOST_INPUTS:
            return False
        self.rows = [shown(self._item(index), item) for index, item in enumerate(value)]
        return self._carries(value)

    def read(self, post: QueryDict) -> None:
        rows = (posted(self._item(index), post) for index in self._indexes(post))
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
        """It then starts folded, so that it does not bury what follows."""
        return len(self.rows) > _MOST_OPEN_ROWS

    @property
    def marker(self) -> str:
        """Stands for the index in a new row, until the page's script gives it one."""
        return f"__row{self.slot.name.count('.')}__"

    @property
    def new_row(self) -> Any:
        return _control(self._item(self.marker))

    def _item(self, index: object) -> Slot:
        types = not_null(item_types(self.slot.types))
        return Slot(f"{self.slot.name}.{index}", types, "Item", within=self.slot.within)

    def _indexes(self, post: QueryDict) -> list[str]:
        """In the order of the page."""
        row = re.compile(rf"{re.escape(self.slot.name)}\.([0-9]+)")
        return list(dict.fromkeys(found[1] for name in post if (found := row.match(name))))

    def _carries(self, value: Any) -> bool:
        inputs = sum(not control.children for _, control in self.walk())
        return bool(value) and inputs <= _MOST_INPUTS


class Pairs(Rows):
    """A map. Each row is a key's control and its value's."""

    keyed = True

    def show(self, value: Any) -> bool:
        if not isinstance(value, dict) or len(value) > _MOST_INPUTS:
            return False
        slots = map(self._pair, range(len(value)))
        self.rows = [
            (shown(key_slot, key), shown(value_slot, item))
            for (key_slot, value_slot), (key, item) in zip(slots, value.items(), strict=True)
        ]
        return all(map(is_one_line, value)) and self._carries(value)

    def read(self, post: QueryDict) -> None:
        slots = map(self._pair, self._indexes(post))
        rows = [(posted(key, post), posted(value, post)) for key, value in slots]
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
            key: control.value if control.is_set else control.slot.default
            for key, control in self.children.items()
        } or UNSET

    @property
    def children(self) -> Mapping[Any, Control]:
        return {str(key.value) if key.is_set else "?": value for key, value in self.rows}

    @property
    def new_row(self) -> Any:
        return tuple(map(_control, self._pair(self.marker)))

    def _pair(self, index: object) -> tuple[Slot, Slot]:
        name, types = f"{self.slot.name}.{index}", not_null(value_types(self.slot.types))
        value = Slot(f"{name}.value", types, "Value", within=self.slot.within)
        return Slot(f"{name}.key", [str], "Key"), replace(value, default={} if value.schema else "")


def shown(slot: Slot, value: Any) -> Control:
    """The control for a stored value. One that has its default is left empty."""
    control = _control(slot)
    if value is UNSET or value == slot.default:
        return control
    if not control.show(value):
        control = Yaml(slot)
        control.show(value)
    return control


def posted(slot: Slot, post: QueryDict) -> Control:
    as_text = Yaml(slot)
    control = as_text if as_text.name in post else _control(slot)
    control.read(post)
    return control


def _control(slot: Slot) -> Control:
    if slot.schema:
        return Group(slot)
    if choices(slot.types):
        return Select(slot)
    if _are_scalars(slot.types):
        return Text(slot)
    if len(slot.types) > 1:
        return Yaml(slot)
    if items := item_types(slot.types):
        return Ticks(slot) if choices(items) else Lines(slot) if _are_scalars(items) else Rows(slot)
    if (values := value_types(slot.types)) and Any not in values:
        return Pairs(slot)
    return Yaml(slot)


def _are_scalars(types: list[Any]) -> bool:
    return all(each in SCALARS or choices([each]) for each in types)
