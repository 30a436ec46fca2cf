"""The end of a cycle: collects what changed, for the caller to store and act on."""

from itertools import islice

from scheduling.engine.placement.backfill import Backfill
from scheduling.engine.reasons.explain import explain
from scheduling.engine.reasons.inadmissible import why_inadmissible
from scheduling.engine.results import Decisions, Phase, Wait
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import ShapeGroup

# In each queue, this many of the first claims are explained again after every change.
EXPLAINED_PER_QUEUE = 50


def publish_states(cluster: ClusterState, out: Decisions) -> None:
    for claim in cluster.dirty:
        before, state = claim.published, claim.state()
        if claim.just_placed:
            out.placed.append(claim.id)
            if cluster.resource_quotas.counts_while_gated(claim):
                cluster.note_change_in(claim.spec.namespace)  # evicting it now frees the quota
        elif state == before:
            continue
        elif state.phase is before.phase is Phase.PLACED and state.guaranteed != before.guaranteed:
            (out.promoted if state.guaranteed else out.demoted).append(claim.id)
        claim.just_placed = False
        out.states[claim.id] = claim.published = state
    cluster.dirty = {}


def publish_waits(
    cluster: ClusterState, backfill: Backfill, out: Decisions, *, anything_moved: bool
) -> None:
    claims, cluster.unexplained = cluster.unexplained, {}
    if not cluster.config.explain:
        return
    if anything_moved:
        claims.update(dict.fromkeys([*cluster.reserving, *cluster.unqueued]))
        for queue in cluster.queues.values():
            if cluster.pending[queue].groups:
                claims.update(dict.fromkeys(islice(cluster.pending[queue], EXPLAINED_PER_QUEUE)))
    waits: dict[object, Wait] = {}
    lacks_gpus: dict[ShapeGroup, bool] = {}
    for claim in claims:
        if claim.phase not in (Phase.WAITING, Phase.RESERVING):
            continue
        key = _explanation_key(cluster, claim, lacks_gpus)
        if (wait := waits.get(key)) is None:
            wait = waits[key] = explain(cluster, backfill, claim)
        if wait != claim.wait:
            out.waits[claim.id] = claim.wait = wait


def _explanation_key(
    cluster: ClusterState, claim: Claim, lacks_gpus: dict[ShapeGroup, bool]
) -> object:
    """Claims of one shape share an explanation, and so does a group that lacks only GPUs."""
    shape = cluster.shape_of(claim)
    if shape is None or shape.group.claims[0] is claim:
        return claim  # the first of a group may have a backfill reservation
    if shape.group not in lacks_gpus:
        lacks_gpus[shape.group] = not any(cluster.may_fit(claim, each) for each in claim.sources)
    limited = claim.queue.spec.limits or cluster.resource_quotas.to_satisfy(claim)
    if not lacks_gpus[shape.group] or claim.named_nodes or limited:
        return shape
    return shape if why_inadmissible(cluster, claim) else shape.group
