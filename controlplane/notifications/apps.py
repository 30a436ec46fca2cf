from importlib import import_module

from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "controlplane.notifications"

    def ready(self) -> None:
        from controlplane.foundation.kinds import Kind, Stage, register
        from controlplane.notifications.channels import apply_channel

        import_module("controlplane.notifications.receivers")
        # After the teams that channels name.
        register(Kind("NotificationChannel", apply_channel, Stage.QUEUES))
