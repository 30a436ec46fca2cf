"""The engine's one entry point."""

import math
from collections.abc import Iterable
from dataclasses import replace

from controlplane.foundation.collector import collector_paused
from scheduling.engine.checks import check_quotas
from scheduling.engine.cycle.backfill import Holds
from scheduling.engine.cycle.passes import Pass
from scheduling.engine.cycle.reservations import call_off_evictions
from scheduling.engine.quotas.layout import lay_out
from scheduling.engine.reasons.explain import explain
from scheduling.engine.reasons.status import queue_statuses
from scheduling.engine.results import (
    ClaimPreview,
    ClaimState,
    Decisions,
    Phase,
    QueueStatus,
    QuotaPreview,
    Wait,
)
from scheduling.engine.specs import (
    ClaimSpec,
    Config,
    ForeignPod,
    NamespaceSpec,
    NodeSpec,
    QueueSpec,
)
from scheduling.engine.state import inputs, timers
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.cluster_state import ClusterState
from scheduling.engine.state.pending import by_order
from scheduling.engine.state.publish import publish_states, publish_waits


class Engine:
    """Holds a cluster in memory and decides who runs where.

    Tell it what changed, in any order, then call `schedule`. Telling it the same thing twice is
    cheap and harmless, and an unknown id is ignored. To rebuild it, give a new engine the nodes,
    queues, namespaces and foreign pods, and `restore` every claim. It is not thread-safe.
    """

    def __init__(self, config: Config | None = None) -> None:
        self._cluster = ClusterState(config or Config())
        self._holds = Holds(self._cluster)
        self._idle_budget = math.inf  # what the last pass had left
        self._explained_at = (-1, -1)

    def set_node(self, node: NodeSpec) -> None:
        """Add or change a node. Turning Bad evicts nothing: its claims keep their slots."""
        inputs.set_node(self._cluster, node)

    def remove_node(self, name: str) -> None:
        """Forget a node. Claims on it keep their slots until they are released or requeued."""
        inputs.remove_node(self._cluster, name)

    def set_queues(self, queues: Iterable[QueueSpec]) -> None:
        """Replace all queues, oldest first: a shortfall is charged to the last ones first.

        `default` exists even if it is not given. Nothing is refused here (see `check_quotas`)
        and nothing stops: what the hardware cannot honour is a shortfall, and work beyond a
        lowered quota becomes borrowed.
        """
        inputs.set_queues(self._cluster, list(queues))

    def set_namespace(self, namespace: NamespaceSpec) -> None:
        """Replace its labels and ResourceQuotas. A lowered quota stops nothing."""
        inputs.set_namespace(self._cluster, namespace)

    def set_foreign(self, owner: str, pods: Iterable[ForeignPod]) -> None:
        """Replace the pods of one foreign owner; none removes it. Owners and claims share ids."""
        inputs.set_foreign(self._cluster, owner, tuple(pods))

    def set_idle(self, id: str, since: float | None, *, report_only: bool = False) -> None:
        """Offer a running claim or a foreign owner as an idle victim, or with None withdraw it.

        This is not part of the stored state: say it again after a rebuild.
        """
        inputs.set_idle(self._cluster, id, since, report_only)

    def submit(self, claim: ClaimSpec) -> None:
        """Add a claim, or change one. A running claim keeps its pod sets, less `given_back`."""
        inputs.submit(self._cluster, claim)

    def restore(self, claim: ClaimSpec, state: ClaimState) -> None:
        """Add a claim in the state that `Decisions.states` last gave for it."""
        inputs.restore(self._cluster, claim, state)

    def stop(self, id: str) -> None:
        """Note that a claim or foreign owner is on its way out, so nobody is evicted in its place.

        Its quota and its GPUs go to the next in line. So a gang that is to restart is not
        stopped: leave it PLACED until its pods are gone, and then `requeue` it.
        """
        inputs.stop(self._cluster, id)

    def release(self, id: str) -> None:
        """Forget a claim in any phase, and free its slots. Its pods must be gone."""
        inputs.release(self._cluster, id)

    def requeue(self, id: str, *, restart: bool = False) -> None:
        """Free a claim's slots and put it back at its old place in line. Its pods must be gone.

        With `restart`, for a gang that lost a node or a pod or never bound, it goes first in the
        next pass and keeps its healthy nodes; if no replacement is found it waits, holding nothing.
        To have it avoid a node, `submit` it first with `avoid_nodes`.
        """
        inputs.requeue(self._cluster, id, restart)

    def schedule(self, now: float, *, max_idle_evictions: int | None = None) -> Decisions:
        """Run one pass, book its decisions, and return all that changed since the last one."""
        cluster, out = self._cluster, Decisions()
        timers.advance(cluster, now)
        budget = math.inf if max_idle_evictions is None else max_idle_evictions
        if budget > self._idle_budget and cluster.idle:
            cluster.note_change_everywhere()
        if cluster.leaving:
            out.resumed = call_off_evictions(cluster)
        one_pass = Pass(cluster, self._holds, out, budget)
        finished = one_pass.run()
        self._idle_budget = one_pass.admission.idle_budget
        publish_states(cluster, out)
        moment = cluster.changes, cluster.starts
        publish_waits(cluster, self._holds, out, anything_moved=moment != self._explained_at)
        self._explained_at = moment
        out.next_pass_at = timers.next_time(cluster) if finished else now
        return out

    def state(self, id: str) -> ClaimState | None:
        claim = self._current().claims.get(id)
        return claim.state() if claim else None

    def explain(self, id: str) -> Wait | None:
        """Why a claim waits. Ask after a pass."""
        claim = self._current().claims.get(id)
        if claim is None or claim.phase not in (Phase.WAITING, Phase.RESERVING):
            return None
        return explain(self._cluster, self._holds, claim)

    def line(self, queue: str) -> list[str]:
        """The ids of a queue's WAITING and RESERVING claims; position 1 is first."""
        found = self._cluster.queues.get(queue)
        if found is None:
            return []
        reserving = (c for c in self._cluster.reserving if c.queue is found and c.is_workload)
        return [c.id for c in sorted([*found.line, *found.line.parked, *reserving], key=by_order)]

    def claims_on(self, node: str) -> list[str]:
        """The PLACED and STOPPING claims with a pod on a node."""
        found = self._cluster.nodes.get(node) or self._cluster.lost.get(node)
        holders = dict.fromkeys(booking.holder for booking in found.bookings) if found else {}
        return [c.id for c in holders if isinstance(c, Claim) and c.phase is not Phase.RESERVING]

    def queue_statuses(self) -> dict[str, QueueStatus]:
        """Every queue's figures and cells. Costs time in proportion to the cells."""
        return queue_statuses(self._current())

    def preview_claim(self, claim: ClaimSpec, now: float) -> ClaimPreview:
        """What a pass would do with this claim. Works on a copy."""
        copy = self._copy()
        copy.submit(claim)
        evictions = copy.schedule(now).evictions
        line = copy.line(claim.queue)
        return ClaimPreview(
            state=copy.state(claim.id) or ClaimState(),
            evictions=tuple(each for each in evictions if each.preemptor == claim.id),
            wait=copy.explain(claim.id),
            position=line.index(claim.id) + 1 if claim.id in line else None,
        )

    def preview_queues(self, queues: Iterable[QueueSpec]) -> QuotaPreview:
        """What `set_queues` would do. Works on a copy."""
        specs, copy = list(queues), self._copy()
        guaranteed = [c for c in copy._current().claims.values() if c.guaranteed]
        copy.set_queues(specs)
        statuses = copy.queue_statuses()
        problems = check_quotas(specs, copy._cluster.node_specs(), copy._cluster.config)
        demoted = (c.id for c in guaranteed if c.phase is Phase.PLACED and not c.guaranteed)
        return QuotaPreview(tuple(problems), statuses, tuple(demoted))

    def _current(self) -> ClusterState:
        if self._cluster.layout_stale:
            lay_out(self._cluster)
        return self._cluster

    @collector_paused()
    def _copy(self) -> "Engine":
        cluster = self._cluster
        copy = Engine(replace(cluster.config, explain=False))
        copy._cluster.now = cluster.now
        for node in cluster.nodes.values():
            copy.set_node(node.spec)
        copy.set_queues(queue.spec for queue in cluster.queues.values() if queue.known)
        labels = cluster.rivals.namespace_labels
        for name in labels.keys() | cluster.quotas.keys():
            quotas = cluster.quotas[name].specs if name in cluster.quotas else ()
            copy.set_namespace(NamespaceSpec(name, labels.get(name, {}), quotas))
        for owner in cluster.foreign.values():
            copy.set_foreign(owner.id, owner.pods)
            if owner in cluster.leaving:
                copy.stop(owner.id)
        for claim in cluster.claims.values():
            copy.restore(claim.spec, claim.state())
        for holder in cluster.idle:
            copy.set_idle(holder.id, holder.idle_since, report_only=holder.report_only)
        return copy
