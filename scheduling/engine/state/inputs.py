"""What each thing that the engine is told does to the ledger."""

import math
from collections import Counter
from dataclasses import replace

from scheduling.engine.cycle.reservations import DEMAND_SECONDS
from scheduling.engine.exclusion.spacing import with_implied_levels
from scheduling.engine.exclusion.traits import NO_TRAITS, Traits
from scheduling.engine.hardware.nodes import Booking, Node, Stage
from scheduling.engine.results import ClaimState, Phase, Slot
from scheduling.engine.specs import (
    DEFAULT_QUEUE,
    ClaimKind,
    ClaimSpec,
    ForeignPod,
    NamespaceSpec,
    NodeSpec,
    QueueSpec,
)
from scheduling.engine.state.claims import Claim, Foreign, requests_of
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.namespaces import Quotas
from scheduling.engine.state.queues import Queue

_STAGES = {Phase.PLACED: Stage.LIVE, Phase.RESERVING: Stage.HELD, Phase.STOPPING: Stage.LEAVING}


def set_node(cluster: ClusterState, spec: NodeSpec) -> None:
    if any(pool.count <= 0 for pool in spec.gpus):
        spec = replace(spec, gpus=tuple(pool for pool in spec.gpus if pool.count > 0))
    node = cluster.nodes.get(spec.name)
    before = node.spec if node else None
    if before == spec:
        return
    if node := node or cluster.lost.pop(spec.name, None):
        cluster.layout_stale |= bool(node.bookings) and node.spec.allocatable != spec.allocatable
        node.set_spec(spec)
    else:
        node = Node(spec)
    cluster.nodes[spec.name] = node
    if spec.gpus:
        cluster.cpu_nodes.pop(node, None)
    else:
        cluster.cpu_nodes[node] = None
    if _place_in_cells(before) != _place_in_cells(spec) or _may_move_a_pin(cluster, before, spec):
        cluster.layout_stale = True
    cluster.note_setup()


def _place_in_cells(spec: NodeSpec | None) -> object:
    return (spec.gpus, spec.zone, spec.topology, spec.healthy) if spec and spec.gpus else None


def _may_move_a_pin(cluster: ClusterState, before: NodeSpec | None, spec: NodeSpec) -> bool:
    if before is None:
        return False
    lines = (line for queue in cluster.queues.values() for line in queue.spec.quota or ())
    return any(
        line.pinned and before.labels.get(line.level) != spec.labels.get(line.level)
        for line in lines
    )


def remove_node(cluster: ClusterState, name: str) -> None:
    node = cluster.nodes.pop(name, None)
    if node is None:
        return
    cluster.layout_stale |= bool(node.gpus)
    cluster.cpu_nodes.pop(node, None)
    node.set_spec(NodeSpec(name, healthy=False))
    if node.bookings:
        cluster.lost[name] = node
    cluster.note_setup()


def set_queues(cluster: ClusterState, specs: list[QueueSpec]) -> None:
    for spec in specs:
        if not spec.weight > 0:
            raise ValueError(f"The weight of queue {spec.name} must be above 0.")
    if all(spec.name != DEFAULT_QUEUE for spec in specs):
        specs = [*specs, QueueSpec(DEFAULT_QUEUE)]
    before = [queue.spec for queue in cluster.queues.values() if queue.known]
    if before == specs:
        return
    cluster.layout_stale |= [(s.name, s.quota) for s in before] != [
        (s.name, s.quota) for s in specs
    ]
    old, cluster.queues = cluster.queues, {}
    for spec in specs:
        queue = old.pop(spec.name) if spec.name in old else Queue(spec, known=True)
        cluster.queues[spec.name] = queue
        _change_queue(cluster, queue, spec, known=True)
    named = {claim.queue for claim in cluster.claims.values()}
    for queue in old.values():
        if queue in named:
            cluster.queues[queue.name] = queue
            _change_queue(cluster, queue, QueueSpec(queue.name), known=False)
    cluster.note_setup()


def _change_queue(cluster: ClusterState, queue: Queue, spec: QueueSpec, *, known: bool) -> None:
    before = queue.spec
    if (before, queue.known) != (spec, known):
        cluster.unexplained.update(dict.fromkeys(queue.line))
    queue.spec, queue.known = spec, known
    if before.min_run_seconds != spec.min_run_seconds:
        for claim in (*queue.guaranteed, *queue.uncharged):
            cluster.set_timers(claim)


