"""The scheduler's part of a pass for the claims that Kueue admits: rows, figures and evictions."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from controlplane.foundation.schema import Json
from scheduling.inbox import ChangeBatch, Topic
from scheduling.kueue.evicting import Evictor
from scheduling.models import Claim
from scheduling.scheduler.cache import Cache
from scheduling.scheduler.commit import SCHEDULERS_COLUMNS, Batch

_LOOK_EVERY = timedelta(seconds=2)  # for victims


class KueueAccounting:
    def __init__(self, cache: Cache, now: datetime) -> None:
        self._cache, self._delegated = cache, cache.delegated
        self._quotas: dict[str, dict[str, int]] | None = None  # by queue, then model
        self._figures: dict[str, Counter[str]] = {}  # by queue
        self._look_at = now
        self.due_at: datetime | None = None

    def add_to(self, batch: Batch, changes: ChangeBatch, touched: Collection[str]) -> None:
        if Topic.QUEUES in changes.keys or Topic.NODE in changes.keys:
            self._quotas = None
        reports, claims = self._delegated.reports, self._cache.claims
        if not (reports or (self._cache.offers and self._cache.settings.delegates)):
            self._figures, self.due_at = {}, None
            return
        before = {id: _columns(claims[id]) for id in touched if id in reports}
        for id in sorted(before):
            self._delegated.write_row(claims[id])
        changed = {id for id, old in before.items() if _columns(claims[id]) != old}
        batch.moved += [claims[id] for id in sorted(changed)]
        if before or batch.released or self._quotas is None:
            changed |= self._count()
        stopped = self._evict(batch) | {id for id in before if claims[id].eviction}
        for id in stopped:
            self._delegated.write_row(claims[id])
        batch.claims += [claims[id] for id in sorted(changed | stopped)]

    def amend(self, queue: str, status: Json) -> Json:
        """A queue's public figures, with its work under Kueue, which promises no cells."""
        added = {key: status[key] + n for key, n in self._figures.get(queue, {}).items()}
        unknown = {"shortfallGpus": None} if self._cache.settings.delegates else {}
        return status | added | unknown

    def _nominal(self) -> dict[str, dict[str, int]]:
        if self._quotas is None:
            statuses = self._cache.engine.queue_statuses().items()
            self._quotas = {name: dict(status.quota_by_model) for name, status in statuses}
        return self._quotas

    def _count(self) -> set[str]:
        """The oldest work is within the quota, and the rest borrows. Returns those that changed."""
        left = defaultdict(Counter, {name: Counter(of) for name, of in self._nominal().items()})
        self._figures, changed = defaultdict(Counter), set()
        for id, report in self._delegated.reports.items():
            queue = self._cache.claims[id].demand["queue"]
            self._figures[queue]["pending"] += report.admitted_at is None
        for claim in self._delegated.admitted():
            queue = claim.demand["queue"]
            model = self._delegated.model_of(claim, [m for m, _ in left[queue].most_common(1)])
            within = claim.gpus <= left[queue][model]
            left[queue][model] -= claim.gpus * within
            self._figures[queue]["usedGpus" if within else "borrowedGpus"] += claim.gpus
            if claim.guaranteed != within:
                claim.guaranteed = within
                changed.add(str(claim.uid))
        return changed

    def _evict(self, batch: Batch) -> set[str]:
        """Returns the claims that are to stop."""
        if self._cache.pause:
            self.due_at = None
            return set()
        if batch.now < self._look_at:
            self.due_at = self._look_at
            return set()
        evictor = Evictor(self._cache, self._nominal(), batch)
        stopped = evictor.run()
        self._look_at = batch.now + _LOOK_EVERY
        self.due_at = evictor.next_chance(self._look_at)
        return stopped & self._delegated.reports.keys()


def _columns(claim: Claim) -> list[object]:
    return [getattr(claim, column) for column in SCHEDULERS_COLUMNS if column != "eviction"]
