"""Sentences about ResourceQuotas, and about pods that must be kept apart."""

from __future__ import annotations

from collections.abc import Mapping

from scheduling.engine.exclusion.rivals import Rival, Rivals
from scheduling.engine.exclusion.traits import Rule, domain_by
from scheduling.engine.hardware.nodes import Node
from scheduling.engine.reasons.words import amount_of, count_of, listed
from scheduling.engine.results import Phase, Wait, WaitReason
from scheduling.engine.state.claims import Claim, Pods
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.namespaces import Excess

BLOCKERS = 10  # the most that a wait names


def never_in_quota(claim: Claim, excess: Excess) -> Wait:
    allowed = _amount(excess, excess.quota.hard[excess.entry])
    message = f"{_asks(claim, excess)} allows only {allowed} in all."
    return Wait(WaitReason.NAMESPACE_QUOTA, message)


def quota_in_use(cluster: ClusterState, claim: Claim, excess: Excess) -> Wait:
    allowed = _amount(excess, excess.quota.hard[excess.entry])
    message = (
        f"{_asks(claim, excess)} allows {allowed}, with {_amount(excess, excess.used)} in use."
    )
    quotas = cluster.quotas[claim.spec.namespace]
    users = quotas.users_of(excess, Phase.PLACED, Phase.RESERVING, Phase.WAITING)
    blockers = tuple(user.id for user in users[:BLOCKERS] if user is not claim)
    return Wait(WaitReason.NAMESPACE_QUOTA, message, blockers)


def _asks(claim: Claim, excess: Excess) -> str:
    needs = f"Needs {_amount(excess, excess.asked)} of {excess.entry}"
    return f"{needs}; the ResourceQuota {excess.quota.name} of namespace {claim.spec.namespace}"


def _amount(excess: Excess, amount: int) -> str:
    """A bare figure, with a unit only for bytes."""
    resource = excess.entry.partition(".")[2]
    if resource == "cpu":
        return f"{amount / 1000:,g}"
    return amount_of(resource, amount).partition(" of ")[0]


def kept_off(
    cluster: ClusterState, claim: Claim, pods: Pods, room: Mapping[Node, int]
) -> Wait | None:
    """`room` is how many of the pod each node could take, were it not for other pods' traits."""
    wary = claim.exclusive or cluster.rivals.reaches(claim.spec.namespace)
    if not (wary or any(n.repelling for n in room)):
        return None
    rivals = Rivals(cluster.rivals, claim)
    found = {node: rivals.of(pods, node) for node in room}
    usable = {node: count for node, count in room.items() if not found[node]}
    met = [rival for some in found.values() for rival in some]
    among_themselves = pods.traits.clashes(pods.traits, cluster.rivals.namespace_labels)
    for cause in among_themselves if pods.count > 1 else ():
        if (places := _places(room, cause.key)) < pods.count:
            message = f"Because of {cause}, its {pods.count:,} pods must run apart; "
            return Wait(WaitReason.NODES_BUSY, f"{message}there is room for {places:,}.")
        if _places(usable, cause.key) < pods.count:
            return _because_of(met)
    return _because_of(met) if sum(usable.values()) < pods.count else None


def _places(room: Mapping[Node, int], key: str) -> int:
    domains = {node: domain_by(node.spec, key) for node in room}
    unlabelled = sum(room[node] for node, value in domains.items() if value is None)
    return len(set(domains.values()) - {None}) + unlabelled


def _because_of(rivals: list[Rival]) -> Wait:
    cause = rivals[0].cause
    bookings = [rival.booking for rival in rivals if rival.cause == cause]
    holders = sorted({booking.holder for booking in bookings}, key=lambda holder: holder.id)
    who = listed((holder.name for holder in holders), most=3)
    nodes = sorted({booking.node.name for booking in bookings})
    if cause.rule is Rule.ONE_POD:
        message = f"It mounts {cause}, which {who} is using."
    elif cause.rule is Rule.ONE_NODE:
        message = f"It mounts {cause}, which is in use by {who} on {listed(nodes, most=3)}, "
        message += "and it cannot start there now."
    else:
        message = f"Because of {cause}, it cannot run beside {who}, on "
        message += f"{count_of(len(nodes), 'node')}, and too few others have room."
    return Wait(WaitReason.NODES_BUSY, message, tuple(each.id for each in holders[:BLOCKERS]))
