"""Renames keys in the stored progress of workloads and attempts.

Only in the rows whose progress is still read, so that a long history does not delay the upgrade.
"""

from typing import Any

from django.db import migrations
from django.db.models import Q

_KEYS = {
    "asked_at": "requested_at",
    "bookings": "claims",
    "bundle": "objects",
    "complaint": "warning",
    "custody": "adoption",
    "ending": "result",
    "finale": "terminal_status",
    "inquired_at": "events_read_at",
    "logs_asked": "logs_requested",
    "namesake": "previous_job",
    "setback": "pause_reason",
    "then": "next_action",
    "told": "emitted",
    "trouble": "fault",
    "trouble_since": "fault_since",
}
_STILL_READ = {
    "Workload": Q(finished_at=None) | Q(progress__leftovers__0__isnull=False),
    "Attempt": Q(ended_at=None),
}
_BATCH = 500


def renamed(value: Any) -> Any:
    if isinstance(value, list):
        return [renamed(each) for each in value]
    if not isinstance(value, dict):
        return value
    # The keys of `excerpts` are pods' names, which their owners choose.
    return {
        _KEYS.get(key, key): each if key == "excerpts" else renamed(each)
        for key, each in value.items()
    }


def rename_keys(apps: Any, schema_editor: Any) -> None:
    for name, still_read in _STILL_READ.items():
        rows = apps.get_model("workloads", name).objects.using(schema_editor.connection.alias)
        keys = list(rows.filter(still_read).values_list("pk", flat=True))
        for start in range(0, len(keys), _BATCH):
            batch = list(rows.filter(pk__in=keys[start : start + _BATCH]).only("progress"))
            for row in batch:
                row.progress = renamed(row.progress)
            rows.bulk_update(batch, ["progress"])


class Migration(migrations.Migration):
    dependencies = [("workloads", "0003_leases")]

    operations = [
        migrations.RunPython(rename_keys),
    ]
