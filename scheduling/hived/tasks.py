from celery import shared_task

from scheduling.hived.gangs import acting
from scheduling.hived.wakeups import ACT


@shared_task(name=ACT.task)
def act() -> None:
    ACT.acknowledge()
    acting.act()
