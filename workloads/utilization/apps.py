from django.apps import AppConfig


class UtilizationConfig(AppConfig):
    name = "workloads.utilization"
    verbose_name = "GPU use"

    def ready(self) -> None:
        from controlplane.cluster.signals import pods_changed, settings_changed
        from scheduling.signals import preemptions_started
        from workloads.utilization.idle import foreign_evictions, reclaiming
        from workloads.utilization.metering import accounting

        pods_changed.connect(accounting.note_ended_pods)
        settings_changed.connect(reclaiming.withdraw_if_only_reporting)
        preemptions_started.connect(foreign_evictions.wake)
