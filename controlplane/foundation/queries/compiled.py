"""Queries that are built once and run many times, for the path from submit to bound.

Django takes several times longer to turn a queryset into SQL than a database takes to answer it.

    @prepared
    def _leased(holder: UUID, *, model: type[Workload]) -> QuerySet[Workload]:
        return model.objects.filter(lease_holder=holder)

    rows = _leased(holder, model=Workload)

The function runs once, with stand-ins for its positional arguments, so it can only hand them to
the ORM. All else is fixed in the SQL: keyword arguments, and whatever it reads itself, such as the
time. An argument is a str, int, UUID or datetime, as its column is, or a collection of these for
`__in`. With an empty collection nothing matches, and the database is not asked.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models import QuerySet
from django.db.models.expressions import Col
from django.db.models.sql import DeleteQuery, Query, UpdateQuery

from controlplane.foundation.queries import statements

P = ParamSpec("P")
R = TypeVar("R")

_FIELDS: dict[type, "models.Field[Any, Any]"] = {
    str: models.TextField(),
    int: models.BigIntegerField(),
    UUID: models.UUIDField(),
    datetime: models.DateTimeField(),
}


class _Argument(models.Expression):
    def __init__(self, position: int, kind: type, many: bool) -> None:
        super().__init__(_FIELDS[kind])
        self.position, self.many = position, many
        self.marker = f"<argument {position}>"  # becomes a placeholder for each value

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return f"({self.marker})" if self.many else "%s", [self]


_Shape = tuple[tuple[type, bool], ...]  # of each argument: its type, and whether there are many


def _shape_of(values: Sequence[Any]) -> _Shape | None:
    shape = []
    for value in values:
        many = isinstance(value, Collection) and not isinstance(value, str)
        if many and not value:
            return None
        sample = next(iter(value)) if many else value
        kind = next((each for each in _FIELDS if isinstance(sample, each)), None)
        if kind is None:
            raise TypeError(f"A prepared query cannot take {sample!r}.")
        shape.append((kind, many))
    return tuple(shape)


def _read_json(text: str | None, *_: object) -> Any:
    return None if text is None else msgspec.json.decode(text)


class _Statement:
    def __init__(self, query: Query, prefix: str = "") -> None:
        self.compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        sql, self._parameters = self.compiler.as_sql()
        self._sql = prefix + sql
        self._is_postgresql = self.compiler.connection.vendor == "postgresql"
        # An array is one parameter however long it is, so the statement stays the same.
        for each in self._parameters if self._is_postgresql else ():
            if isinstance(each, _Argument) and each.many:
                self._sql = self._sql.replace(f"IN ({each.marker})", "= ANY(%s)")

    @cached_property
    def converters(self) -> dict[int, tuple[list[Any], Any]]:
        """Django's, by column, but with a faster reader of JSON."""
        columns = [each[0] for each in self.compiler.select[: self.compiler.col_count]]
        found: dict[int, tuple[list[Any], Any]] = self.compiler.get_converters(columns)
        for position, column in enumerate(columns):
            if isinstance(column, Col) and isinstance(column.output_field, models.JSONField):
                found[position] = [_read_json], column
        return found

    def bind(self, values: Sequence[Any]) -> tuple[str, list[Any]]:
        sql, bound = self._sql, []
        for parameter in self._parameters:
            if not isinstance(parameter, _Argument):
                bound.append(parameter)
                continue
            value = values[parameter.position]
            if self._is_postgresql:  # whose driver takes each of these types as it is
                bound.append(list(value) if parameter.many else value)
                continue
            adapt, database = parameter.output_field.get_db_prep_value, self.compiler.connection
            bound += [adapt(each, database) for each in (value if parameter.many else [value])]
            if parameter.many:
                sql = sql.replace(parameter.marker, ", ".join(["%s"] * len(value)))
        return sql, bound

    def read(self, template: QuerySet[Any, R], values: Sequence[Any]) -> list[R]:
        if not (found := statements.fetch(*self.bind(values))):
            return []
        return list(self.queryset(template, execute_sql=lambda *_, **__: [found]))

    def queryset(self, template: QuerySet[Any, R], **compiling: Any) -> QuerySet[Any, R]:
        """Made of copies, which threads do not share. Django reads its rows as any other's."""
        compiler = _copy(
            self.compiler,
            connection=connections[DEFAULT_DB_ALIAS],
            get_converters=lambda _: self.converters,
            **compiling,
        )
        query = _copy(template.query, get_compiler=lambda *_, **__: compiler)
        return _copy(template, _query=query)


