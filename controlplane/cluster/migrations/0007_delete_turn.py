from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("cluster", "0006_paused_jobs")]

    operations = [
        migrations.DeleteModel("Turn"),  # foundation.ControllerLease replaces it
    ]
