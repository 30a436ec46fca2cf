"""Evictions under way whose victim is a foreign owner or a whole workload, and not one claim.

A claim's eviction ends when its holder requeues or releases it. These end when the victim is gone.
"""

from scheduling.engine import Engine
from scheduling.models import Claim, Preemption
from scheduling.plugins import claimed_pods
from scheduling.scheduler.claim_cache import ClaimCache
from scheduling.scheduler.unmanaged_pods import UnmanagedPods


class OwnerEvictions:
    def __init__(self, engine: Engine, claims: ClaimCache, pods: UnmanagedPods) -> None:
        self._engine, self._claims, self._pods = engine, claims, pods
        self._under_way: list[Preemption] = []

    def load(self) -> None:
        """Read them again. The preemptor of one that was abandoned gives up its reservation."""
        of_claims = Claim.objects.exclude(eviction=None).values("eviction")
        under_way = list(Preemption.objects.under_way().exclude(pk__in=of_claims))
        for abandoned in set(self._under_way) - set(under_way):
            self._claims.cancel_reservations(abandoned.preemptor)
            self._pods.cancel_reservation(abandoned.preemptor)
        self._under_way = under_way

    def add(self, preemption: Preemption) -> None:
        self._under_way.append(preemption)
        self._pods.set_owners({**self._pods.owners, **self.pod_owners()})
        self.tell_engine()

    def pod_owners(self) -> dict[str, str]:
        """By pod uid, the foreign owners that are being evicted."""
        return {uid: each.victim for each in self._under_way for uid in each.foreign_pods}

    def tell_engine(self) -> None:
        for each in self._under_way:
            if each.foreign_pods:
                self._engine.stop(each.victim)

    def pop_finished(self) -> list[int]:
        """Forget those whose victim is gone, and return their keys."""
        finished = [each.pk for each in self._under_way if not self.victim_exists(each)]
        self._under_way = [each for each in self._under_way if each.pk not in finished]
        return finished

    def victim_exists(self, preemption: Preemption) -> bool:
        if uids := preemption.foreign_pods:
            in_claims = (pods.filter(uid__in=uids).exists() for pods in claimed_pods())
            return self._pods.any_left(uids) or any(in_claims)
        # One with slots was a claim's, and that claim has been released.
        return not preemption.slots and bool(self._claims.held_by(preemption.victim))
