"""In observe mode the scheduler decides nothing, so a pass is rehearsed to name idle victims."""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from controlplane.foundation.leases import once_every
from scheduling.foreign import foreign_pods
from scheduling.models import Claim, IdleOffer, Preemption
from scheduling.scheduler import evictions
from scheduling.scheduler.cache import Cache

_EVERY = timedelta(minutes=1)  # each time builds an engine


def report_idle_victims() -> None:
    """Record the OnPressure owners that would be stopped for what now waits."""
    if _has_unreported_offers() and _has_waiters() and once_every("rehearse", _EVERY):
        now = timezone.now()
        cache = Cache(now)
        victims = cache.engine.schedule(now.timestamp()).reported
        Preemption.objects.bulk_create(evictions.report(cache, victims, now))


def _has_unreported_offers() -> bool:
    reports = Preemption.objects.filter(
        report_only=True, victim=OuterRef("owner"), created_at__gte=OuterRef("since")
    )
    return IdleOffer.objects.filter(~Exists(reports)).exists()


def _has_waiters() -> bool:
    unbound = foreign_pods().filter(node_name="", gpus__gt=0, gates=[])
    return Claim.objects.waiting().exists() or unbound.exists()
