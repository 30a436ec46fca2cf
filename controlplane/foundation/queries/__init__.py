"""Queries for the hot paths, which skip the ORM's cost of building SQL on every call.

Use the ORM unless a benchmark shows that building the query matters. This package is the only code
that relies on Django's internals, so run its tests at each upgrade of Django.
"""

from controlplane.foundation.queries.batches import (
    in_batches,
    insert,
    insert_all,
    insert_one,
    read_rows,
    update_rows,
    upsert_rows,
)
from controlplane.foundation.queries.compiled import (
    Delete,
    Insert,
    Update,
    iterate,
    prepared,
    prepared_change,
)
from controlplane.foundation.queries.statements import change, fetch

__all__ = [
    "Delete",
    "Insert",
    "Update",
    "change",
    "fetch",
    "in_batches",
    "insert",
    "insert_all",
    "insert_one",
    "iterate",
    "prepared",
    "prepared_change",
    "read_rows",
    "update_rows",
    "upsert_rows",
]
