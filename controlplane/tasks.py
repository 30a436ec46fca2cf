from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from controlplane.cluster.turns import take_turn
from controlplane.foundation.wakeups import Wakeup

FORGET = Wakeup("operations.forget_old_rows", queue="slow")


@shared_task(name=FORGET.task)
def forget_old_rows() -> None:
    from controlplane.operations import retention  # most processes never need it

    FORGET.acknowledge()
    with take_turn("retention", every=timedelta(0), longest=timedelta(minutes=5)) as mine:
        is_done = not mine or retention.forget_old_rows(timezone.now())
    if not is_done:
        FORGET.send()
