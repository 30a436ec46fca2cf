from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("utilization", "0001_initial")]

    operations = [migrations.RenameModel("Ledger", "UsageWatermark")]
