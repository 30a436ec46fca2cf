from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("certification", "0001_initial")]

    operations = [
        migrations.RenameField("certification", "held_by", "lease_holder"),
        migrations.RenameField("certification", "held_until", "lease_expires_at"),
        migrations.RenameField("job", "held_by", "lease_holder"),
        migrations.RenameField("job", "held_until", "lease_expires_at"),
    ]
