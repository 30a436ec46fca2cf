"""Resizes an adopted Job's attempt to the number of pods that the Job wants, while its pods run.

It shrinks by giving slots back. It grows by one extra claim for each further pod, which waits and
is placed like any other. Such a pod's slot names its claim; the other slots are the attempt's own.
"""

import uuid
from collections import defaultdict

from cellwright.common.text import counted
from workloads.columns import AttemptSlot
from workloads.lifecycle.actions import GiveBack, Grow
from workloads.lifecycle.claims import unused_claims
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.records import AttemptResult, AttemptState, ClaimRecord, NextAction

_MOST_WAITING = 32  # extra claims at one time; more follow as these are placed


def extra_claim_lost(decision: Decision, attempt: AttemptState) -> AttemptResult | None:
    """A Job cannot lose one pod without using up a retry, so it is stopped as a whole."""
    for claim in map(decision.observed.claim, attempt.claims[1:]):
        if not (claim and claim.slots):
            message = "One of its places is no longer held."
            return AttemptResult(NextAction.REQUEUE, "PlacementLost", message)
        if claim.eviction:
            return claim.eviction.result()
    return None


def take_new_slots(decision: Decision, attempt: AttemptState, pod_count: int) -> None:
    for claim in unused_claims(decision):
        if claim.eviction:
            decision.release_claim(claim.uid)
        elif claim.slots and attempt.size < pod_count:
            index = max(slot["index"] for slot in attempt.slots) + 1
            slot: AttemptSlot = {**claim.slots[0], "index": index, "claim": claim.uid}
            attempt.slots = [*attempt.slots, slot]
            decision.add_event("Grown", f"A further pod was placed on {slot['node']}.")
            if decision.deadline and claim.placed_at:
                decision.set_duration(claim.uid, claim.placed_at)


def resize(decision: Decision, attempt: AttemptState, pod_count: int, unplaced: int) -> None:
    """`unplaced` counts the gated pods that are left once the free slots have been assigned."""
    unused = unused_claims(decision)
    wanted = max(min(unplaced, pod_count - attempt.size, _MOST_WAITING), 0)
    for claim in unused[wanted:]:
        decision.release_claim(claim.uid)
    for _ in range(wanted - len(unused)):
        decision.claim_changes.append(Grow(str(uuid.uuid4()), attempt.slots[0]))
    taken = set(attempt.progress.pins.values())
    free = [position for position in range(attempt.size) if position not in taken]
    if free and (surplus := attempt.size - max(pod_count, 1)) > 0:
        _give_back(decision, attempt, set(free[-surplus:]))


def show_wait_to_grow(decision: Decision) -> None:
    status = decision.status
    wait = next((claim.waiting for claim in unused_claims(decision) if claim.waiting), None)
    if wait and status.open_attempts and not status.reason:
        running = f"It runs with {counted(status.open_attempts[0].size, 'pod')}, and waits to grow."
        status.reason, status.message = wait["reason"], f"{running} {wait['message']}"


def _give_back(decision: Decision, attempt: AttemptState, positions: set[int]) -> None:
    progress, records = attempt.progress, decision.progress.claims
    freed, indices = [attempt.slots[at] for at in sorted(positions)], defaultdict(list)
    for slot in freed:
        indices[slot.get("claim", progress.claim)].append(slot["index"])
    kept = [position for position in range(attempt.size) if position not in positions]
    moved = {old: new for new, old in enumerate(kept)}
    progress.pins = {uid: moved[position] for uid, position in progress.pins.items()}
    attempt.slots = [attempt.slots[position] for position in kept]
    still_used = [slot.get("claim", progress.claim) for slot in attempt.slots]
    if progress.claim not in still_used and (heir := decision.observed.claim(still_used[0])):
        # The attempt's own claim has no slot left, so an extra one becomes its own.
        records[heir.uid] = ClaimRecord(records[progress.claim].revision, heir.placements)
        progress.claim = heir.uid
    for uid in indices:
        if uid in still_used:
            decision.claim_changes.append(GiveBack(uid, indices[uid]))
        else:
            decision.release_claim(uid)
    gpus = sum(slot["gpus"] for slot in freed)
    what = counted(gpus, "GPU") if gpus else counted(len(freed), "place")
    decision.add_event("Shrunk", f"Gave back {what}, which no further pod will take.")
