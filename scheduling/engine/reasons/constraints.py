"""Wait messages for ResourceQuotas, and for conflicts with other pods."""

from collections.abc import Mapping

from scheduling.engine.hardware.exclusion import Rule, domain_by
from scheduling.engine.hardware.nodes import Node
from scheduling.engine.results import Phase, Wait, WaitReason
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.conflicts import Conflict, ConflictFinder
from scheduling.engine.state.pod_sets import PodSetInfo
from scheduling.engine.state.resource_quotas import Excess
from scheduling.engine.text import amount_of, count_of, listed

MAX_BLOCKERS = 10  # in `Wait.blocked_by`


def never_in_quota(claim: Claim, excess: Excess) -> Wait:
    allowed = _amount(excess, excess.quota.hard[excess.entry])
    message = f"{_needs(claim, excess)} allows only {allowed} in all."
    return Wait(WaitReason.NAMESPACE_QUOTA, message)


def quota_in_use(cluster: ClusterState, claim: Claim, excess: Excess) -> Wait:
    allowed, used = _amount(excess, excess.quota.hard[excess.entry]), _amount(excess, excess.used)
    message = f"{_needs(claim, excess)} allows {allowed}, with {used} in use."
    quotas = cluster.resource_quotas.by_namespace[claim.spec.namespace]
    users = quotas.users_of(excess, Phase.PLACED, Phase.RESERVING, Phase.WAITING)
    blockers = tuple(user.id for user in users[:MAX_BLOCKERS] if user is not claim)
    return Wait(WaitReason.NAMESPACE_QUOTA, message, blockers)


def _needs(claim: Claim, excess: Excess) -> str:
    needs = f"Needs {_amount(excess, excess.requested)} of {excess.entry}"
    return f"{needs}; the ResourceQuota {excess.quota.name} of namespace {claim.spec.namespace}"


def _amount(excess: Excess, amount: int) -> str:
    """An amount of the entry's resource. Only bytes get a unit."""
    resource = excess.entry.partition(".")[2]
    if resource == "cpu":
        return f"{amount / 1000:,g}"
    return amount_of(resource, amount).partition(" of ")[0]


def blocked_by_conflicts(
    cluster: ClusterState, claim: Claim, pods: PodSetInfo, capacity: Mapping[Node, int]
) -> Wait | None:
    """`capacity` is how many of these pods each node could take if there were no conflicts."""
    if not (cluster.conflicts.may_affect(claim) or any(n.anti_affinity_pods for n in capacity)):
        return None
    conflicts = ConflictFinder(cluster.conflicts, claim)
    found = {node: conflicts.of(pods, node) for node in capacity}
    usable = {node: count for node, count in capacity.items() if not found[node]}
    conflicting = [conflict for some in found.values() for conflict in some]
    own = pods.constraints.conflicts_with(pods.constraints, cluster.conflicts.namespace_labels)
    for cause in own if pods.count > 1 else ():
        if (places := _count_domains(capacity, cause.key)) < pods.count:
            message = f"Because of {cause}, its {pods.count:,} pods must run apart; "
            return Wait(WaitReason.NODES_BUSY, f"{message}there is room for {places:,}.")
        if _count_domains(usable, cause.key) < pods.count:
            return _because_of(conflicting)
    return _because_of(conflicting) if sum(usable.values()) < pods.count else None


def _count_domains(capacity: Mapping[Node, int], key: str) -> int:
    """How many pods fit if each needs its own value of the topology key."""
    domains = {node: domain_by(node.spec, key) for node in capacity}
    unlabelled = sum(capacity[node] for node, value in domains.items() if value is None)
    return len(set(domains.values()) - {None}) + unlabelled


def _because_of(conflicts: list[Conflict]) -> Wait:
    cause = conflicts[0].cause
    bookings = [conflict.booking for conflict in conflicts if conflict.cause == cause]
    owners = sorted({booking.owner for booking in bookings}, key=lambda owner: owner.id)
    who = listed((owner.name for owner in owners), most=3)
    nodes = sorted({booking.node.name for booking in bookings})
    if cause.rule is Rule.READ_WRITE_ONCE_POD:
        message = f"It mounts {cause}, which {who} is using."
    elif cause.rule is Rule.READ_WRITE_ONCE:
        message = f"It mounts {cause}, which is in use by {who} on {listed(nodes, most=3)}, "
        message += "and it cannot start there now."
    else:
        message = f"Because of {cause}, it cannot run beside {who}, on "
        message += f"{count_of(len(nodes), 'node')}, and too few others have room."
    return Wait(WaitReason.NODES_BUSY, message, tuple(each.id for each in owners[:MAX_BLOCKERS]))
