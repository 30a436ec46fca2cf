"""What the scheduler's decisions mean for affinity groups."""

from collections.abc import Sequence
from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from scheduling import inbox
from scheduling.hived.controllers import WAKE_PODS
from scheduling.hived.gangs.groups import is_group_claim
from scheduling.hived.models import AffinityGroup
from scheduling.models import Claim
from scheduling.signals import claims_changed


@receiver(claims_changed)
def _on_claims_changed(claims: Sequence[Claim], **_: Any) -> None:
    ours = list(filter(is_group_claim, claims))
    if not ours:
        return
    demoted = [claim for claim in ours if _is_demoted(claim)]
    for claim in demoted:
        AffinityGroup.objects.filter(pk=claim.pk, lazily_preempted_at=None).update(
            lazy_preemptor=_preemptor_of(claim, claims), lazily_preempted_at=timezone.now()
        )
    restored = [claim.pk for claim in ours if claim.guaranteed is not False]
    marked = AffinityGroup.objects.filter(pk__in=restored).exclude(lazily_preempted_at=None)
    marked.update(lazy_preemptor="", lazily_preempted_at=None)
    # A victim may have no pod on its GPUs, and then no news of a pod would end its eviction.
    if victims := [claim.pk for claim in ours if claim.state == Claim.State.EVICTING]:
        inbox.post(inbox.Topic.CLAIM, victims)
    if any(claim.slots for claim in ours):
        WAKE_PODS.wake()


def _is_demoted(claim: Claim) -> bool:
    return claim.state == Claim.State.PLACED and claim.priority >= 0 and not claim.guaranteed


def _preemptor_of(victim: Claim, changed: Sequence[Claim]) -> str:
    """The claim of higher priority that took its quota in this cycle, or else the victim itself."""
    takers = (
        claim
        for claim in changed
        if claim.demand["queue"] == victim.demand["queue"]
        and claim.priority > victim.priority
        and claim.booking.get("guaranteed")
    )
    taker = next(takers, victim)
    names = AffinityGroup.objects.filter(pk=taker.pk).values_list("name", flat=True)
    return names.first() or taker.title
