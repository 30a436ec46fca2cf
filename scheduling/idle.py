"""Idle GPU users as victims. Whoever reads the metrics offers them, and the scheduler chooses."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from controlplane.cluster.installation import current_settings
from scheduling import inbox
from scheduling.models import IdleOffer, Lease, Preemption
from scheduling.signals import preemptions_started

RATE_WINDOW = timedelta(minutes=1)


@transaction.atomic(savepoint=False)
def offer_idle(offers: Sequence[IdleOffer]) -> None:
    """Replace all offers with these: the OnPressure owners that are past their grace period."""
    withdrawn, _ = IdleOffer.objects.all().delete()
    IdleOffer.objects.bulk_create(offers, ignore_conflicts=True)
    if withdrawn or offers:
        inbox.post(inbox.Topic.IDLE)


def idle_evictions_left(now: datetime | None = None) -> int:
    """How many more may start now, so that one faulty exporter cannot empty a cluster."""
    return max(_under_the_cap(now or timezone.now()), 0)


def hold_idle_cap(now: datetime) -> int:
    """How many more may start, with all others held off until the commit. Negative if too many."""
    Lease.objects.select_for_update().get_or_create(name="idle-evictions")
    return _under_the_cap(now)


def _under_the_cap(now: datetime) -> int:
    recent = Preemption.objects.filter(
        reason=Preemption.Reason.IDLE, report_only=False, created_at__gt=now - RATE_WINDOW
    )
    return current_settings().idle.max_evictions_per_minute - recent.count()


def count_idle_evictions(preemptions: Iterable[Preemption]) -> int:
    """Those that count against the cap."""
    return sum(
        each.reason == Preemption.Reason.IDLE and not each.report_only for each in preemptions
    )


@transaction.atomic(savepoint=False)
def abandon_eviction(preemption: Preemption, why: str) -> None:
    """Give up on a foreign victim that cannot be stopped, so that its waiter looks elsewhere."""
    Preemption.objects.under_way().filter(pk=preemption.pk).update(
        finished_at=timezone.now(), evidence={**preemption.evidence, "abandoned": why}
    )
    IdleOffer.objects.filter(owner=preemption.victim).delete()
    inbox.post(inbox.Topic.IDLE)


@transaction.atomic(savepoint=False)
def record_eviction(preemption: Preemption) -> None:
    """Store an eviction that has no waiter. The scheduler closes it once the victim is gone."""
    preemption.save()
    preemptions_started.send(sender=Preemption, preemptions=[preemption])
    inbox.post(inbox.Topic.IDLE)
