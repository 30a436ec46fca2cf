"""Preemption to make room under a queue's limits and a namespace's ResourceQuotas."""

from collections.abc import Callable

from scheduling.engine.hardware.nodes import Owners
from scheduling.engine.placement.reprieve import minimal_victims
from scheduling.engine.placement.search import MAX_REPRIEVES
from scheduling.engine.placement.tentative import Placement
from scheduling.engine.placement.victims import Victim, VictimRules
from scheduling.engine.state.claims import Claim

RunSearch = Callable[[], Placement | None]


def evict_for_limits(rules: VictimRules, search: RunSearch) -> Placement | None:
    """A placement whose victims make room both on its nodes and under the limits."""
    candidates = rules.limit_victims()

    def place(only: Owners | None) -> Placement | None:
        allowed = [victim for victim in candidates if only is None or victim.owner in only]
        if _over_limit(rules, allowed):
            return None
        rules.only = only
        if placement := search():
            _meet_limits(rules, placement, allowed)
        return placement

    # Some of these must be evicted anyway, so first try to use only their GPUs.
    placement = place({victim.owner for victim in candidates}) or place(None)
    if placement is None:
        return None
    # The victims added for the limits may have freed a place that needs fewer others.
    for reprieved in placement.victims[:MAX_REPRIEVES]:
        victims = placement.victims
        if all(victim.owner is not reprieved.owner for victim in victims):
            continue
        steps = placement.undo()
        if cheaper := place({victim.owner for victim in victims} - {reprieved.owner}):
            placement = cheaper
        else:
            placement.redo(steps)
            for victim in victims[len(placement.victims) :]:
                placement.assume_evicted(victim)
    return placement


def _meet_limits(rules: VictimRules, placement: Placement, candidates: list[Victim]) -> None:
    """Add the cheapest candidates that must also be evicted to get under the limits."""
    victims = list(placement.victims)
    if _over_limit(rules, victims):
        owners = {victim.owner for victim in victims}
        others = (victim for victim in candidates if victim.owner not in owners)
        extra = minimal_victims(
            others, victims.append, victims.remove, lambda: not _over_limit(rules, victims)
        )
        for victim in extra or ():
            placement.assume_evicted(victim)


def _over_limit(rules: VictimRules, victims: list[Victim]) -> bool:
    claim = rules.claim
    evicted = [victim.owner for victim in victims if isinstance(victim.owner, Claim)]
    own = [owner for owner in evicted if owner.queue is claim.queue and owner.is_workload]
    if claim.is_workload and claim.queue.over_limit(claim, without=own):
        return True
    return rules.cluster.resource_quotas.excess(claim, without=evicted) is not None
