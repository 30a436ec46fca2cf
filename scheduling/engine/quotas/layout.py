"""Builds the cells again when nodes or quotas change, and puts running work back in them.

A restart of the scheduler goes the same way, which is why a rebuilt engine agrees with a live one.
"""

from collections import Counter
from collections.abc import Iterator

from controlplane.foundation.collector import collector_paused
from scheduling.engine.hardware.cells import Cell
from scheduling.engine.hardware.nodes import Booking, Pool
from scheduling.engine.hardware.topology import Hardware
from scheduling.engine.quotas.charging import adopt
from scheduling.engine.quotas.planner import Grant, InUse, Planner
from scheduling.engine.quotas.requests import QuotaRequest, read_quotas
from scheduling.engine.quotas.virtual_cells import View, VirtualCell
from scheduling.engine.specs import DEFAULT_QUEUE
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import by_order

_MOST_PLANS = 4


def lay_out(cluster: ClusterState) -> None:
    # A plan that moved or demoted something may leave room for a better one.
    with collector_paused():
        for _ in range(_MOST_PLANS):
            if _plan_and_charge(cluster) or not cluster.provisional:
                break
    cluster.layout_stale = False
    cluster.replan_at = None
    cluster.note_setup()


def _plan_and_charge(cluster: ClusterState) -> bool:
    hardware = Hardware(cluster.nodes.values())
    cluster.set_hardware(hardware)
    running = {q.name: sorted(q.guaranteed, key=by_order) for q in cluster.queues.values()}
    specs = [queue.spec for queue in cluster.queues.values() if queue.known]
    models = {name: claims[0].model for name, claims in running.items() if claims}
    planner = Planner(hardware.chains, read_quotas(specs, hardware, cluster.config, models))
    rest_for = DEFAULT_QUEUE if cluster.queues[DEFAULT_QUEUE].spec.quota is None else None
    in_use = {spec.name: _cells_in_use(cluster, spec.name, running[spec.name]) for spec in specs}
    _promise(cluster, planner.plan(in_use, rest_for))
    cluster.provisional = planner.provisional
    return _charge_again(cluster, [claim for claims in running.values() for claim in claims])


def _cells_in_use(cluster: ClusterState, queue: str, claims: list[Claim]) -> InUse:
    places = [
        (booking.pool, _hint_of(booking))
        for claim in claims
        if claim.uses_quota and not claim.spec.pinned
        for booking in claim.bookings
    ]
    in_use: dict[Cell, list[Cell]] = {}
    for pool, hint in [*places, *_kept_for_restarts(cluster, queue)]:
        if pool is not None:
            root, part = _hinted_cells(pool, hint)
            if part not in in_use.setdefault(root, []):
                in_use[root].append(part)
    return in_use


def _hint_of(booking: Booking) -> str:
    """A pod that goes by index is in the part that holds its GPUs, however the tree has changed."""
    tree = booking.pool.spec.tree if booking.pool and booking.by_index else None
    if tree is None or booking.gpus[0] not in tree.devices:
        return booking.hint
    return f"{booking.hint.partition('@')[0]}@{tree.devices.index(booking.gpus[0])}"


def _kept_for_restarts(cluster: ClusterState, queue: str) -> Iterator[tuple[Pool | None, str]]:
    """A restarting gang keeps its healthy nodes, unless it needs a whole cell that they are not."""
    for claim in sorted(cluster.restarting, key=by_order):
        spec = claim.spec
        if spec.queue == queue and claim.uses_quota and not (spec.pinned or spec.required_level):
            for slot in claim.previous:
                node = cluster.nodes.get(slot.node)
                if node and node.healthy and slot.gpus and slot.cell:
                    yield node.pool_for(slot.model), slot.cell


def _hinted_cells(pool: Pool, hint: str) -> tuple[Cell, Cell]:
    """The promised cell that a pod was in, and the node or part of a node that holds it."""
    node = pool.cell
    name, _, offset = hint.partition("@")
    level = node.chain.level_named(name)
    root = node if level is None else node.at_level(level, int(offset or 0)) or node
    return root, root if root.level < node.level else node


def _promise(cluster: ClusterState, plan: dict[QuotaRequest, list[Grant]]) -> None:
    for queue in cluster.queues.values():
        queue.views, queue.quota, queue.missing = {}, Counter(), Counter()
    for ask, grants in plan.items():
        queue, pinned = cluster.queues[ask.queue], ask.line.pinned
        if ask.gpus:
            queue.quota[ask.model] += ask.gpus
            queue.missing[ask.model] += ask.gpus - sum(grant.size for grant in grants)
        for grant in grants:
            if (ask.model, pinned) not in queue.views:
                queue.views[ask.model, pinned] = View(queue.name, pinned)
            root = queue.views[ask.model, pinned].promise(grant.chain, grant.level)
            if grant.cell:
                root.bind(grant.cell)
                if pinned:
                    _bind_below(root, grant.cell)
    for queue in cluster.queues.values():
        for view in queue.views.values():
            view.build_index()


def _bind_below(virtual: VirtualCell, cell: Cell) -> None:
    for child, real in zip(virtual.children, cell.children, strict=False):
        child.bind(real)
        _bind_below(child, real)


def _charge_again(cluster: ClusterState, claims: list[Claim]) -> bool:
    """True if each is in the same cell as before. Those that fit in none are demoted."""
    for claim in claims:
        for booking in claim.bookings:
            booking.cell = None
    outside, moved = [], False
    for claim in claims:
        hints = [booking.hint for booking in claim.bookings]
        if not (claim.uses_quota and adopt(claim)):
            outside.append(claim)
        elif hints != [booking.hint for booking in claim.bookings]:
            cluster.touched[claim] = None
            moved = True
    for claim in outside:
        cluster.demote(claim)
    for queue in cluster.queues.values():
        for view in queue.views.values():
            for root in view.roots:
                if root.settle() and not root.chain.healthy:
                    cluster.provisional = True  # a Bad cell was kept for work that was demoted
    return not (outside or moved)
