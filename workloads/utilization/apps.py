from django.apps import AppConfig


class UtilizationConfig(AppConfig):
    name = "workloads.utilization"
    verbose_name = "GPU use"

    def ready(self) -> None:
        from controlplane.cluster.signals import pods_changed, settings_changed
        from workloads.utilization.idle import candidates
        from workloads.utilization.metering import accounting

        pods_changed.connect(accounting.note_ended_pods)
        settings_changed.connect(candidates.withdraw_if_only_reporting)
