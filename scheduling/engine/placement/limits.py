"""Making room under a queue's caps and a namespace's ResourceQuotas."""

from collections.abc import Callable, Collection

from scheduling.engine.placement.search import SECOND_THOUGHTS, Search
from scheduling.engine.placement.trial import Trial
from scheduling.engine.placement.victims import Victim, VictimRules
from scheduling.engine.state.claims import Claim, Holder


def room_under_limits(rules: VictimRules, new_search: Callable[[], Search]) -> Trial | None:
    """A place for the claim, with victims enough for both the place and the caps."""
    lower = rules.under_caps()

    def place(only: Collection[Holder] | None) -> Trial | None:
        allowed = [victim for victim in lower if only is None or victim.holder in only]
        if _over_limit(rules, allowed):
            return None
        rules.only = only
        search = new_search()
        if not search.run():
            return None
        _meet_limits(rules, search.trial, allowed)
        return search.trial

    # Some of them go in any case, so their GPUs are tried before anyone else's.
    trial = place({victim.holder for victim in lower}) or place(None)
    if trial is None:
        return None
    # Those that went for the caps may have freed a better place.
    for doubtful in trial.victims[:SECOND_THOUGHTS]:
        steps, victims = trial.steps, trial.victims
        if all(victim.holder is not doubtful.holder for victim in victims):
            continue
        trial.undo()
        if cheaper := place({victim.holder for victim in victims} - {doubtful.holder}):
            trial = cheaper
        else:
            trial.redo(steps)
            for victim in victims[len(trial.victims) :]:
                trial.lift(victim)
    return trial


def _meet_limits(rules: VictimRules, trial: Trial, lower: list[Victim]) -> None:
    """Add the cheapest of `lower` that must go as well."""
    gone = {victim.holder for victim in trial.victims}
    chosen: list[Victim] = []
    for victim in lower:
        if not _over_limit(rules, trial.victims + chosen):
            break
        if victim.holder not in gone:
            chosen.append(victim)
    for victim in chosen[-2::-1]:  # the last one was needed; then the dearest first
        others = [other for other in chosen if other is not victim]
        if not _over_limit(rules, trial.victims + others):
            chosen = others
    for victim in chosen:
        trial.lift(victim)


def _over_limit(rules: VictimRules, victims: list[Victim]) -> bool:
    claim = rules.claim
    gone = [victim.holder for victim in victims if isinstance(victim.holder, Claim)]
    own = [holder for holder in gone if holder.queue is claim.queue and holder.is_workload]
    if claim.is_workload and claim.queue.over_limit(claim, without=own):
        return True
    return rules.cluster.over_quota(claim, without=gone) is not None
