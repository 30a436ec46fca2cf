"""What a field's type annotation allows."""

from collections.abc import Mapping, Sequence, Set
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin


def alternatives(annotation: Any) -> list[Any]:
    """The types of a union, or the one type, without their constraints."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return alternatives(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    return [annotation]


def item_types(types: Sequence[Any]) -> list[Any]:
    """The item types of the lists and sets among these types."""
    return _arguments(types, (Sequence, Set), position=0)


def value_types(types: Sequence[Any]) -> list[Any]:
    """The value types of the mappings among these types."""
    return _arguments(types, (Mapping,), position=1)


def _arguments(types: Sequence[Any], containers: tuple[type, ...], position: int) -> list[Any]:
    return [
        each
        for type_ in types
        if isinstance(origin := get_origin(type_), type) and issubclass(origin, containers)
        for argument in get_args(type_)[position : position + 1]
        for each in alternatives(argument)
    ]
