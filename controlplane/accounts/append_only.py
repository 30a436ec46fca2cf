"""Database triggers that reject updates and deletes of audit entries."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connections, transaction

TABLE = "accounts_auditentry"

_MESSAGE = "The audit log is append-only."
_SWITCH = "cellwright.prune_audit"
_POSTGRESQL = [
    f"""CREATE OR REPLACE FUNCTION audit_append_only() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'DELETE' AND current_setting('{_SWITCH}', true) = 'on' THEN
            RETURN OLD;
        END IF;
        RAISE EXCEPTION '{_MESSAGE}' USING ERRCODE = 'integrity_constraint_violation';
    END $$""",
    f"""CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE ON {TABLE}
    FOR EACH ROW EXECUTE FUNCTION audit_append_only()""",
]
_SQLITE = [
    f"""CREATE TRIGGER IF NOT EXISTS audit_no_{verb} BEFORE {verb} ON {TABLE}
    BEGIN SELECT RAISE(ABORT, '{_MESSAGE}'); END"""
    for verb in ("update", "delete")
]


def protect_after_migrating(using: str, **signal: Any) -> None:
    """Install the triggers. Not a migration: SQLite drops them whenever the table is altered."""
    connection = connections[using]
    if TABLE in connection.introspection.table_names():
        _protect(connection)


@contextmanager
def deletes_allowed(connection: Any) -> Iterator[None]:
    """Open a transaction that may delete entries. Other connections still cannot."""
    is_sqlite = connection.vendor == "sqlite"
    with transaction.atomic(using=connection.alias), connection.cursor() as cursor:
        cursor.execute(
            "DROP TRIGGER IF EXISTS audit_no_delete" if is_sqlite else f"SET LOCAL {_SWITCH} = on"
        )
        yield
        if is_sqlite:
            _protect(connection)
        else:
            cursor.execute(f"SET LOCAL {_SWITCH} = off")  # the caller's transaction may go on


def _protect(connection: Any) -> None:
    with connection.cursor() as cursor:
        statements = _SQLITE
        if connection.vendor == "postgresql":
            found = "SELECT 1 FROM pg_trigger WHERE tgrelid = %s::regclass AND tgname = %s"
            cursor.execute(found, [TABLE, "audit_append_only"])
            statements = [] if cursor.fetchone() else _POSTGRESQL
        for statement in statements:
            cursor.execute(statement)
