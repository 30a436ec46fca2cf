from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0003_namespace_topic")]

    operations = [migrations.RenameModel("Promise", "QueueCells")]
