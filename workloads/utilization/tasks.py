from celery import shared_task
from django.utils import timezone

from workloads.utilization import cycle
from workloads.utilization.idle import foreign_evictions
from workloads.utilization.metering import history


@shared_task(name=cycle.MEASURE.task)
def measure() -> None:
    cycle.MEASURE.acknowledge()
    cycle.run_if_due()


@shared_task(name=foreign_evictions.EVICT.task)
def evict_foreign() -> None:
    foreign_evictions.EVICT.acknowledge()
    foreign_evictions.evict_foreign()


@shared_task(name="utilization.roll_up")
def roll_up() -> None:
    history.roll_up(timezone.now())
