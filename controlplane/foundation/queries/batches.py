"""Reading and writing many rows at once."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import nullcontext
from datetime import UTC
from functools import cache, lru_cache, partial
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import (
    BooleanField,
    CharField,
    DateTimeField,
    FloatField,
    IntegerField,
    JSONField,
    Model,
    QuerySet,
    TextField,
    UUIDField,
)

from controlplane.foundation.queries import statements

T = TypeVar("T")
Row = Mapping[str, Any]  # by field name
Names = tuple[str, ...]  # of fields

_remembered = lru_cache(maxsize=1000)


def in_batches(items: Sequence[T], size: int = 900) -> Iterator[Sequence[T]]:
    """Pieces that stay under a database's limit on the parameters of one query."""
    return (items[start : start + size] for start in range(0, len(items), size))


def read_rows(rows: QuerySet[Any], *names: str) -> list[dict[str, Any]]:
    """Like `values`, and about twice as fast, because it converts a column at a time."""
    query = rows.values_list(*names).query
    with connection.cursor() as cursor:
        cursor.execute(*query.sql_with_params())
        found = cursor.fetchall()
    fields = [query.resolve_ref(name).output_field for name in names]
    columns = map(_convert, fields, zip(*found, strict=True))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _convert(field: Any, column: Sequence[Any]) -> Sequence[Any]:
    convert: Callable[[Any], Any]
    if isinstance(field, JSONField):
        convert = msgspec.json.decode
    elif connection.vendor != "sqlite":
        return column
    elif isinstance(field, DateTimeField):
        convert = cache(lambda moment: moment.replace(tzinfo=UTC))
    elif isinstance(field, UUIDField):
        convert = UUID
    else:
        return column
    return [None if value is None else convert(value) for value in column]


def insert(instances: Iterable[Model]) -> None:
    """Like bulk_create, in a fraction of the time, for rows whose new keys nobody needs."""
    if instances := list(instances):
        model, rows = type(instances[0]), [_new_row(each) for each in instances]
        names = tuple(rows[0])
        _execute(_insertion(model, names), model, names, rows)


def insert_one(instance: Model) -> None:
    """Like the first `save`, without its signals."""
    model, row = type(instance), _new_row(instance)
    names = tuple(row)
    if model._meta.auto_field is None:
        _execute(_insertion(model, names), model, names, [row])
    else:
        (values,) = _adapted(model, names, [row])
        with transaction.mark_for_rollback_on_error():
            instance.pk = _insert_with_key(model, names, values)
    instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS


def insert_all(instances: Sequence[Model]) -> None:
    """Like `insert`, but the instances get their keys."""
    if len(instances) == 1:
        insert_one(instances[0])
    elif instances:
        type(instances[0])._default_manager.bulk_create(instances)


def _insert_with_key(model: type[Model], names: Names, values: Sequence[Any]) -> Any:
    if connection.vendor == "postgresql":
        return statements.fetch(_insertion(model, names, returning=True), values)[0][0]
    with connection.cursor() as cursor:  # SQLite has RETURNING only from 3.35
        cursor.execute(_insertion(model, names), values)
        return cursor.lastrowid


def _new_row(instance: Model) -> Row:
    meta = instance._meta
    fields = (each for each in meta.concrete_fields if each is not meta.auto_field)
    return {each.name: each.pre_save(instance, True) for each in fields}


def upsert_rows(
    model: type[Model],
    rows: Sequence[Row],
    *,
    key: Sequence[str] = (),
    add: Sequence[str] = (),
    keep: Collection[str] = (),
) -> None:
    """Insert rows, or update those whose `key` (default: the primary key) exists.

    Columns named in `add` are added to, not replaced; those in `keep` are only inserted. Every row
    has the same fields. This is one statement run many times, which is several times faster than
    bulk_create.
    """
    if rows:
        names, key = tuple(rows[0]), tuple(key or [model._meta.pk.name])
        _execute(_upsertion(model, names, key, tuple(add), frozenset(keep)), model, names, rows)


def update_rows(model: type[Model], rows: Sequence[Row], *, key: str = "") -> None:
    """Like bulk_update, without its CASE for each value. Every row holds its (primary) key."""
    if rows:
        key = key or model._meta.pk.name
        names = tuple(name for name in rows[0] if name != key)
        _execute(_update(model, names, key), model, (*names, key), rows)


@_remembered
def _insertion(model: type[Model], names: Names, returning: bool = False) -> str:
    columns = ", ".join(_column(model, name) for name in names)
    statement = f"INSERT INTO {_table(model)} ({columns}) VALUES ({', '.join(['%s'] * len(names))})"
    key = _column(model, model._meta.pk.name)
    return f"{statement} RETURNING {key}" if returning else statement


@_remembered
def _upsertion(model: type[Model], names: Names, key: Names, add: Names, keep: Set[str]) -> str:
    columns = {name: _column(model, name) for name in names}
    changes = [
        f"{column} = excluded.{column}" + (f" + {_table(model)}.{column}" if name in add else "")
        for name, column in columns.items()
        if name not in key and name not in keep
    ]
    return (
        f"{_insertion(model, names)} ON CONFLICT ({', '.join(columns[name] for name in key)})"
        f" DO UPDATE SET {', '.join(changes)}"
    )


@_remembered
def _update(model: type[Model], names: Names, key: str) -> str:
    changes = ", ".join(f"{_column(model, name)} = %s" for name in names)
    return f"UPDATE {_table(model)} SET {changes} WHERE {_column(model, key)} = %s"


def _table(model: type[Model]) -> str:
    return connection.ops.quote_name(model._meta.db_table)


def _column(model: type[Model], name: str) -> str:
    field: Any = model._meta.get_field(name)
    return connection.ops.quote_name(field.column)


def _execute(statement: str, model: type[Model], names: Names, rows: Sequence[Row]) -> None:
    values = _adapted(model, names, rows)
    with transaction.atomic(savepoint=False) if len(values) > 1 else nullcontext():
        statements.change(statement, *values)


def _adapted(model: type[Model], names: Names, rows: Sequence[Row]) -> list[list[Any]]:
    database = connections[DEFAULT_DB_ALIAS]
    values = [[row[name] for name in names] for row in rows]
    for position, field in _to_adapt(database.vendor, model, names):
        adapt: Callable[[Any], Any] = _json_text
        if not isinstance(field, JSONField):
            adapt = partial(field.get_db_prep_save, connection=database)
            # The rows of a batch share most of their values, such as its time.
            adapt = cache(adapt) if len(rows) > 1 else adapt
        for row in values:
            row[position] = adapt(row[position])
    return values


@_remembered
def _to_adapt(vendor: str, model: type[Model], names: Names) -> list[tuple[int, Any]]:
    """The fields, with their positions, whose values this database's driver cannot take as is."""
    native = (BooleanField, CharField, FloatField, IntegerField, TextField)
    also = (DateTimeField, UUIDField) if vendor == "postgresql" else ()
    fields = enumerate(map(model._meta.get_field, names))
    return [(position, field) for position, field in fields if not isinstance(field, native + also)]


def _json_text(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