def set_namespace(cluster: ClusterState, spec: NamespaceSpec) -> None:
    labels, quotas = cluster.rivals.namespace_labels, cluster.quotas.get(spec.name) or Quotas(())
    if (labels.get(spec.name, {}), quotas.specs) == (spec.labels, spec.quotas):
        return None
    if labels.get(spec.name, {}) != spec.labels:
        cluster.note_change()  # anti-affinity in any namespace may select by them
    labels[spec.name] = spec.labels
    if not spec.labels:
        del labels[spec.name]
    if quotas.has_rules_of(spec.quotas):
        quotas.specs = spec.quotas
        return cluster.note_change_in(spec.name)
    cluster.quotas[spec.name] = Quotas(spec.quotas)
    if not spec.quotas:
        del cluster.quotas[spec.name]
    for claim in cluster.claims.values():
        if claim.spec.namespace == spec.name:
            cluster.recount(claim)
    return cluster.note_setup()


def set_foreign(cluster: ClusterState, id: str, pods: tuple[ForeignPod, ...]) -> None:
    owner = cluster.foreign.get(id) or Foreign(id)
    if owner.pods == pods:
        return
    leaving = owner in cluster.leaving
    cluster.vacate(owner)
    owner.pods, owner.gpus = pods, sum(pod.gpus for pod in pods)
    if not pods:
        cluster.set_idle(owner, None)
        del cluster.foreign[id]
        return
    cluster.foreign[id] = owner
    if leaving:
        cluster.leaving[owner] = None
    for pod in pods:
        node = cluster.node(pod.node)
        booking = Booking(
            owner,
            node,
            requests_of(pod.requests, pod.pods),
            gpus=pod.devices,
            model=pod.resource,
            stage=Stage.LEAVING if leaving else Stage.LIVE,
            by_index=pod.by_index,
            traits=Traits.of_foreign(pod),
        )
        booking.count = pod.gpus  # which GPUs they have is seldom known
        booking.pool = node.pool_of(booking)
        node.add(booking)
        owner.bookings.append(booking)
    cluster.rivals.add(owner)
    for namespace in {pod.namespace for pod in pods if pod.volume_claims}:
        cluster.note_change_in(namespace)  # room is not held for a claim that needs those volumes


def set_idle(cluster: ClusterState, id: str, since: float | None, report_only: bool) -> None:
    holder = cluster.claims.get(id) or cluster.foreign.get(id)
    if holder is None or holder in cluster.leaving:
        return
    if isinstance(holder, Claim) and not (holder.phase is Phase.PLACED and holder.is_workload):
        return
    if (holder.idle_since, holder.report_only) != (since, report_only):
        holder.report_only = report_only
        cluster.set_idle(holder, since)
        if since is not None:
            cluster.note_change_everywhere()


def submit(cluster: ClusterState, spec: ClaimSpec) -> None:
    spec = _checked(spec)
    claim = cluster.claims.get(spec.id)
    if claim is None:
        claim = Claim(spec, cluster.queue(spec.queue))
        cluster.add(claim)
        cluster.enqueue(claim)
    elif (claim.next_spec or claim.spec) != spec:
        _change_claim(cluster, claim, spec)


def _checked(spec: ClaimSpec) -> ClaimSpec:
    for pods in spec.pod_sets:
        if pods.gpus < 0 or (pods.share and not 0 < pods.share.percent <= 100):
            raise ValueError(f"The pod set {pods.name} of {spec.id} asks for an impossible share.")
    return with_implied_levels(spec)


def _change_claim(cluster: ClusterState, claim: Claim, spec: ClaimSpec) -> None:
    queue = cluster.queue(spec.queue)
    if claim.phase is Phase.RESERVING:
        cluster.send_back(claim)
    if claim.phase is Phase.WAITING:
        cluster.dequeue(claim)
        cluster.set_spec(claim, spec)
        cluster.enqueue(claim)
        return
    claim.next_spec = spec
    if claim.phase is Phase.STOPPING:
        return
    spec = _as_it_runs(cluster, claim, spec)
    moved = queue is not claim.queue or spec.pinned != claim.spec.pinned or spec.priority < 0
    if moved and claim in claim.queue.guaranteed:
        cluster.demote(claim)
    claim.queue.count(claim, -1)
    cluster.set_spec(claim, spec)
    queue.count(claim, 1)
    cluster.recount(claim)
    cluster.overdue.pop(claim, None)
    cluster.set_timers(claim)
    cluster.note_change_everywhere()


