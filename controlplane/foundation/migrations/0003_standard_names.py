from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("foundation", "0002_tallies")]

    operations = [
        migrations.RenameModel("Nudge", "ReconcileRequest"),
        migrations.RenameModel("Tally", "MetricTotal"),
    ]
