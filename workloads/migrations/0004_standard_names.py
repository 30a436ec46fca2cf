"""Renames keys in the stored progress of workloads and attempts."""

from typing import Any

from django.db import migrations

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
    for name in ("Workload", "Attempt"):
        rows = apps.get_model("workloads", name).objects.using(schema_editor.connection.alias)
        last = 0
        while batch := list(rows.filter(pk__gt=last).order_by("pk").only("progress")[:_BATCH]):
            for row in batch:
                row.progress = renamed(row.progress)
            rows.bulk_update(batch, ["progress"])
            last = batch[-1].pk


class Migration(migrations.Migration):
    dependencies = [("workloads", "0003_leases")]

    operations = [
        migrations.RunPython(rename_keys),
    ]
