"""The idle candidates in the scheduler's cache, and the claims and pods that each stands for."""

from collections import defaultdict
from datetime import datetime

from django.db.models import Exists, OuterRef

from scheduling.engine import Engine
from scheduling.models import IdleCandidate, Preemption
from scheduling.plugins import claimed_pods
from scheduling.scheduler.claim_cache import ClaimCache


class IdleCandidates:
    def __init__(self, engine: Engine, claims: ClaimCache) -> None:
        self._engine, self._claims = engine, claims
        # Those that stop only for a claim that needs their GPUs.
        self.by_owner: dict[str, IdleCandidate] = {}
        self.by_victim: dict[str, IdleCandidate] = {}  # the same, by the engine's ids
        # Those that stop in any case, the longest idle first.
        self.unconditional: list[IdleCandidate] = []
        # The owners that have been evicted or reported since they last turned idle.
        self.handled: set[str] = set()

    def load(self, now: datetime) -> None:
        earlier = Preemption.objects.filter(
            victim=OuterRef("owner"),
            reason=Preemption.Reason.IDLE,
            report_only=OuterRef("report_only"),
            created_at__gte=OuterRef("since"),
        ).exclude(evidence__has_key="abandoned")
        current = IdleCandidate.objects.filter(expires_at__gt=now).order_by("since", "owner")
        rows = list(current.annotate(handled=Exists(earlier)))
        self.by_owner = {row.owner: row for row in rows if not row.stop_message}
        self.unconditional = [row for row in rows if row.stop_message]
        self.handled = {row.owner for row in rows if row.handled}

    def any_expired(self, now: datetime) -> bool:
        return any(candidate.expires_at <= now for candidate in self.by_owner.values())

    def pod_owners(self) -> dict[str, str]:
        """By pod uid, the foreign owners that the engine may choose as victims."""
        return {uid: owner for owner, each in self.by_owner.items() for uid in each.pods}

    def tell_engine(self) -> None:
        victims = {id: each for each in self.by_owner.values() for id in self.victims_in(each)}
        victims |= self._claims_of_foreign_owners()
        for id in self.by_victim.keys() - victims.keys():
            self._engine.set_idle(id, None)
        for id, each in victims.items():
            self._engine.set_idle(id, each.since.timestamp(), report_only=each.report_only)
        self.by_victim = victims

    def victims_in(self, candidate: IdleCandidate) -> list[str]:
        """The engine's ids for a candidate: a foreign owner's own, or those of its claims."""
        if candidate.pods:
            return [candidate.owner]
        # A later attempt inherits nothing from the readings of an earlier one.
        return [
            str(claim.uid)
            for claim in self._claims.held_by(candidate.owner)
            if claim.vacated < claim.placements
            and claim.placed_at
            and claim.placed_at <= candidate.since
        ]

    def _claims_of_foreign_owners(self) -> dict[str, IdleCandidate]:
        """A plug-in's claim is as idle as a foreign owner that has all of its pods."""
        owner_of = self.pod_owners()
        owners = defaultdict(set)
        for pods in claimed_pods() if owner_of else ():
            for claim, uid in pods.values_list("claim", "uid"):
                owners[str(claim)].add(owner_of.get(uid))
        return {
            id: self.by_owner[owner]
            for id, (owner, *others) in owners.items()
            if owner and not others
        }
