"""Running SQL that runs again and again, so that PostgreSQL parses and plans it only once.

Django's own cursors put the values into the text, so to the server no two statements are alike.
"""

import time
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections, transaction

# A plan made for an empty table reads all of it, and a burst fills one before it is next analysed.
PLAN_SECONDS = 10.0
_MOST_STATEMENTS = 300  # that one connection keeps prepared
_MOST_KEPT_ROWS = 50  # a cursor holds on to its last result


def fetch(sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    connection = connections[DEFAULT_DB_ALIAS]
    cursor = _cursor(connection, sql)
    cursor.execute(sql, parameters)
    with connection.wrap_database_errors:
        rows: list[tuple[Any, ...]] = cursor.cursor.fetchall()
    if len(rows) > _MOST_KEPT_ROWS and connection in _sessions:
        _sessions[connection].cursors.pop(sql, None)
    return rows


def change(sql: str, *rows: Sequence[Any]) -> int:
    """Run it once for each list of parameters. Returns how many rows it changed."""
    cursor = _cursor(connections[DEFAULT_DB_ALIAS], sql)
    with transaction.mark_for_rollback_on_error():
        if len(rows) == 1:  # spares PostgreSQL a pipeline
            cursor.execute(sql, rows[0])
        else:
            cursor.executemany(sql, rows)
    return int(cursor.cursor.rowcount)


class _Session:
    """A cursor for each statement of one connection, since it remembers how to convert values."""

    def __init__(self, raw: Any) -> None:
        raw.prepared_max = _MOST_STATEMENTS
        self.raw = raw
        self.cursors: dict[str, Any] = {}
        self._planned_at = time.monotonic()

    def cursor(self, sql: str) -> Any:
        if time.monotonic() - self._planned_at > PLAN_SECONDS:
            self.raw.execute("DISCARD PLANS")
            self._planned_at = time.monotonic()
        if sql not in self.cursors:
            from psycopg import Cursor

            if len(self.cursors) >= _MOST_STATEMENTS:
                self.cursors.clear()
            self.cursors[sql] = Cursor(self.raw)
        return self.cursors[sql]


_sessions: WeakKeyDictionary[Any, _Session] = WeakKeyDictionary()


def _cursor(connection: Any, sql: str) -> Any:
    """Wrapped as Django's own are, so errors are as usual."""
    # Django's log of queries cannot show a prepared statement.
    if connection.vendor != "postgresql" or connection.queries_logged:
        return connection.cursor()
    connection.close_if_health_check_failed()
    if connection.connection is None:
        connection.ensure_connection()
    connection.validate_no_broken_transaction()
    session = _sessions.get(connection)
    if session is None or session.raw is not connection.connection:
        session = _sessions[connection] = _Session(connection.connection)
    with connection.wrap_database_errors:
        return connection.make_cursor(session.cursor(sql))
