from celery import shared_task

from controlplane.notifications.models import Channel
from controlplane.notifications.outbox import DELIVER


@shared_task(name=DELIVER.task)
def deliver() -> None:
    DELIVER.acknowledge()
    if due := list(Channel.objects.due().values_list("pk", flat=True)):
        from controlplane.notifications import dispatcher

        dispatcher.start(due)
