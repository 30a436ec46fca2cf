from django.db import migrations, models
from django.utils import timezone


def mark_channels_due(apps, schema_editor):
    """Their pending deliveries were found by polling until now."""
    apps.get_model("notifications", "Channel").objects.update(due_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("notifications", "0001_initial")]

    operations = [
        migrations.RemoveField("channel", "held_until"),
        migrations.AddField(
            "channel", "due_at", models.DateTimeField(db_index=True, editable=False, null=True)
        ),
        migrations.AddField(
            "channel", "lease_holder", models.UUIDField(db_index=True, editable=False, null=True)
        ),
        migrations.AddField(
            "channel",
            "lease_expires_at",
            models.DateTimeField(db_index=True, editable=False, null=True),
        ),
        migrations.RunPython(mark_channels_due, migrations.RunPython.noop),
    ]