def _as_it_runs(cluster: ClusterState, claim: Claim, spec: ClaimSpec) -> ClaimSpec:
    """The new spec with the pods that run, less those whose slots it now gives back."""
    old, pod_sets = claim.spec, claim.spec.pod_sets
    if unneeded := {(pods.name, index) for pods in spec.pod_sets for index in pods.given_back}:
        cluster.give_back(
            claim, {b: None for b in claim.bookings if (b.pod_set, b.index) in unneeded}
        )
        counts = Counter(booking.pod_set for booking in claim.bookings)
        pod_sets = tuple(replace(pods, count=counts[pods.name]) for pods in pod_sets)
    kept = {name: getattr(old, name) for name in ("kind", "namespace", "pods_exist")}
    return replace(spec, pod_sets=pod_sets, **kept)


def restore(cluster: ClusterState, spec: ClaimSpec, state: ClaimState) -> None:
    spec = _checked(spec)
    known = cluster.claims.get(spec.id)
    if known is not None and known.state() == state:
        return submit(cluster, spec)
    release(cluster, spec.id)
    claim = Claim(spec, cluster.queue(spec.queue))
    cluster.add(claim)
    claim.published = state
    if state.phase is Phase.WAITING:
        claim.previous = state.slots
        return cluster.enqueue(claim)
    if claim.elastic:
        claim.set_grant({slot.pod_set: slot.requests for slot in state.slots if slot.requests})
    bookings = [_book(cluster, claim, slot, _STAGES[state.phase]) for slot in state.slots]
    claim.started_at = state.started_at
    if state.phase is Phase.STOPPING:
        claim.bookings, claim.phase = bookings, Phase.STOPPING
        cluster.rivals.add(claim)
        return cluster.stop(claim, state.preemptor)
    cluster.admit(claim, bookings, state.phase, state.guaranteed)
    del cluster.touched[claim]
    if state.phase is Phase.PLACED and any(pods.given_back for pods in spec.pod_sets):
        _change_claim(cluster, claim, spec)
    cluster.set_timers(claim)
    if spec.kind is ClaimKind.DEMAND and state.started_at is not None:
        cluster.wake_at(state.started_at + DEMAND_SECONDS, claim.id)
    cluster.layout_stale |= state.guaranteed and claim.gpus > 0
    return cluster.note_change()


def _book(cluster: ClusterState, claim: Claim, slot: Slot, stage: Stage) -> Booking:
    node, pods = cluster.node(slot.node), claim.pods_named(slot.pod_set)
    requests = pods.requests if pods else requests_of({})
    booking = Booking(
        claim,
        node,
        requests_of(claim.requests_of(pods)) if pods and slot.requests else requests,
        model=slot.model,
        gpus=slot.gpus,
        share=pods.share if pods else None,
        pod_set=slot.pod_set,
        index=slot.index,
        stage=stage,
        by_index=bool(pods and pods.spec.by_index),
        traits=pods.traits if pods else NO_TRAITS,
    )
    booking.pool = node.pool_of(booking)
    if booking.pool and booking.pool.spec.tree:  # a tree may have renamed the model
        booking.model = booking.pool.spec.model
    booking.hint = slot.cell
    node.add(booking)
    return booking


def stop(cluster: ClusterState, id: str) -> None:
    if claim := cluster.claims.get(id):
        if claim.phase is Phase.PLACED:
            cluster.stop(claim)
    elif (owner := cluster.foreign.get(id)) and owner not in cluster.leaving:
        cluster.stop(owner)
        cluster.wake_at(-math.inf, id)


def release(cluster: ClusterState, id: str) -> None:
    claim = cluster.claims.get(id)
    if claim is None:
        return
    if claim.phase is Phase.WAITING:
        cluster.dequeue(claim)
        cluster.starts += 1  # those behind it move up
    else:
        cluster.vacate(claim)
    cluster.remove(claim)
    cluster.touched.pop(claim, None)
    cluster.unexplained.pop(claim, None)


def requeue(cluster: ClusterState, id: str, restart: bool) -> None:
    claim = cluster.claims.get(id)
    if claim is None or claim.phase is Phase.WAITING:
        return
    slots = claim.state().slots if restart else ()
    cluster.vacate(claim)
    if spec := claim.next_spec:
        cluster.set_spec(claim, spec)
        claim.next_spec = None
    claim.previous = slots
    cluster.enqueue(claim)
    cluster.recount(claim)  # the rest of its gang is no longer stopping
