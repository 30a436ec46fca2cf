"""Django settings under which the compiled queries go through the plain ORM, for comparison."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Model

from controlplane.foundation import queries
from controlplane.foundation.queries.compiled import PreparedChange, PreparedSelect
from controlplane.settings import *  # noqa: F403


class _Select(PreparedSelect[Any, Any]):
    def __call__(self, *values: Any, **fixed: Any) -> list[Any]:
        return list(self._build(*values, **fixed))


class _Change(PreparedChange[Any]):
    """The ORM has no INSERT from a SELECT, so this builds the SQL on every call, as it would."""

    def __init__(self, build: Any) -> None:
        super().__init__(build)
        self._compiled = self._compile


def _insert(instances: Iterable[Model]) -> None:
    if instances := list(instances):
        type(instances[0])._default_manager.bulk_create(instances)


vars(queries).update(
    prepared=_Select,
    prepared_change=_Change,
    insert=_insert,
    insert_all=_insert,
    insert_one=lambda instance: _insert([instance]),
)
