from importlib import import_module

from django.apps import AppConfig


class HivedAppConfig(AppConfig):
    name = "scheduling.hived"
    label = "hived"

    def ready(self) -> None:
        from controlplane.foundation.kinds import Kind, Stage, register
        from scheduling.hived.configuration.applying import KIND, apply_config, is_config
        from scheduling.hived.plugin import HivedPlugin
        from scheduling.plugins import PLUGINS

        import_module("scheduling.hived.receivers")
        PLUGINS.append(HivedPlugin)
        # Before the queues, whose quotas may name its cells.
        register(Kind(KIND, apply_config, Stage.DEFINITIONS, recognise=is_config))
