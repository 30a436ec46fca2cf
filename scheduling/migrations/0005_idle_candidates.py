from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0004_queue_cells")]

    operations = [
        migrations.RenameModel("IdleOffer", "IdleCandidate"),
        migrations.AddField("idlecandidate", "queue", models.CharField(blank=True, max_length=63)),
        migrations.AddField("idlecandidate", "gpus", models.BigIntegerField(default=0)),
        migrations.AddField("idlecandidate", "stop_message", models.TextField(blank=True)),
    ]
