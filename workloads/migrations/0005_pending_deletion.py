from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("workloads", "0004_standard_names")]

    operations = [migrations.RenameField("volume", "doomed", "pending_deletion")]
