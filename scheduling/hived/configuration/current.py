"""The configuration in force."""

import uuid
from functools import lru_cache

from scheduling.hived.configuration.config import Configuration
from scheduling.hived.models import HivedConfig


def current_config() -> Configuration | None:
    """Costs one small query. The object is shared until the configuration changes."""
    token = HivedConfig.objects.values_list("token", flat=True).first()
    return _config_at(token) if token else None


@lru_cache(maxsize=1)
def _config_at(token: uuid.UUID) -> Configuration:
    return Configuration(HivedConfig.objects.get().spec)
