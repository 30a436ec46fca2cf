from collections.abc import Callable
from typing import Any

from django.db import migrations


def _rename_key(old: str, new: str) -> Callable[[Any, Any], None]:
    def rename(apps: Any, schema_editor: Any) -> None:
        claims = apps.get_model("scheduling", "Claim").objects.using(schema_editor.connection.alias)
        delegated = list(claims.filter(delegation__has_key=old).only("delegation"))
        for claim in delegated:
            claim.delegation[new] = claim.delegation.pop(old)
        claims.bulk_update(delegated, ["delegation"], batch_size=500)

    return rename


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0005_idle_candidates")]

    operations = [
        migrations.RunPython(
            _rename_key("seats", "assignments"), _rename_key("assignments", "seats")
        )
    ]
