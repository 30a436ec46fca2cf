from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("foundation", "0003_standard_names")]

    operations = [
        migrations.CreateModel(
            "ControllerLease",
            [
                ("name", models.CharField(max_length=63, primary_key=True, serialize=False)),
                ("acquired_at", models.DateTimeField(null=True)),
                ("holder", models.UUIDField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("rerun", models.BooleanField(default=False)),
            ],
        ),
        migrations.RemoveConstraint("metrictotal", "one_tally"),
        migrations.RenameField("metrictotal", "queue", "label"),
        migrations.AddConstraint(
            "metrictotal",
            models.UniqueConstraint(fields=("metric", "label", "part"), name="one_metric_total"),
        ),
    ]
