"""Updates the claims' rows from the engine's state, and picks those that have to be written."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from scheduling.engine import ClaimSpec, ClaimState, Decisions, Wait, WaitReason, to_json
from scheduling.feasibility import never_reason
from scheduling.models import Claim
from scheduling.scheduler.cache import Cache
from scheduling.scheduler.claim_cache import RUNNING
from scheduling.scheduler.commit import SCHEDULERS_COLUMNS, CycleWrites
from scheduling.translate import public_slot
from scheduling.waiting import Waiting, waiting_for

# The numbers in a wait's message change with every start and finish, so new wordings are written
# in batches. A new reason is written at once.
_REWORD_EVERY = timedelta(seconds=2)
_REWORD_EACH = timedelta(milliseconds=25)  # each one also gives a worker a workload to reconcile


class ClaimRows:
    def __init__(self, cache: Cache, now: datetime) -> None:
        self._cache = cache
        self._reworded: dict[str, Waiting] = {}
        self._reword_at = now

    @property
    def due_at(self) -> datetime | None:
        return self._reword_at if self._reworded else None

    def add_to(self, writes: CycleWrites, decisions: Decisions, touched: set[str]) -> None:
        waits = self._waits_to_write(decisions.waits, writes.now)
        placed = set(decisions.placed)
        for id in sorted(touched | decisions.states.keys() | placed | waits.keys()):
            claim, state = self._cache.claims.get(id), self._cache.engine.state(id)
            if claim is None or state is None:  # released, or a foreign pod's demand
                self._reworded.pop(id, None)
                continue
            before, allocated = _columns(claim), _allocated(claim)
            if state.phase in RUNNING:
                self._reworded.pop(id, None)
                self._set_running(claim, state, newly=id in placed, now=writes.now)
            else:
                self._set_waiting(claim, waits.get(id))
            claim.booking = to_json(state)
            # A record that has no key yet is new, though `eviction_id` has not changed.
            if _columns(claim) != before or (claim.eviction and claim.eviction.pk is None):
                writes.claims.append(claim)
                self._cache.namespaces.note_claim(claim)
            if _allocated(claim) != allocated:
                writes.moved.append(claim)

    def _set_running(self, claim: Claim, state: ClaimState, *, newly: bool, now: datetime) -> None:
        if newly:
            nodes = self._cache.hardware.nodes
            claim.placements += 1
            claim.placed_at = now
            claim.slots = [public_slot(slot, nodes.get(slot.node)) for slot in state.slots]
        elif len(state.slots) < len(claim.slots):  # it has given some back
            kept = {(slot.pod_set, slot.index) for slot in state.slots}
            claim.slots = [each for each in claim.slots if (each["podSet"], each["index"]) in kept]
        claim.state = Claim.State.EVICTING if claim.eviction else Claim.State.PLACED
        claim.guaranteed, claim.waiting = state.guaranteed, None
        duration = claim.demand["duration"]
        if duration is None or state.started_at is None:
            claim.overdue_at = None
        else:
            claim.overdue_at = datetime.fromtimestamp(state.started_at + duration, UTC)

    def _set_waiting(self, claim: Claim, wait: Waiting | None) -> None:
        claim.state, claim.slots = Claim.State.WAITING, []
        claim.guaranteed = claim.placed_at = claim.overdue_at = None
        if pause := self._cache.pause:
            claim.waiting = waiting_for(*pause)
        elif wait:
            claim.waiting = wait

    def _waits_to_write(self, waits: Mapping[str, Wait], now: datetime) -> dict[str, Waiting]:
        urgent = {}
        for id, wait in waits.items():
            if claim := self._cache.claims.get(id):
                public = public_wait(self._cache, claim.spec, wait)
                self._reworded.pop(id, None)
                if not claim.waiting or claim.waiting["reason"] != public["reason"]:
                    urgent[id] = public
                elif claim.waiting != public:
                    self._reworded[id] = public
        if not self._reworded or now < self._reword_at:
            return urgent
        reworded, self._reworded = self._reworded, {}
        self._reword_at = now + max(_REWORD_EVERY, _REWORD_EACH * len(reworded))
        return reworded | urgent


def public_wait(cache: Cache, claim: ClaimSpec, wait: Wait) -> Waiting:
    reason = wait.reason.value
    if wait.reason is WaitReason.UNSCHEDULABLE:
        reason = never_reason(claim, cache.hardware.nodes.values())
    blockers = dict.fromkeys(cache.claims.holder_of(id) for id in wait.blocked_by)
    return waiting_for(reason, wait.message, blockers)


def _columns(claim: Claim) -> list[object]:
    return [getattr(claim, column) for column in SCHEDULERS_COLUMNS]


def _allocated(claim: Claim) -> object:
    """The part of a claim that its Allocation rows are made from."""
    phase = claim.booking.get("phase", "Waiting")
    if phase == "Waiting":
        return None
    return phase == "Reserving", [(slot["node"], slot["gpus"]) for slot in claim.booking["slots"]]
