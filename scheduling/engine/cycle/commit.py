"""Commits a placement: evicts its victims, and starts its claim or reserves the slots for it."""

from scheduling.engine.cycle.preemptors import start, try_to_start
from scheduling.engine.hardware.nodes import Stage
from scheduling.engine.placement.tentative import Placement
from scheduling.engine.reasons.evictions import eviction
from scheduling.engine.results import Decisions, Phase
from scheduling.engine.state import timers, transitions
from scheduling.engine.state.charging import finish_charging
from scheduling.engine.state.claims import Claim, ForeignOwner, Source


def commit(placement: Placement, out: Decisions) -> None:
    cluster, claim = placement.cluster, placement.claim
    guaranteed = placement.source is Source.QUOTA or _needs_no_quota(placement)
    transitions.dequeue(cluster, claim)
    _evict(placement, out)
    if placement.source is Source.QUOTA:
        finish_charging(cluster.bindings, placement.bookings)
    if placement.rules is None and not cluster.resource_quotas.to_satisfy(claim):
        transitions.admit(cluster, claim, placement.bookings, Phase.PLACED, guaranteed)
        start(cluster, claim)
        return
    # Even on free GPUs, it may have to wait for terminating pods to free its ResourceQuota.
    transitions.admit(cluster, claim, placement.bookings, Phase.RESERVING, guaranteed)
    claim.set_stage(Stage.RESERVED)
    if placement.generous:
        transitions.assign_requests(cluster, claim, {})
    try_to_start(cluster, claim)


def _needs_no_quota(placement: Placement) -> bool:
    """A CPU-only workload on CPU nodes takes nothing that a queue could reclaim."""
    on_cpu_nodes = not any(booking.node.gpus for booking in placement.bookings)
    return on_cpu_nodes and placement.claim.is_workload and placement.claim.priority >= 0


def _evict(placement: Placement, out: Decisions) -> None:
    cluster = placement.cluster
    for _, owner, reason, _ in placement.victims:
        if isinstance(owner, Claim) and owner.is_unstarted:
            transitions.requeue(cluster, owner)  # it has no pods to stop
            continue
        out.evictions.append(eviction(owner, placement.claim, reason, cluster.now))
        transitions.stop(cluster, owner, placement.claim.id)
        if isinstance(owner, ForeignOwner):
            timers.begin_grace_period(cluster, owner)
    for _, _, cell in placement.victim_pods:
        if cell:
            transitions.unbind_if_empty(cluster, cell)
