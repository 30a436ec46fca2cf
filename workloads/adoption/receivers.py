"""Enqueues adopted work when its objects or its rules change. Other work costs no query here."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db.models.signals import post_save
from django.dispatch import receiver

from controlplane.cluster.models import Pod, QueuedJob
from controlplane.cluster.signals import pods_changed, queued_jobs_changed, settings_changed
from controlplane.foundation.queries import in_batches
from scheduling.models import PriorityClass
from scheduling.signals import queue_saved
from workloads.controllers import ADOPT, enqueue
from workloads.models import Workload
from workloads.signals import workloads_changed


@receiver(pods_changed)
def _on_pods_changed(changed: Sequence[Pod], removed: Sequence[Pod], **signal: Any) -> None:
    _wake({pod.adoption_key for pods in (changed, removed) for pod in pods if pod.adoption_key})


@receiver(queued_jobs_changed)
def _on_jobs_changed(
    changed: Sequence[QueuedJob], removed: Sequence[QueuedJob], **signal: Any
) -> None:
    _wake({job.uid for jobs in (changed, removed) for job in jobs})


@receiver([settings_changed, queue_saved])
@receiver(post_save, sender=PriorityClass)
def _on_rules_changed(**signal: Any) -> None:
    adopted = Workload.objects.unfinished().filter(adoption_key__isnull=False)
    for uids in in_batches(list(adopted.values_list("uid", flat=True))):
        enqueue(uids)
    if Pod.objects.filter(adoption_key__gt="").exists() or QueuedJob.objects.exists():
        ADOPT.wake()


@receiver(workloads_changed)
def _on_workloads_changed(workloads: Sequence[Workload], **signal: Any) -> None:
    """A gang's next pods may be waiting already."""
    if any(each.finished and each.adoption_key for each in workloads):
        ADOPT.wake()


def _wake(keys: Collection[str]) -> None:
    for some in in_batches(list(keys)):
        workloads = Workload.objects.unfinished().filter(adoption_key__in=some)
        adopted = list(workloads.values_list("uid", flat=True))
        enqueue(adopted)
        if len(adopted) < len(some):
            ADOPT.wake()
