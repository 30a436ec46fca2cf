"""Claims that no amount of waiting would start, as the nodes and their queue now stand."""

from scheduling.engine.checks import why_never
from scheduling.engine.cycle.backfill import fits_empty_cells
from scheduling.engine.exclusion.spacing import own_spacing
from scheduling.engine.quotas.virtual_cells import View
from scheduling.engine.reasons.obstacles import never_in_quota
from scheduling.engine.reasons.words import amount_of, count_of, listed
from scheduling.engine.results import Wait, WaitReason
from scheduling.engine.state.claims import WHOLE, Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.namespaces import When
from scheduling.engine.state.queues import unit_of


def why_inadmissible(cluster: ClusterState, claim: Claim) -> Wait | None:
    shape = claim.shape
    if shape is None:
        return _judge(cluster, claim)
    if shape.judged_at != cluster.setups:
        shape.judged_at, shape.hopeless = cluster.setups, _judge(cluster, claim)
        shape.fits_quota = None
    return shape.hopeless


def fits_quota(cluster: ClusterState, claim: Claim) -> bool:
    """Whether waiting for its queue's cells would do. Ask after `why_hopeless`."""
    shape = claim.shape
    if shape is None:
        return fits_empty_cells(cluster, claim)
    if shape.fits_quota is None:
        shape.fits_quota = fits_empty_cells(cluster, claim)
    return shape.fits_quota


def cannot_avoid(cluster: ClusterState, claim: Claim) -> bool:
    """Whether the nodes that it would avoid are the only ones left to it."""
    others = [n.spec for n in cluster.nodes.values() if n.healthy and n.name not in claim.avoid]
    if why_never(claim.spec, others, cluster.config):
        return True
    return not claim.uses_spare and not fits_empty_cells(cluster, claim)


def _judge(cluster: ClusterState, claim: Claim) -> Wait | None:
    if message := why_never(claim.spec, cluster.node_specs(), cluster.config):
        return Wait(WaitReason.UNSCHEDULABLE, message)
    if excess := cluster.over_quota(claim, when=When.ALONE):
        return never_in_quota(claim, excess)
    if not claim.is_workload:
        return None
    queue = claim.queue
    if limit := queue.over_limit(claim, alone=True):
        asked = amount_of(limit, claim.totals[limit] / unit_of(limit))
        allowed = amount_of(limit, queue.spec.limits[limit])
        message = f"Needs {asked}; queue {queue.name} is limited to {allowed}."
        return Wait(WaitReason.QUEUE_LIMIT, message)
    if claim.uses_spare or fits_empty_cells(cluster, claim, strictly=False):
        return None
    return why_short(cluster, claim) or Wait(WaitReason.NO_QUOTA, _no_quota(cluster, claim))


def why_short(cluster: ClusterState, claim: Claim) -> Wait | None:
    """The shortfall, if the claim would fit its queue's quota but for that."""
    queue = claim.queue
    for model in cluster.models_for(claim):
        view = queue.views.get((model, claim.spec.pinned))
        healthy = _healthy_gpus(view) if view else 0
        lost = view.index.size - healthy if view else 0
        lost += 0 if claim.spec.pinned else queue.missing[model]
        if healthy * WHOLE < claim.amount <= (healthy + lost) * WHOLE:
            short = f"queue {queue.name} is {count_of(lost, 'GPU')} short of its quota"
            return Wait(
                WaitReason.SHORTFALL, f"{_needs(claim)}; {short}, for want of healthy nodes."
            )
    return None


def _healthy_gpus(view: View) -> int:
    return sum(root.chain.sizes[root.level] for root in view.roots if root.chain.healthy)


def _needs(claim: Claim) -> str:
    return f"Needs {count_of(claim.amount / WHOLE, 'GPU')}"


def _no_quota(cluster: ClusterState, claim: Claim) -> str:
    queue, pinned = claim.queue, claim.spec.pinned
    views = cluster.views_for(claim).values()
    if pinned and not views:
        return f"Queue {queue.name} has no pinned cell {pinned} with GPUs that suit it."
    size = max((_healthy_gpus(view) for view in views), default=0)
    if size * WHOLE >= claim.amount:
        largest = count_of(max(view.index.largest_host for view in views), "GPU")
        why = f"the cells of queue {queue.name} cannot hold its pods (at most {largest} on a node)"
    elif pinned:
        why = f"the pinned cell {pinned} has {size}"
    else:
        why = f"queue {queue.name} {has_quota(claim, size)}"
    return f"{_needs(claim)}; {why}, and it may not borrow.{own_spacing(claim.spec)}"


def has_quota(claim: Claim, gpus: int) -> str:
    """A bare 0 would puzzle a team whose GPUs are all pinned."""
    pins = [name for _, name in claim.queue.views if name]
    outside = f" outside its pinned {listed(pins)} (name one in pinnedCell to use it)"
    return f"has a quota of {gpus}{outside if pins else ''}"
