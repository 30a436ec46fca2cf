"""The claims in the scheduler's cache. Each change to one is passed on to the engine."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from scheduling.engine import ClaimSpec, ClaimState, Engine, Phase, from_json
from scheduling.models import Claim, Preemption
from scheduling.plugins import Plugin
from scheduling.scheduler.commit import Unsaved

RUNNING = (Phase.PLACED, Phase.STOPPING)
_DRAIN_REASONS = (Preemption.Reason.DRAIN, Preemption.Reason.HARDWARE_FAULT)
_HOLDERS_COLUMNS = ("demand", "gpus", "priority", "vacated", "keep_nodes", "delegation")


class ClaimCache(dict[str, Claim]):
    """By the engine's id, which is the claim's uid."""

    def __init__(self, engine: Engine, plugins: Sequence[Plugin], unsaved: Unsaved) -> None:
        self._engine, self._plugins, self._unsaved = engine, plugins, unsaved
        self._by_holder: dict[str, set[str]] = defaultdict(set)
        self._lazy_queues: set[str] = set()

    def held_by(self, holder: str) -> list[Claim]:
        return [self[id] for id in self._by_holder.get(holder, ())]

    def holder_of(self, id: str) -> str:
        """The public uid behind one of the engine's ids."""
        return str(self[id].holder) if id in self else id

    def with_queue_policy(self, spec: ClaimSpec) -> ClaimSpec:
        return replace(spec, lazy_preemption=True) if spec.queue in self._lazy_queues else spec

    def set_lazy_queues(self, names: set[str]) -> None:
        """Name the queues that have lazy preemption."""
        switched, self._lazy_queues = self._lazy_queues ^ names, names
        for claim in self.values() if switched else ():
            if claim.demand["queue"] in switched and not claim.delegation:
                self._submit(claim)

    def add(self, claim: Claim) -> None:
        id = str(claim.uid)
        self[id] = claim
        self._by_holder[str(claim.holder)].add(id)
        if claim.booking and not claim.delegation:
            state = from_json(claim.booking, ClaimState)
            self._engine.restore(self.with_queue_policy(claim.spec), state)
        else:
            self._submit(claim)
        self._unsaved.touched.add(id)

    def change(self, claim: Claim, row: Claim) -> None:
        """Copy from a newly read row the columns that the claim's holder writes."""
        for column in _HOLDERS_COLUMNS:
            setattr(claim, column, getattr(row, column))
        self._submit(claim)
        self.requeue_if_vacated(claim)
        self._unsaved.touched.add(str(claim.uid))

    def requeue_if_vacated(self, claim: Claim) -> None:
        # Not `engine.state`, which after each `restore` would lay out the whole cluster again.
        if claim.booking.get("phase") in RUNNING and claim.vacated == claim.placements:
            drained = claim.eviction is not None and claim.eviction.reason in _DRAIN_REASONS
            self._end_placement(claim)
            self._engine.requeue(str(claim.uid), restart=claim.keep_nodes or drained)
            # Only now does the engine take the pod sets of a demand that changed while it ran.
            self._submit(claim)

    def release(self, claim: Claim) -> None:
        id, holder = str(claim.uid), str(claim.holder)
        self._end_placement(claim)
        self._engine.release(id)
        for plugin in self._plugins if claim.delegation else ():
            plugin.drop_claim(id)
        del self[id]
        self._by_holder[holder].remove(id)
        if not self._by_holder[holder]:
            del self._by_holder[holder]
        self._unsaved.released.append(claim)

    def cancel_reservations(self, holder: str) -> None:
        """Put the holder's claims that wait for their victims back in their queue."""
        for claim in self.held_by(holder):
            state = self._engine.state(id := str(claim.uid))
            if state and state.phase is Phase.RESERVING:
                self._engine.release(id)
                self._submit(claim)
                self._unsaved.touched.add(id)

    def _submit(self, claim: Claim) -> None:
        if claim.delegation:
            for plugin in self._plugins:
                plugin.load_claim(claim)
        else:
            self._engine.submit(self.with_queue_policy(claim.spec))

    def _end_placement(self, claim: Claim) -> None:
        self._engine.set_idle(str(claim.uid), None)
        if claim.eviction:
            self._unsaved.finished.append(claim.eviction.pk)
            claim.eviction = None
