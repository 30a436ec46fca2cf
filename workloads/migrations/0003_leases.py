from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("workloads", "0002_adoption")]

    operations = [
        migrations.RenameField("workload", "held_by", "lease_holder"),
        migrations.RenameField("workload", "held_until", "lease_expires_at"),
    ]
