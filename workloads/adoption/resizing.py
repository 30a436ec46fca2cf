"""An adopted Job's attempt follows the number of pods that the Job wants, while its pods run.

It shrinks by giving slots back. It grows by one more claim for each further pod, which waits and is
placed like any other. Such a pod's slot names that claim; the others are of the attempt's own.
"""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cellwright.common.text import counted
from controlplane.foundation.schema import Json
from workloads.adoption.source import JobView, Source
from workloads.lifecycle import bookings
from workloads.lifecycle.actions import GiveBack, Grow, SetDuration
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import ending_for
from workloads.lifecycle.observed import ClaimView
from workloads.lifecycle.records import AttemptResult, AttemptState, Booking, NextAction

_MOST_WAITING = 32  # further claims at one time; more follow as these are placed


class Resizing:
    def __init__(
        self, decision: Decision, gang: AttemptState, further: Sequence[ClaimView]
    ) -> None:
        """`further` are the workload's claims beside the attempt's own."""
        self._decision, self._gang = decision, gang
        self._further = {claim.uid: claim for claim in further}

    def interruption(self) -> AttemptResult | None:
        """A Job cannot lose one pod without using up a retry, so it is preempted as a whole."""
        for uid in self._in_use():
            claim = self._further.get(uid)
            if claim is None or not claim.slots:
                return AttemptResult(
                    NextAction.REQUEUE, "PlacementLost", "One of its places is no longer held."
                )
            if claim.eviction:
                return ending_for(claim.eviction)
        return None

    def take_new_slots(self, job: JobView) -> None:
        gang, decision = self._gang, self._decision
        for claim in self._unused():
            if claim.eviction:
                self._release(claim.uid)
            elif claim.slots and gang.size < job.pod_count:
                index = max(slot["index"] for slot in gang.slots) + 1
                gang.slots = [*gang.slots, {**claim.slots[0], "index": index, "claim": claim.uid}]
                decision.note("Grown", f"A further pod was placed on {claim.slots[0]['node']}.")
                self._pass_on_duration(claim)

    def follow(self, source: Source, job: JobView) -> None:
        """Call once its pods have been given the slots that there are."""
        gang = self._gang
        unplaced = sum(each.pod.uid not in gang.progress.pins for each in source.waiting)
        wanted = max(min(unplaced, job.pod_count - gang.size, _MOST_WAITING), 0)
        unused = self._unused()
        for claim in unused[wanted:]:
            self._release(claim.uid)
        for _ in range(wanted - len(unused)):
            self._decision.claims.append(Grow(str(uuid.uuid4()), gang.slots[0]))
        if (surplus := gang.size - max(job.pod_count, 1)) > 0:
            taken = set(gang.progress.pins.values())
            free = [position for position in range(gang.size) if position not in taken]
            self._give_back(set(free[-surplus:]))

    def stop_growing(self) -> None:
        """While the attempt winds down. Slots are kept until its pods are gone."""
        for claim in list(self._further.values()) if self._gang.ended_at else self._unused():
            self._release(claim.uid)

    def summarize(self) -> None:
        """Amends the status of an attempt that runs."""
        status = self._decision.status
        in_use = (self._further[uid] for uid in self._in_use() if uid in self._further)
        if not all(claim.guaranteed for claim in in_use):
            status.guaranteed = False
        wait = next((claim.waiting for claim in self._unused() if claim.waiting), None)
        if wait and not status.reason:
            running = f"It runs with {counted(self._gang.size, 'pod')}, and waits to grow."
            status.reason, status.message = wait["reason"], f"{running} {wait['message']}"

    def _claim_of(self, slot: Json) -> str:
        return str(slot.get("claim", self._gang.progress.claim))

    def _in_use(self) -> list[str]:
        own = self._gang.progress.claim
        return [uid for uid in map(self._claim_of, self._gang.slots) if uid != own]

    def _unused(self) -> list[ClaimView]:
        in_use = set(self._in_use())
        return [claim for uid, claim in self._further.items() if uid not in in_use]

    def _release(self, uid: str) -> None:
        self._further.pop(uid, None)
        bookings.release(self._decision, uid)

    def _give_back(self, positions: set[int]) -> None:
        gang, progress = self._gang, self._gang.progress
        if not positions:
            return
        indices = defaultdict(list)
        for position in sorted(positions):
            indices[self._claim_of(gang.slots[position])].append(gang.slots[position]["index"])
        gpus = sum(gang.slots[position]["gpus"] for position in positions)
        kept = [position for position in range(gang.size) if position not in positions]
        moved = {old: new for new, old in enumerate(kept)}
        progress.pins = {uid: moved[position] for uid, position in progress.pins.items()}
        gang.slots = [gang.slots[position] for position in kept]
        still_used = set(map(self._claim_of, gang.slots))
        if progress.claim not in still_used:
            self._hand_over(self._further.pop(self._claim_of(gang.slots[0])))
        for uid, freed in indices.items():
            if uid in still_used:
                self._decision.claims.append(GiveBack(uid, freed))
            else:
                self._release(uid)
        what = counted(gpus, "GPU") if gpus else counted(len(positions), "place")
        self._decision.note("Shrunk", f"Gave back {what}, which no further pod will take.")

    def _hand_over(self, claim: ClaimView) -> None:
        """The attempt's own claim has no slot left, so a further one becomes its own."""
        progress, known = self._gang.progress, self._decision.status.progress.bookings
        known[claim.uid] = Booking(known[progress.claim].revision, claim.placements)
        progress.claim = claim.uid
        self._decision.observed = replace(self._decision.observed, claims=[claim])

    def _pass_on_duration(self, claim: ClaimView) -> None:
        decision = self._decision
        duration, started = decision.observed.blueprint.duration, decision.status.started_at
        if duration is not None and started and claim.placed_at:
            seconds = max((started + duration - claim.placed_at).total_seconds(), 0)
            decision.claims.append(SetDuration(claim.uid, seconds))
