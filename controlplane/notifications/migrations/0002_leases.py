from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("notifications", "0001_initial")]

    operations = [
        migrations.RemoveField("channel", "held_until"),
        # Every existing channel is due, since it may have pending deliveries.
        migrations.AddField(
            "channel",
            "due_at",
            models.DateTimeField(db_index=True, default=timezone.now, editable=False, null=True),
            preserve_default=False,
        ),
        migrations.AddField(
            "channel", "lease_holder", models.UUIDField(db_index=True, editable=False, null=True)
        ),
        migrations.AddField(
            "channel",
            "lease_expires_at",
            models.DateTimeField(db_index=True, editable=False, null=True),
        ),
    ]
