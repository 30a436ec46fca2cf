"""The claims that Kueue admits, in the scheduler.

The engine never places them. It sees each as a foreign owner, where its holder reports its pods.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from itertools import count, islice

from scheduling.columns import BookedSlot, StoredSlot
from scheduling.engine import Engine, ForeignPod, GpuPool, NodeSpec, Slot, from_json
from scheduling.hardware import Hardware
from scheduling.kueue.reports import Report
from scheduling.models import Claim
from scheduling.translate import public_slot
from scheduling.waiting import waiting_for


class DelegatedClaims:
    def __init__(self, engine: Engine, hardware: Hardware, claims: Mapping[str, Claim]) -> None:
        self._engine, self._hardware, self._claims = engine, hardware, claims
        self.reports: dict[str, Report] = {}  # by claim id
        self._on_node: dict[str, set[str]] = defaultdict(set)

    def load(self, claim: Claim) -> None:
        """Note a new claim, or a new report."""
        id, report = str(claim.uid), from_json(claim.delegation, Report)
        self._forget(id)
        self.reports[id] = report
        pod_sets = {pods.name: pods for pods in claim.spec.pod_sets}
        usage = []
        for pod in report.assignments:
            self._on_node[pod.node].add(id)
            if pods := pod_sets.get(pod.pod_set):
                gpus = 0 if pods.share else pods.gpus
                usage.append(ForeignPod(pod.node, gpus, report.resource, pods.requests))
        self._engine.set_foreign(id, usage)
        if claim.eviction:
            self._engine.stop(id)

    def drop(self, id: str) -> None:
        if id in self.reports:
            self._forget(id)
            self._engine.set_foreign(id, ())

    def on(self, node: str) -> list[str]:
        return sorted(self._on_node.get(node, ()))

    def admitted(self) -> list[Claim]:
        """Those that Kueue has admitted, oldest first."""
        times = {id: each.admitted_at for id, each in self.reports.items() if each.admitted_at}
        return [self._claims[id] for id in sorted(times, key=lambda id: (times[id], id))]

    def model_of(self, claim: Claim, likely: Collection[str] = ()) -> str:
        """The GPU model of its nodes or, until it has any, the first of `likely`."""
        known = (slot["model"] for slot in claim.slots if slot["model"])
        return str(next(known, None) or next(iter(likely), ""))

    def update_row(self, claim: Claim) -> None:
        """Set the scheduler's columns of a claim from its latest report."""
        report = self.reports[str(claim.uid)]
        if report.admitted_at is None:
            claim.state, claim.guaranteed = Claim.State.WAITING, None
            claim.waiting = waiting_for(report.reason, report.message)
        else:
            claim.state, claim.waiting, claim.placements = Claim.State.PLACED, None, 1
        if claim.eviction:
            claim.state = Claim.State.EVICTING
        claim.placed_at, claim.slots = report.admitted_at, self._slots(claim, report)
        claim.overdue_at = None
        if claim.placed_at and (duration := claim.demand["duration"]) is not None:
            claim.overdue_at = claim.placed_at + timedelta(seconds=duration)
        booked = [BookedSlot(node=slot["node"], gpus=slot["devices"]) for slot in claim.slots]
        claim.booking = {"phase": "Delegated", "slots": booked}

    def _forget(self, id: str) -> None:
        for pod in self.reports.pop(id, Report()).assignments:
            self._on_node[pod.node].discard(id)

    def _slots(self, claim: Claim, report: Report) -> list[StoredSlot]:
        known = {(slot["podSet"], slot["index"], slot["node"]): slot for slot in claim.slots}
        sizes = {pods.name: pods.gpus for pods in claim.spec.pod_sets}
        keys = ((pod.pod_set, pod.index, pod.node) for pod in report.assignments)
        slots = [known[key] for key in keys if key in known]
        for pod in report.assignments:
            if (pod.pod_set, pod.index, pod.node) in known:
                continue
            node = self._hardware.nodes.get(pod.node)
            first, pool = _pool_on(node, report.resource)
            free = self._free_devices(claim, pod.node, slots, first, pool)
            devices = tuple(islice(free, sizes.get(pod.pod_set, 0)))
            model = pool.model if pool and devices else ""
            slot = Slot(pod.pod_set, pod.index, pod.node, devices, model)
            slots.append(public_slot(slot, node))
        return slots

    def _free_devices(
        self, claim: Claim, node: str, own: list[StoredSlot], first: int, pool: GpuPool | None
    ) -> Iterator[int]:
        """GPU indices to show on the map until an exporter names them, the least used first."""
        others = {*self._engine.claims_on(node), *self.on(node)} - {str(claim.uid)}
        slots = [*own, *(slot for id in others for slot in self._claims[id].slots)]
        taken = Counter(i for slot in slots if slot["node"] == node for i in slot["devices"])
        last = first + (pool.count if pool else 0)
        yield from sorted(range(first, last), key=lambda index: taken[index])
        yield from count(last)


def _pool_on(node: NodeSpec | None, resource: str) -> tuple[int, GpuPool | None]:
    """The pool with that resource, and the index of its first GPU."""
    first = 0
    for pool in node.gpus if node else ():
        if pool.resource == resource:
            return first, pool
        first += pool.count
    return 0, None
