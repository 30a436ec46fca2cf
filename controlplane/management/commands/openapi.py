import json
from typing import Any

import yaml
from django.core.management.base import BaseCommand

from controlplane.web.openapi.building import openapi_document


class Command(BaseCommand):
    help = "Print the API's OpenAPI description as YAML. `make openapi` saves it in docs/."

    def handle(self, *args: Any, **options: Any) -> None:
        # Through JSON, or parts that are shared would be written as YAML aliases.
        plain = json.loads(json.dumps(openapi_document()))
        self.stdout.write("# Written by `make openapi`.")
        self.stdout.write(
            yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, width=100)
        )
