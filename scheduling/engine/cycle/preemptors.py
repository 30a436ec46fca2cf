"""Preemptors: RESERVING claims, which keep their slots while their victims terminate."""

from scheduling.engine.hardware.nodes import Booking, Stage
from scheduling.engine.hardware.resources import FreeResources, mask_of
from scheduling.engine.placement.sizing import assign_defaults
from scheduling.engine.results import Phase
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state import timers, transitions
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.conflicts import conflicts_in_place


def try_to_start(cluster: ClusterState, claim: Claim) -> None:
    """Start a RESERVING claim, if the pods that were in its way are gone."""
    if claim.spec.kind is ClaimKind.DEMAND:
        _keep_for_foreign_pods(cluster, claim)
    elif not _is_blocked(cluster, claim) and _take_freed_gpus(claim):
        start(cluster, claim)
    else:
        cluster.unexplained[claim] = None


def start(cluster: ClusterState, claim: Claim) -> None:
    transitions.start(cluster, claim)
    if claim.has_defaults:
        assign_defaults(cluster, claim)


def _is_blocked(cluster: ClusterState, claim: Claim) -> bool:
    """Terminating pods still count in a ResourceQuota, and still use their ports and volumes."""
    quotas = cluster.resource_quotas.to_satisfy(claim)
    if quotas and quotas.excess_now(claim):
        return True
    return any(conflicts_in_place(cluster.conflicts, claim))


def is_reservation_valid(cluster: ClusterState, claim: Claim) -> bool:
    """False once a node is Bad, foreign pods have taken the room, or the queue is closed."""
    if claim.is_workload and not claim.queue.is_open:
        return False
    for booking in claim.bookings:
        node, pods = booking.node, claim.pods_named(booking.pod_set)
        if pods is None or node.name not in cluster.nodes or (pods.gpus and booking.pool is None):
            return False
        if not claim.allows(pods, node, booking.pool):
            return False
        free, pool = node.free_later, booking.pool
        if pool and (free.gpus[pool.position] < 0 or free.would_mix_gpu_kinds(booking.by_index)):
            return False
        if any(free.resources[name] < 0 for name, _ in booking.requests):
            return False
    if (quotas := cluster.resource_quotas.to_satisfy(claim)) and quotas.has_lost_room(claim):
        return False
    conflicts = conflicts_in_place(cluster.conflicts, claim)
    return all(each.booking.stage is Stage.TERMINATING for each in conflicts)


def call_off_evictions(cluster: ClusterState) -> list[str]:
    """Give victims their GPUs back if their preemptor is gone and nobody has reserved them.

    Only gangs with GPUs by index (HiveD's) can resume, because their slots outlive their pods.
    """
    resumed = [c for c in cluster.terminating if isinstance(c, Claim) and _may_resume(cluster, c)]
    for claim in resumed:
        del cluster.terminating[claim]
        claim.preemptor = ""
        claim.set_stage(Stage.RUNNING)
        transitions.admit(cluster, claim, claim.bookings, Phase.PLACED, guaranteed=False)
    return [claim.id for claim in resumed]


def _may_resume(cluster: ClusterState, victim: Claim) -> bool:
    if not victim.preemptor or not all(booking.by_index for booking in victim.bookings):
        return False
    preemptor = cluster.claims.get(victim.preemptor)
    if preemptor is not None and preemptor.phase is not Phase.WAITING:
        return False
    nodes = {booking.node for booking in victim.bookings}
    reserved = (booking.stage is Stage.RESERVED for node in nodes for booking in node.bookings)
    return all(node.healthy for node in nodes) and not any(reserved)


def _keep_for_foreign_pods(cluster: ClusterState, claim: Claim) -> None:
    """A DEMAND claim never starts. It keeps the room free for a while, for kube-scheduler."""
    if any(booking.node.terminating_pods for booking in claim.bookings):
        return
    if claim.started_at is None:
        claim.started_at = cluster.now
        cluster.dirty[claim] = None
        cluster.add_timer(cluster.now + timers.DEMAND_SECONDS, claim.id)
    elif cluster.now >= claim.started_at + timers.DEMAND_SECONDS:
        # They did not start although there was room, so nobody else is evicted for them.
        transitions.vacate(cluster, claim)
        transitions.stop(cluster, claim)


def _take_freed_gpus(claim: Claim) -> bool:
    """Move all of its pods onto GPUs of their nodes that are free now, or change nothing."""
    planned = {booking: booking.gpus for booking in claim.bookings if booking.node.terminating_pods}
    for booking in planned:
        booking.node.remove(booking)
    for booking in planned:
        if (gpus := _gpus_now(booking.node.free_now, booking)) is None:
            break
        _rebook(booking, gpus, Stage.RUNNING)
    else:
        claim.set_stage(Stage.RUNNING)
        return True
    for booking in (booking for booking in planned if booking.stage is Stage.RUNNING):
        booking.node.remove(booking)
    for booking, gpus in planned.items():
        _rebook(booking, gpus, Stage.RESERVED)
    return False


def _rebook(booking: Booking, gpus: tuple[int, ...], stage: Stage) -> None:
    booking.gpus, booking.mask, booking.stage = gpus, mask_of(gpus), stage
    booking.node.add(booking)


def _gpus_now(free: FreeResources, booking: Booking) -> tuple[int, ...] | None:
    pool = booking.pool
    if free.first_shortage(booking.requests):
        return None
    if pool is None:
        return ()
    if free.would_mix_gpu_kinds(booking.by_index):
        return None
    if booking.by_index:  # its queue's cells are bound to these very GPUs
        return None if free.taken & booking.mask else booking.gpus
    if booking.share is None:
        return free.whole_gpus(pool, booking.count)
    # A shared pod keeps its GPUs, since those are what its queue's cell is charged for.
    joinable = free.shareable(pool, booking.share)
    whole = [gpu for gpu in booking.gpus if gpu not in joinable]
    fits = len(whole) <= free.gpus[pool.position] and not free.taken & mask_of(whole)
    return booking.gpus if fits else None
