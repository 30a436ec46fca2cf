"""Writes a backup from one consistent snapshot, while Cellwright runs."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import JSONField, Model, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from cellwright.common.durations import format_time
from controlplane.operations.backup_file import FORMAT, VERSION, BackupError, encode, tables_at
from controlplane.operations.release import release


def write_backup(file: IO[bytes]) -> dict[str, int]:
    """Write the backup, and return the number of rows in each table."""
    with _snapshot():
        migrations = sorted(MigrationRecorder(connection).applied_migrations())
        if not migrations:
            raise BackupError("This database holds no Cellwright installation.")
        tables = tables_at(migrations)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "release": release(),
            "createdAt": format_time(timezone.now()),
            "migrations": migrations,
        }
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as out:
            out.write(encode(header))
            counts = {name: _write_table(out, tables[name]) for name in sorted(tables)}
            out.write(encode({"rows": counts}))
    return counts


def _write_table(out: gzip.GzipFile, model: type[Model]) -> int:
    fields = model._meta.local_concrete_fields
    out.write(encode({"table": model._meta.db_table, "columns": [each.column for each in fields]}))
    # JSON stays text, which is quicker and tells null from NULL.
    columns: list[Any] = [
        Cast(each.attname, TextField()) if isinstance(each, JSONField) else each.attname
        for each in fields
    ]
    count = 0
    for row in model._base_manager.order_by("pk").values_list(*columns).iterator(1000):
        out.write(encode(row))
        count += 1
    return count


@contextmanager
def _snapshot() -> Iterator[None]:
    """A read-only snapshot transaction that blocks no writer."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")  # a slow pipe
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
