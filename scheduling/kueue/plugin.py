"""The scheduler's plug-in for the claims that Kueue admits: their rows, figures and evictions."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from scheduling.columns import QueueFigures
from scheduling.inbox import ChangeBatch, Topic
from scheduling.kueue.delegation import DelegatedClaims
from scheduling.kueue.preemption import Preemptor
from scheduling.kueue.usage_snapshot import Quotas
from scheduling.models import Claim
from scheduling.plugins import Plugin
from scheduling.scheduler.cache import Cache
from scheduling.scheduler.commit import SCHEDULERS_COLUMNS, CycleWrites

_SEARCH_EVERY = timedelta(seconds=2)  # for victims


class KueuePlugin(Plugin):
    def attach(self, cache: Cache) -> None:
        self._cache = cache
        self._delegated = DelegatedClaims(cache.engine, cache.hardware, cache.claims)
        self._quotas: Quotas | None = None
        self._figures: dict[str, Counter[str]] = {}  # by queue
        self._next_search: datetime | None = None

    def load_claim(self, claim: Claim) -> None:
        self._delegated.load(claim)

    def drop_claim(self, id: str) -> None:
        self._delegated.drop(id)

    def claims_on(self, node: str) -> list[str]:
        return self._delegated.on(node)

    def decide(self, writes: CycleWrites, changes: ChangeBatch, touched: Collection[str]) -> None:
        if Topic.QUEUES in changes.keys or Topic.NODE in changes.keys:
            self._quotas = None
        reports, claims = self._delegated.reports, self._cache.claims
        if not (reports or (self._cache.idle.by_owner and self._cache.settings.delegates)):
            self._figures, self.due_at = {}, None
            return
        before = {id: _columns(claims[id]) for id in touched if id in reports}
        for id in sorted(before):
            self._delegated.update_row(claims[id])
        changed = {id for id, old in before.items() if _columns(claims[id]) != old}
        writes.moved += [claims[id] for id in sorted(changed)]
        if before or writes.released or self._quotas is None:
            changed |= self._charge_quotas()
        evicted = self._preempt(writes) | {id for id in before if claims[id].eviction}
        for id in evicted:
            self._delegated.update_row(claims[id])
        writes.claims += [claims[id] for id in sorted(changed | evicted)]

    def amend_figures(self, queue: str, figures: QueueFigures) -> QueueFigures:
        counts = self._figures.get(queue, Counter())
        figures["usedGpus"] += counts["used"]
        figures["borrowedGpus"] += counts["borrowed"]
        figures["pending"] += counts["pending"]
        if self._cache.settings.delegates:  # Kueue guarantees no cells, so none can be short
            figures["shortfallGpus"] = None
        return figures

    def _nominal_quotas(self) -> Quotas:
        if self._quotas is None:
            statuses = self._cache.engine.queue_statuses().items()
            self._quotas = {name: dict(status.quota_by_model) for name, status in statuses}
        return self._quotas

    def _charge_quotas(self) -> set[str]:
        """The oldest work is within the quota, and the rest borrows. Returns those that changed."""
        left = defaultdict(Counter, {n: Counter(of) for n, of in self._nominal_quotas().items()})
        self._figures, changed = defaultdict(Counter), set()
        for id, report in self._delegated.reports.items():
            queue = self._cache.claims[id].demand["queue"]
            self._figures[queue]["pending"] += report.admitted_at is None
        for claim in self._delegated.admitted():
            queue = claim.demand["queue"]
            model = self._delegated.model_of(claim, [m for m, _ in left[queue].most_common(1)])
            within = claim.gpus <= left[queue][model]
            left[queue][model] -= claim.gpus * within
            self._figures[queue]["used" if within else "borrowed"] += claim.gpus
            if claim.guaranteed != within:
                claim.guaranteed = within
                changed.add(str(claim.uid))
        return changed

    def _preempt(self, writes: CycleWrites) -> set[str]:
        """Search for victims, unless it is too soon. Returns the delegated claims among them."""
        if self._cache.pause:
            self.due_at = None
            return set()
        if self._next_search and writes.now < self._next_search:
            self.due_at = self._next_search
            return set()
        preemptor = Preemptor(self._cache, self._delegated, self._nominal_quotas(), writes)
        victims = preemptor.run()
        self._next_search = writes.now + _SEARCH_EVERY
        self.due_at = preemptor.next_search(self._next_search)
        delegated = victims & self._delegated.reports.keys()
        if (victims - delegated) & self._cache.claims.keys():
            self.due_at = (
                writes.now
            )  # the next cycle writes the rows of those that the engine placed
        return delegated


def _columns(claim: Claim) -> list[object]:
    return [getattr(claim, column) for column in SCHEDULERS_COLUMNS if column != "eviction"]
