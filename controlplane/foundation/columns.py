"""Typed JSON columns, declared as in `labels = JsonColumn[dict[str, str]](default=dict)`."""

from typing import TypeVar

from django.db.models import JSONField

T = TypeVar("T")

# mypy checks what is written and read against T. At run time it is Django's own field.
JsonColumn = JSONField[T, T]
