"""Wakes the sync when a queue, a priority class, a node or the settings change."""

from typing import Any

from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from controlplane.cluster.installation import current_settings
from controlplane.cluster.signals import nodes_changed, settings_changed
from scheduling.controllers import SYNC
from scheduling.kueue.wanted import brings_groups
from scheduling.models import PriorityClass, Queue
from scheduling.signals import queue_saved
from scheduling.specs import QueueSpec


@receiver([nodes_changed, settings_changed])
@receiver([post_save, post_delete], sender=Queue)
@receiver([post_save, post_delete], sender=PriorityClass)
def _wake_sync(**_: Any) -> None:
    if current_settings().delegates:
        SYNC.wake()


@receiver(queue_saved)
def _warn_of_lost_meaning(spec: QueueSpec, **_: Any) -> str | None:
    if not current_settings().delegates:
        return None
    if spec.kueue and spec.kueue.resource_groups is not None and not brings_groups(spec):
        return (
            "spec.kueue.resourceGroups do not match spec.quota and spec.limits, and so are not "
            "used: Kueue gets the quota in Cellwright's own flavors."
        )
    if spec.borrow and spec.kueue and spec.kueue.cohort == "":
        return "spec.borrow has no effect while spec.kueue.cohort is empty."
    if any(line.gpus is None or line.zone for line in spec.quota or ()):
        return "Kueue counts GPUs: it gets the size of each line of spec.quota, and not its shape."
    return None
