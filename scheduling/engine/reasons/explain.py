"""Why a claim waits, in a sentence with numbers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from scheduling.engine.cycle.backfill import Holds
from scheduling.engine.exclusion.rivals import rivals_in_place
from scheduling.engine.exclusion.spacing import own_spacing
from scheduling.engine.hardware.index import HostIndex
from scheduling.engine.hardware.matching import ZONE
from scheduling.engine.hardware.nodes import Node, Pool, Stage
from scheduling.engine.quotas.virtual_cells import VirtualNode
from scheduling.engine.reasons.inadmissible import (
    fits_quota,
    has_quota,
    why_inadmissible,
    why_short,
)
from scheduling.engine.reasons.obstacles import BLOCKERS, kept_off, quota_in_use
from scheduling.engine.reasons.words import amount_of, are, count_of, listed, span_of
from scheduling.engine.results import Phase, Wait, WaitReason
from scheduling.engine.specs import ClaimKind
from scheduling.engine.state.claims import WHOLE, Claim, Holder, Pods
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import Source
from scheduling.engine.state.queues import Queue, unit_of

_NODES_READ = 256  # a sentence is not worth a scan of a very large cluster
_MIXED = "those that are free are on nodes where HiveD's pods and the device plugin's would mix."


def explain(cluster: ClusterState, holds: Holds, claim: Claim) -> Wait:
    if claim.phase is Phase.RESERVING:
        return _preempting(cluster, claim)
    queue = claim.queue
    if claim.is_workload and not queue.known:
        return Wait(WaitReason.UNKNOWN_QUEUE, f"There is no queue {queue.name}.")
    if hopeless := why_inadmissible(cluster, claim):
        return hopeless
    if claim.is_workload and (rule := _queue_rule(holds, claim)):
        return rule
    if cluster.quotas_over(claim):
        if excess := cluster.over_quota(claim):
            return quota_in_use(cluster, claim, excess)
        if starving := holds.quota_held_for(claim):
            return _behind(starving)
    if any(pods.spec.nodes for pods in claim.pods) and (busy := _nodes_busy(cluster, claim)):
        return busy
    if claim.uses_quota and fits_quota(cluster, claim):
        wait = _in_quota(cluster, holds, claim)
    elif claim.uses_quota and (short := why_short(cluster, claim)):
        return short
    else:
        wait = _outside_quota(cluster, holds, claim)
    notes = _minimum_run(cluster, claim, wait.blocked_by)
    if claim.exclusive and wait.reason is not WaitReason.NODES_BUSY:
        notes = own_spacing(claim.spec) + notes
    return replace(wait, message=wait.message + notes)


def _ids(holders: Iterable[Holder]) -> tuple[str, ...]:
    return tuple(holder.id for holder in islice(holders, BLOCKERS))


def _tenants(nodes: Iterable[Node], *, gpus_only: bool = True) -> Iterable[Holder]:
    bookings = (booking for node in islice(nodes, BLOCKERS) for booking in node.bookings)
    found = {
        b.holder for b in bookings if b.count or (not gpus_only and isinstance(b.holder, Claim))
    }
    return sorted(found, key=lambda holder: (-holder.gpus, holder.id))


def _preempting(cluster: ClusterState, claim: Claim) -> Wait:
    bookings = (other for booking in claim.bookings for other in booking.node.bookings)
    awaited = {booking.holder for booking in bookings if booking.stage is Stage.LEAVING}
    awaited.update(rival.booking.holder for rival in rivals_in_place(cluster.rivals, claim))
    if (quotas := cluster.quotas_over(claim)) and (excess := quotas.keeps_from_starting(claim)):
        awaited.update(quotas.users_of(excess, Phase.STOPPING))
        if not awaited:
            return quota_in_use(cluster, claim, excess)
    leaving = sorted(awaited, key=lambda holder: holder.id)
    message = f"Room is held for it; waiting for {count_of(len(leaving), 'workload')} to stop."
    return Wait(WaitReason.PREEMPTING, message, _ids(leaving))


def _queue_rule(holds: Holds, claim: Claim) -> Wait | None:
    queue = claim.queue
    if queue.spec.held:
        return Wait(WaitReason.QUEUE_HELD, f"Queue {queue.name} is on hold.")
    front = queue.line.front(holds.may_pass) if queue.spec.strict_order else []
    if front and claim not in front and (first := front[0]).order < claim.order:
        message = f"Queue {queue.name} starts workloads in order, and {first.name} is first."
        return Wait(WaitReason.BEHIND_OTHERS, message, (first.id,))
    if limit := queue.over_limit(claim):
        asked = amount_of(limit, claim.totals[limit] / unit_of(limit))
        used = amount_of(limit, queue.totals[limit] / unit_of(limit))
        allowed = amount_of(limit, queue.spec.limits[limit])
        message = f"Needs {asked}; queue {queue.name} is using {used} and is limited to {allowed}."
        return Wait(WaitReason.QUEUE_LIMIT, message, _ids([*queue.guaranteed, *queue.uncharged]))
    if queue.spec.limits and (starving := holds.limit_held_for(claim)):
        return _behind(starving)
    return None


def _behind(starving: Claim) -> Wait:
    message = f"The free room is held for {starving.name}, which has waited longer."
    return Wait(WaitReason.BEHIND_OTHERS, message, (starving.id,))


def _nodes_busy(cluster: ClusterState, claim: Claim) -> Wait | None:
    names = dict.fromkeys(name for pods in claim.pods for name in pods.spec.nodes)
    nodes = [cluster.nodes[name] for name in names if name in cluster.nodes]
    bad = [node.name for node in nodes if not node.healthy]
    if bad and claim.spec.kind is not ClaimKind.CERTIFICATION:
        return Wait(WaitReason.NODES_BUSY, f"Its nodes are not all healthy: {listed(bad)}.")
    busy = [node for node in nodes if _tenants([node], gpus_only=False)]
    if not busy:
        return None
    message = f"Of its {count_of(len(nodes), 'node')}, {are(len(busy))} in use: "
    message += f"{listed(node.name for node in busy)}."
    return Wait(WaitReason.NODES_BUSY, message, _ids(_tenants(busy, gpus_only=False)))


def _needs(claim: Claim) -> str:
    pods = claim.gpu_pods[0]
    count = sum(each.count for each in claim.gpu_pods)
    level = claim.spec.required_level
    within = f" within one {level}" if level and count > 1 else ""
    if pods.share:
        part = f"{pods.share.percent}% of {'a GPU' if pods.gpus == 1 else f'{pods.gpus} GPUs'}"
        return f"Needs {part}" + (f" for each of {count} pods{within}" if count > 1 else "")
    if count == 1:
        return f"Needs {count_of(pods.gpus, 'GPU')}" + (" on one node" if pods.gpus > 1 else "")
    shape = " + ".join(f"{each.count} × {each.gpus}" for each in claim.gpu_pods)
    return f"Needs {claim.gpus} GPUs ({shape}){within}"


def _free(claim: Claim, index: HostIndex[Any]) -> str:
    """How many GPUs are free and, if that is enough, why they will not do."""
    text = f"{are(index.free)} free"
    if index.free < claim.gpus:
        return text
    pods, together = claim.gpu_pods[0], max(index.by_free)
    if together < pods.gpus:
        return f"{text}, at most {together} together"
    if not index.has_room(claim.sizes):
        room = sum(len(hosts) * (free // pods.gpus) for free, hosts in index.by_free.items())
        return f"{text}, with room for {count_of(room, 'pod')} of {pods.gpus}"
    level = claim.spec.required_level or (ZONE if ZONE in index.levels else "")
    if level and sum(each.count for each in claim.gpu_pods) > 1:
        return f"{text}, but not in one {level}"
    return f"{text}, but not on nodes that can take its pods"


def _promise_of(claim: Claim, index: HostIndex[Any]) -> tuple[bool, int]:
    """The wait is explained by the freest of the GPU models that could hold the claim at all."""
    large_enough = index.largest_host >= claim.gpu_pods[0].gpus
    return large_enough and index.size * WHOLE >= claim.amount, index.free


def _in_quota(cluster: ClusterState, holds: Holds, claim: Claim) -> Wait:
    queue = claim.queue
    views = cluster.views_for(claim)
    model = max(views, key=lambda model: _promise_of(claim, views[model].index))
    index = views[model].index
    has_room = index.has_room(claim.sizes) and (index.free > 0 or bool(claim.sizes))
    if has_room:
        for hold in holds.against(claim, Source.QUOTA):
            if not index.has_room(claim.sizes or ((1, 1),), hold.hosts):
                return _behind(hold.claim)
        if obstacle := _obstacle(cluster, claim):
            return obstacle
    blockers = _blockers_in(queue)
    unit = f"{model} GPU" if len(cluster.hardware.by_model) > 1 else "GPU"
    quota = f"the {count_of(index.size, unit)} of queue {queue.name}"
    if has_room and (used_up := _share_used(claim, index)):
        message = f"Of {quota}, {are(index.free)} free. {used_up}"
        return Wait(WaitReason.INSUFFICIENT_RESOURCES, message, blockers)
    message = f"{_needs(claim)}; of {quota}, {_free(claim, index)}."
    if claim.uses_spare:
        real = cluster.hardware.by_model[model]
        message += (
            f" In the whole cluster, {_free(claim, real)}."
            if not real.has_room(claim.sizes)
            else ""
        )
    reason = WaitReason.FRAGMENTED if index.free >= claim.gpus else WaitReason.QUOTA_IN_USE
    return Wait(reason, message, blockers)


def _blockers_in(queue: Queue) -> tuple[str, ...]:
    if queue.blockers is None:
        some = islice(queue.guaranteed, _NODES_READ)
        queue.blockers = _ids(sorted(some, key=lambda claim: (-claim.gpus, claim.id)))
    return queue.blockers


def _share_used(claim: Claim, index: HostIndex[VirtualNode]) -> str | None:
    """In a part of a node, others may have used up the CPU or memory that its GPUs carry."""
    pods = claim.gpu_pods[0]
    hosts = list(islice(index.by_free.ascending(pods.gpus), _NODES_READ))
    for name, amount in pods.requests:
        if hosts and all(h.pool and not h.carries(h.pool, ((name, amount),)) for h in hosts):
            return f"Each pod needs {amount_of(name, amount)}, more than their share has left."
    return None


def _minimum_run(cluster: ClusterState, claim: Claim, blockers: tuple[str, ...]) -> str:
    """It names the span and not the time left, which would need a pass each second to stay true."""
    queue = claim.queue
    seconds = queue.spec.min_run_seconds
    if not (claim.is_workload and 0 < seconds < math.inf):
        return ""

    def is_young(other: Claim) -> bool:
        return cluster.now < (other.started_at or 0) + seconds

    until = f"safe until they have run {span_of(seconds)}."
    if any(
        c.priority < claim.priority and is_young(c) for c in (*queue.guaranteed, *queue.uncharged)
    ):
        return f" Lower priorities are {until}"
    if claim.uses_quota and any(c.id in blockers and is_young(c) for c in queue.uncharged):
        return f" Its queue's borrowers are {until}"
    return ""


def _outside_quota(cluster: ClusterState, holds: Holds, claim: Claim) -> Wait:
    indexes = [cluster.hardware.by_model[model] for model in cluster.models_for(claim)]
    index = max(indexes, key=partial(_promise_of, claim)) if claim.gpus and indexes else None
    if index is None or (index.has_room(claim.sizes) and index.free):
        if obstacle := _obstacle(cluster, claim):
            return obstacle
        if found := holds.against(claim, Source.SPARE):
            return _behind(found[0].claim)
    if index is None:
        message = "No nodes that suit it have room for all of its pods together."
        return Wait(WaitReason.INSUFFICIENT_RESOURCES, message)
    message = f"{_needs(claim)}; {_free(claim, index)}."
    if claim.uses_quota:
        quota = sum(view.index.size for view in cluster.views_for(claim).values())
        why = has_quota(claim, quota) if quota * WHOLE < claim.amount else "has no such cell"
        message += f" Queue {claim.queue.name} {why}, so it can only borrow."
    elif claim.is_workload:
        message += " At priority -1 it uses only spare GPUs."
    reason = WaitReason.FRAGMENTED if index.free >= claim.gpus else WaitReason.NO_SPARE_GPUS
    in_use = (p.node for p in index.by_free.snapshot(0, descending=True) if p.free < p.size)
    return Wait(reason, message, _ids(_tenants(in_use)))


def _obstacle(cluster: ClusterState, claim: Claim) -> Wait | None:
    """What stops it although the count of GPUs is enough, if that is not their scatter."""
    for pods in claim.pods:
        if wait := _short_of(cluster, claim, pods):
            return wait
    return None


def _short_of(cluster: ClusterState, claim: Claim, pods: Pods) -> Wait | None:
    suitable = [
        (node, pool)
        for node in cluster.nodes.values()
        for pool in (node.pools if pods.gpus else (None,))
        if claim.allows(pods, node, pool)
    ]
    if not suitable:
        return Wait(WaitReason.SHORTFALL, "Every node that suits it is Bad.")
    roomy = [node for node, pool in suitable if pool and _has_gpus(pods, pool)]
    if roomy and all(node.room.bars(pods.spec.by_index) for node in roomy):
        message = f"{_needs(claim)}; {_MIXED}"
        return Wait(WaitReason.NODES_BUSY, message, _ids(_tenants(roomy)))
    with_gpus = [node for node, pool in suitable if pool is None or _has_gpus(pods, pool)]
    lacking = [(node, node.room.lacks(pods.requests)) for node in with_gpus]
    room = sum(_times(pods, node) for node, lack in lacking if not lack)
    if room >= pods.count:
        by_node = {node: _times(pods, node) for node, lack in lacking if not lack}
        return kept_off(cluster, claim, pods, by_node)
    asked = dict(pods.requests)
    if short := [(node, lack) for node, lack in lacking if lack]:
        name = short[0][1]
        most = max(max(node.room.resources.get(name, 0), 0) for node, lack in short if lack == name)
        where = "the other nodes" if room else "the nodes"
        where += " with its GPUs free" if pods.gpus else " that suit it"
        message = f"Each pod needs {amount_of(name, asked[name])}; {where} have at most "
        blockers = _ids(_tenants((node for node, _ in short), gpus_only=False))
        return Wait(
            WaitReason.INSUFFICIENT_RESOURCES, f"{message}{amount_of(name, most)} left.", blockers
        )
    nodes = [node for node, _ in suitable]
    message = f"{_needs(claim) if pods.gpus else 'Needs room for ' + count_of(pods.count, 'pod')}; "
    message += f"the {count_of(len(nodes), 'node')} that it can use "
    message += f"{'has' if len(nodes) == 1 else 'have'} room for {count_of(room, 'pod')}"
    free = [pool.free for _, pool in suitable if pool]
    scatter = f", at most {max(free)} together" if sum(free) and max(free) < pods.gpus else ""
    message += f": {are(sum(free))} free{scatter}." if free else "."
    tenants = _tenants(nodes, gpus_only=bool(pods.gpus))
    foreign = claim.uses_quota and any(not isinstance(holder, Claim) for holder in tenants)
    if foreign:
        return Wait(WaitReason.SHORTFALL, f"{message} Foreign pods hold GPUs there.", _ids(tenants))
    reason = WaitReason.NODES_BUSY if pods.gpus else WaitReason.INSUFFICIENT_RESOURCES
    return Wait(reason, message, _ids(tenants))


def _has_gpus(pods: Pods, pool: Pool) -> bool:
    joinable = len(pool.node.room.open_cards(pool, pods.share)) if pods.share else 0
    return pool.free + joinable >= pods.gpus


def _times(pods: Pods, node: Node) -> int:
    """How many of the pod would fit on the node now."""
    counts = [node.room.resources.get(name, 0) // amount for name, amount in pods.requests]
    if pods.gpus and not pods.share:
        counts.append(max(pool.free for pool in node.pools) // pods.gpus)
    return min(counts)
