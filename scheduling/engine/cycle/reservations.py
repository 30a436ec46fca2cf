"""Claims that hold room while their victims stop."""

from scheduling.engine.exclusion.rivals import rivals_in_place
from scheduling.engine.hardware.nodes import Booking, Stage
from scheduling.engine.hardware.room import Room
from scheduling.engine.placement.grants import grant
from scheduling.engine.results import Phase
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState

# Evicted foreign pods that are still there after this long are taken to be staying.
FOREIGN_GRACE_SECONDS = 600.0
# How long kube-scheduler is given to use the room that was made for foreign pods.
DEMAND_SECONDS = 120.0


def try_to_start(cluster: ClusterState, claim: Claim) -> None:
    if claim.spec.kind is ClaimKind.DEMAND:
        _keep_for_foreign_pods(cluster, claim)
    elif not _must_outwait(cluster, claim) and _move_in(claim):
        start(cluster, claim)
    else:
        cluster.unexplained[claim] = None


def start(cluster: ClusterState, claim: Claim) -> None:
    cluster.start(claim)
    if claim.elastic:
        grant(cluster, claim)


def _must_outwait(cluster: ClusterState, claim: Claim) -> bool:
    """Pods that are leaving still count in a ResourceQuota, and still hold ports and volumes."""
    quotas = cluster.quotas_over(claim)
    if quotas and quotas.keeps_from_starting(claim):
        return True
    return any(rivals_in_place(cluster.rivals, claim))


def still_good(cluster: ClusterState, claim: Claim) -> bool:
    """False once a node turned Bad or foreign pods took the room, or its queue was closed."""
    if claim.is_workload and not claim.queue.is_open:
        return False
    for booking in claim.bookings:
        node, pods = booking.node, claim.pods_named(booking.pod_set)
        if pods is None or node.name not in cluster.nodes or (pods.gpus and booking.pool is None):
            return False
        if not claim.allows(pods, node, booking.pool):
            return False
        if booking.pool and node.future.free[booking.pool.position] < 0:
            return False
        if booking.pool and node.future.bars(booking.by_index):
            return False
        if any(node.future.resources[name] < 0 for name, _ in booking.requests):
            return False
    if (quotas := cluster.quotas_over(claim)) and quotas.is_overdrawn_by(claim):
        return False
    return all(
        each.booking.stage is Stage.LEAVING for each in rivals_in_place(cluster.rivals, claim)
    )


def call_off_evictions(cluster: ClusterState) -> list[str]:
    """Give victims their GPUs back if their preemptor has gone and nobody else has taken them.

    Only gangs that go by index can be spared: their slots outlive their pods.
    """
    spared = [c for c in cluster.leaving if isinstance(c, Claim) and _may_stay(cluster, c)]
    for claim in spared:
        del cluster.leaving[claim]
        claim.preemptor = ""
        for booking in claim.bookings:
            booking.node.restage(booking, Stage.LIVE)
        cluster.admit(claim, claim.bookings, Phase.PLACED, guaranteed=False)
    return [claim.id for claim in spared]


def _may_stay(cluster: ClusterState, victim: Claim) -> bool:
    if not victim.preemptor or not all(booking.by_index for booking in victim.bookings):
        return False
    preemptor = cluster.claims.get(victim.preemptor)
    if preemptor is not None and preemptor.phase is not Phase.WAITING:
        return False
    nodes = {booking.node for booking in victim.bookings}
    held = (booking.stage is Stage.HELD for node in nodes for booking in node.bookings)
    return all(node.healthy for node in nodes) and not any(held)


def _keep_for_foreign_pods(cluster: ClusterState, claim: Claim) -> None:
    if any(booking.node.leaving for booking in claim.bookings):
        return
    if claim.started_at is None:
        claim.started_at = cluster.now
        cluster.touched[claim] = None
        cluster.wake_at(cluster.now + DEMAND_SECONDS, claim.id)
    elif cluster.now >= claim.started_at + DEMAND_SECONDS:
        # Room was not what they lacked, so nobody else is evicted for them.
        cluster.vacate(claim)
        cluster.stop(claim)


def _move_in(claim: Claim) -> bool:
    """Start on the same nodes, on whichever of their GPUs have come free."""
    planned = [booking.gpus for booking in claim.bookings]
    crowded = [booking for booking in claim.bookings if booking.node.leaving]
    for booking in crowded:
        booking.node.remove(booking)
    moved = []
    for booking in crowded:
        gpus = _gpus_now(booking.node.room, booking)
        if gpus is None:
            break
        booking.set_gpus(gpus)
        booking.stage = Stage.LIVE
        booking.node.add(booking)
        moved.append(booking)
    if len(moved) == len(crowded):
        for booking in claim.bookings:
            booking.node.restage(booking, Stage.LIVE)
        return True
    for booking in moved:
        booking.node.remove(booking)
    for booking, gpus in zip(claim.bookings, planned, strict=True):
        booking.set_gpus(gpus)
        booking.stage = Stage.HELD
    for booking in crowded:
        booking.node.add(booking)
    return False


def _gpus_now(room: Room, booking: Booking) -> tuple[int, ...] | None:
    pool = booking.pool
    if room.lacks(booking.requests):
        return None
    if pool is None:
        return ()
    if room.bars(booking.by_index):
        return None
    if booking.by_index:  # its queue's cells are bound to these very GPUs
        return None if room.taken & booking.mask else booking.gpus
    if booking.share is None:
        return room.whole_gpus(pool, booking.count)
    # A share keeps its cards, since its queue's cell pays for those.
    joinable = room.open_cards(pool, booking.share)
    fresh = [card for card in booking.gpus if card not in joinable]
    free = len(fresh) <= room.free[pool.position] and not any(room.taken >> c & 1 for c in fresh)
    return booking.gpus if free else None
