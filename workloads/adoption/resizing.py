"""Resizes an adopted Job's attempt to the number of pods that the Job wants, while its pods run.

It shrinks by giving slots back. It grows by one extra claim for each further pod, which waits and
is placed like any other. Such a pod's slot names its claim; the other slots are the attempt's own.
"""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cellwright.common.text import counted
from workloads.adoption.work import GatedPod
from workloads.columns import AttemptSlot
from workloads.lifecycle.actions import GiveBack, Grow
from workloads.lifecycle.checks import eviction_of
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import ClaimView
from workloads.lifecycle.records import AttemptResult, AttemptState, ClaimRecord, NextAction

_MOST_WAITING = 32  # extra claims at one time; more follow as these are placed


@dataclass
class Resizing:
    decision: Decision
    attempt: AttemptState
    extra_claims: dict[str, ClaimView]  # by uid; those that are released here are taken out

    def interruption(self) -> AttemptResult | None:
        """A Job cannot lose one pod without using up a retry, so it is preempted as a whole."""
        for claim in map(self.extra_claims.get, self._in_use()):
            if claim is None or not claim.slots:
                message = "One of its places is no longer held."
                return AttemptResult(NextAction.REQUEUE, "PlacementLost", message)
            if result := eviction_of(claim):
                return result
        return None

    def take_new_slots(self, pod_count: int) -> None:
        attempt, decision = self.attempt, self.decision
        for claim in self._unused():
            if claim.eviction:
                self._release(claim.uid)
            elif claim.slots and attempt.size < pod_count:
                index = max(slot["index"] for slot in attempt.slots) + 1
                slot: AttemptSlot = {**claim.slots[0], "index": index, "claim": claim.uid}
                attempt.slots = [*attempt.slots, slot]
                decision.add_event("Grown", f"A further pod was placed on {slot['node']}.")
                if decision.deadline and claim.placed_at:
                    decision.set_duration(claim.uid, claim.placed_at)

    def resize(self, pod_count: int, gated: Sequence[GatedPod]) -> None:
        """Call once the gated pods have been given the slots that there are."""
        attempt, unused = self.attempt, self._unused()
        unplaced = sum(each.pod.uid not in attempt.progress.pins for each in gated)
        wanted = max(min(unplaced, pod_count - attempt.size, _MOST_WAITING), 0)
        for claim in unused[wanted:]:
            self._release(claim.uid)
        for _ in range(wanted - len(unused)):
            self.decision.claim_changes.append(Grow(str(uuid.uuid4()), attempt.slots[0]))
        taken = set(attempt.progress.pins.values())
        free = [position for position in range(attempt.size) if position not in taken]
        if free and (surplus := attempt.size - max(pod_count, 1)) > 0:
            self._give_back(set(free[-surplus:]))

    def stop_growing(self) -> None:
        """For an attempt that is stopping. Its slots are kept until its pods are gone."""
        for claim in list(self.extra_claims.values()) if self.attempt.ended_at else self._unused():
            self._release(claim.uid)

    def summarize(self) -> None:
        """Amend the status for the extra claims."""
        status = self.decision.status
        if not all(c.guaranteed for c in filter(None, map(self.extra_claims.get, self._in_use()))):
            status.guaranteed = False
        wait = next((claim.waiting for claim in self._unused() if claim.waiting), None)
        if wait and not status.reason:
            running = f"It runs with {counted(self.attempt.size, 'pod')}, and waits to grow."
            status.reason, status.message = wait["reason"], f"{running} {wait['message']}"

    def _claim_of(self, slot: AttemptSlot) -> str:
        return slot.get("claim", self.attempt.progress.claim)

    def _in_use(self) -> list[str]:
        own = self.attempt.progress.claim
        return [uid for uid in map(self._claim_of, self.attempt.slots) if uid != own]

    def _unused(self) -> list[ClaimView]:
        in_use = set(self._in_use())
        return [claim for uid, claim in self.extra_claims.items() if uid not in in_use]

    def _release(self, uid: str) -> None:
        self.extra_claims.pop(uid, None)
        self.decision.release_claim(uid)

    def _give_back(self, positions: set[int]) -> None:
        attempt, progress = self.attempt, self.attempt.progress
        freed, indices = [attempt.slots[at] for at in sorted(positions)], defaultdict(list)
        for slot in freed:
            indices[self._claim_of(slot)].append(slot["index"])
        kept = [position for position in range(attempt.size) if position not in positions]
        moved = {old: new for new, old in enumerate(kept)}
        progress.pins = {uid: moved[position] for uid, position in progress.pins.items()}
        attempt.slots = [attempt.slots[position] for position in kept]
        still_used = set(map(self._claim_of, attempt.slots))
        if progress.claim not in still_used:
            self._promote(self.extra_claims.pop(self._claim_of(attempt.slots[0])))
        for uid in indices:
            if uid in still_used:
                self.decision.claim_changes.append(GiveBack(uid, indices[uid]))
            else:
                self._release(uid)
        gpus = sum(slot["gpus"] for slot in freed)
        what = counted(gpus, "GPU") if gpus else counted(len(freed), "place")
        self.decision.add_event("Shrunk", f"Gave back {what}, which no further pod will take.")

    def _promote(self, claim: ClaimView) -> None:
        """The attempt's own claim has no slot left, so an extra one becomes its own."""
        progress, records = self.attempt.progress, self.decision.progress.claims
        records[claim.uid] = ClaimRecord(records[progress.claim].revision, claim.placements)
        progress.claim = claim.uid
        self.decision.observed = replace(self.decision.observed, claims=[claim])
