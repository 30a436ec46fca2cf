"""The end of a pass: what changed, for the caller to store and act on."""

from itertools import islice

from scheduling.engine.cycle.holds import Holds
from scheduling.engine.reasons.explain import explain
from scheduling.engine.reasons.hopeless import why_hopeless
from scheduling.engine.results import Decisions, Phase, Wait
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.ledger import Ledger
from scheduling.engine.state.line import Rank, Source

# In each line, this many claims have their sentence refreshed after every change.
EXPLAINED_PER_QUEUE = 50


def publish_states(ledger: Ledger, out: Decisions) -> None:
    for claim in ledger.touched:
        before, state = claim.published, claim.state()
        if claim.fresh:
            out.placed.append(claim.id)
            if ledger.is_gated_in_quota(claim):  # from now on, evicting it frees the quota
                ledger.note_change_in(claim.spec.namespace)
        elif state == before:
            continue
        elif state.phase is before.phase is Phase.PLACED and state.guaranteed != before.guaranteed:
            (out.promoted if state.guaranteed else out.demoted).append(claim.id)
        claim.fresh = False
        out.states[claim.id] = claim.published = state
    ledger.touched = {}


def publish_waits(ledger: Ledger, holds: Holds, out: Decisions, *, anything_moved: bool) -> None:
    claims, ledger.unexplained = ledger.unexplained, {}
    if not ledger.config.explain:
        return
    if anything_moved:
        claims.update(dict.fromkeys([*ledger.reserving, *ledger.unqueued]))
        for queue in ledger.queues.values():
            if queue.line.ranks:
                claims.update(dict.fromkeys(islice(queue.line, EXPLAINED_PER_QUEUE)))
    alike: dict[object, Wait] = {}
    short: dict[Rank, bool] = {}
    for claim in claims:
        if claim.phase not in (Phase.WAITING, Phase.RESERVING):
            continue
        key = _likeness(ledger, claim, short)
        if key not in alike:
            alike[key] = explain(ledger, holds, claim)
        if alike[key] != claim.wait:
            out.waits[claim.id] = claim.wait = alike[key]


def _likeness(ledger: Ledger, claim: Claim, short: dict[Rank, bool]) -> object:
    """Claims of one shape wait for the same thing, and those of one rank if GPUs are short."""
    shape = claim.shape
    if shape is None or shape.rank.claims[0] is claim:
        return claim  # the first of its kind may be the one that room is held for
    if shape.rank not in short:
        sources = [Source.QUOTA] * claim.uses_quota + [Source.SPARE] * claim.uses_spare
        short[shape.rank] = not any(ledger.may_fit(claim, source) for source in sources)
    named = any(pods.spec.nodes for pods in claim.pods)
    capped = claim.queue.spec.limits or ledger.quotas_over(claim)
    if short[shape.rank] and not (named or capped or why_hopeless(ledger, claim)):
        return shape.rank
    return shape
