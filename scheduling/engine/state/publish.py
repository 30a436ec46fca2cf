"""The end of a pass: what changed, for the caller to store and act on."""

from itertools import islice

from scheduling.engine.cycle.backfill import Holds
from scheduling.engine.reasons.explain import explain
from scheduling.engine.reasons.inadmissible import why_inadmissible
from scheduling.engine.results import Decisions, Phase, Wait
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import Rank, Source

# In each line, this many claims have their sentence refreshed after every change.
EXPLAINED_PER_QUEUE = 50


def publish_states(cluster: ClusterState, out: Decisions) -> None:
    for claim in cluster.touched:
        before, state = claim.published, claim.state()
        if claim.fresh:
            out.placed.append(claim.id)
            if cluster.is_gated_in_quota(claim):  # from now on, evicting it frees the quota
                cluster.note_change_in(claim.spec.namespace)
        elif state == before:
            continue
        elif state.phase is before.phase is Phase.PLACED and state.guaranteed != before.guaranteed:
            (out.promoted if state.guaranteed else out.demoted).append(claim.id)
        claim.fresh = False
        out.states[claim.id] = claim.published = state
    cluster.touched = {}


def publish_waits(
    cluster: ClusterState, holds: Holds, out: Decisions, *, anything_moved: bool
) -> None:
    claims, cluster.unexplained = cluster.unexplained, {}
    if not cluster.config.explain:
        return
    if anything_moved:
        claims.update(dict.fromkeys([*cluster.reserving, *cluster.unqueued]))
        for queue in cluster.queues.values():
            if queue.line.ranks:
                claims.update(dict.fromkeys(islice(queue.line, EXPLAINED_PER_QUEUE)))
    alike: dict[object, Wait] = {}
    short: dict[Rank, bool] = {}
    for claim in claims:
        if claim.phase not in (Phase.WAITING, Phase.RESERVING):
            continue
        key = _likeness(cluster, claim, short)
        if key not in alike:
            alike[key] = explain(cluster, holds, claim)
        if alike[key] != claim.wait:
            out.waits[claim.id] = claim.wait = alike[key]


def _likeness(cluster: ClusterState, claim: Claim, short: dict[Rank, bool]) -> object:
    """Claims of one shape wait for the same thing, and those of one rank if GPUs are short."""
    shape = claim.shape
    if shape is None or shape.rank.claims[0] is claim:
        return claim  # the first of its kind may be the one that room is held for
    if shape.rank not in short:
        sources = [Source.QUOTA] * claim.uses_quota + [Source.SPARE] * claim.uses_spare
        short[shape.rank] = not any(cluster.may_fit(claim, source) for source in sources)
    named = any(pods.spec.nodes for pods in claim.pods)
    capped = claim.queue.spec.limits or cluster.quotas_over(claim)
    if short[shape.rank] and not (named or capped or why_inadmissible(cluster, claim)):
        return shape.rank
    return shape