def _copy(original: R, **changes: Any) -> R:
    """`copy.copy` would run a queryset, as pickling does."""
    made = object.__new__(type(original))
    vars(made).update(vars(original), **changes)
    return made


class _Prepared:
    def __init__(self, build: Callable[..., Any]) -> None:
        self._build = build
        self._compiled: Callable[..., tuple[Any, _Statement]] = cache(self._compile)

    def _compile(self, vendor: str, shape: _Shape, /, **fixed: Any) -> tuple[Any, _Statement]:
        arguments = (_Argument(position, *each) for position, each in enumerate(shape))
        built = self._build(*arguments, **fixed)
        return built, _Statement(built.query, built.prefix if isinstance(built, Insert) else "")


class PreparedSelect(_Prepared, Generic[P, R]):
    def __call__(self, *values: P.args, **fixed: P.kwargs) -> list[R]:
        if (shape := _shape_of(values)) is None:
            return []
        vendor = connections[DEFAULT_DB_ALIAS].vendor
        template, statement = self._compiled(vendor, shape, **fixed)
        return statement.read(template, values)

    def first(self, *values: P.args, **fixed: P.kwargs) -> R | None:
        return next(iter(self(*values, **fixed)), None)


@dataclass(frozen=True, slots=True)
class Update:
    rows: QuerySet[Any]
    values: dict[str, Any]

    @property
    def query(self) -> Query:
        query = self.rows.query.chain(UpdateQuery)
        query.add_update_values(self.values)  # type: ignore[attr-defined]
        return query


@dataclass(frozen=True, slots=True)
class Delete:
    """Of rows that nothing refers to: it sends no signals and does not cascade."""

    rows: QuerySet[Any]

    @property
    def query(self) -> Query:
        return self.rows.query.chain(DeleteQuery)


@dataclass(frozen=True, slots=True)
class Insert:
    """A row of `model` for each of `rows`, whose values are in the order of `columns`."""

    model: type[models.Model]
    columns: tuple[str, ...]
    rows: QuerySet[Any, Any]

    @property
    def query(self) -> Query:
        return self.rows.query

    @property
    def prefix(self) -> str:
        quote = connections[DEFAULT_DB_ALIAS].ops.quote_name
        columns = ", ".join(map(quote, self.columns))
        return f"INSERT INTO {quote(self.model._meta.db_table)} ({columns}) "


class PreparedChange(_Prepared, Generic[P]):
    def __call__(self, *values: P.args, **fixed: P.kwargs) -> int:
        """The number of rows."""
        if (shape := _shape_of(values)) is None:
            return 0
        _, statement = self._compiled(connections[DEFAULT_DB_ALIAS].vendor, shape, **fixed)
        return statements.change(*statement.bind(values))


def prepared(build: Callable[P, QuerySet[Any, R]]) -> PreparedSelect[P, R]:
    return PreparedSelect(build)


def prepared_change(build: Callable[P, Insert | Update | Delete]) -> PreparedChange[P]:
    return PreparedChange(build)


def iterate(rows: QuerySet[Any, R]) -> Iterator[R]:
    """Like `iterator`, but JSON is read faster, and the rows share their keys' strings."""
    rows = rows.all()
    try:
        statement = _Statement(rows.query)
    except EmptyResultSet:
        return iter(())
    return statement.queryset(rows, as_sql=lambda: statement.bind(())).iterator()
