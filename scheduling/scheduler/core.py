"""One pass: read the mail, tell the engine, let it decide, commit."""

import logging
import time
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from controlplane.cluster.heartbeats import inventory_ready
from scheduling import inbox
from scheduling.engine import Decisions, EvictionReason
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs.keeper import Keeper
from scheduling.idle import RATE_WINDOW, idle_evictions_left
from scheduling.kueue.accounting import KueueAccounting
from scheduling.models import Allocation, Claim
from scheduling.scheduler import evictions
from scheduling.scheduler.cache import Cache, Outdated, Unsaved
from scheduling.scheduler.claim_rows import ClaimRows
from scheduling.scheduler.commit import Batch, commit
from scheduling.scheduler.lease import TERM, LeaseLost, SchedulerLease
from scheduling.scheduler.statuses import Statuses
from scheduling.scheduler.timing import note_pass

logger = logging.getLogger(__name__)

_RENEW_SECONDS = TERM.total_seconds() / 5
# The end of a stray pod goes unannounced if its workload has a claim on that node by then.
_RECHECK_ORPHANS = timedelta(seconds=5)
_TIMER_GAP_A_CLAIM = timedelta(microseconds=200)
_LONGEST_TIMER_GAP = timedelta(seconds=3)


class Session:
    """An engine and its bookkeeping, from one rebuild to the next."""

    def __init__(self, cache: Cache, now: datetime) -> None:
        self.cache = cache
        self._rows = ClaimRows(cache, now)
        self._kueue = KueueAccounting(cache, now)
        self._statuses = Statuses(cache, now, self._kueue.amend)
        self._engine_due_at: datetime | None = now
        self._orphans_due_at = now + _RECHECK_ORPHANS
        self._budget_due_at: datetime | None = None  # when the cap on idle evictions has eased

    @property
    def due_at(self) -> datetime | None:
        """When a pass is needed even if no mail comes."""
        cache = self.cache
        timers = [self._engine_due_at, self._rows.due_at, self._statuses.due_at, self._kueue.due_at]
        if cache.drains and not cache.pause:
            timers.append(cache.drains[0].drain_at)
        if cache.unmanaged_pods.orphans:
            timers.append(self._orphans_due_at)
        if cache.offers and not cache.pause:
            timers.append(self._budget_due_at)
        return min(filter(None, timers), default=None)

    def decide(self, changes: inbox.ChangeBatch, now: datetime) -> Batch:
        cache, batch = self.cache, Batch(now, changes=changes.ids)
        cache.take_in(changes, now)
        if cache.unmanaged_pods.orphans and now >= self._orphans_due_at:
            cache.unmanaged_pods.refresh(set(cache.unmanaged_pods.orphans))
            self._orphans_due_at = now + _RECHECK_ORPHANS
        decisions = Decisions() if cache.pause else self._schedule(batch)
        self._engine_due_at = self._next_timed_pass(decisions.next_pass_at, now)

        unsaved, cache.unsaved = cache.unsaved, Unsaved()
        batch.released, batch.finished = unsaved.released, unsaved.finished
        self._rows.add_to(batch, decisions, unsaved.touched)
        for claim in batch.claims:
            cache.namespaces.note_claim(claim)
        self._kueue.add_to(batch, changes, unsaved.touched)
        if inbox.Topic.QUEUES in changes.keys:
            self._statuses.forget(now)
        elif changes.keys or batch.claims:
            self._statuses.note_change()
        self._statuses.add_to(batch)
        return batch

    def _next_timed_pass(self, wanted_at: float | None, now: datetime) -> datetime | None:
        """Thousands of claims have a stream of timers, and one pass serves those that are close."""
        if not wanted_at:
            return None
        wanted = datetime.fromtimestamp(wanted_at, UTC)
        gap = min(_TIMER_GAP_A_CLAIM * len(self.cache.claims), _LONGEST_TIMER_GAP)
        return max(wanted, now + gap) if wanted > now else wanted

    def _schedule(self, batch: Batch) -> Decisions:
        cache, now = self.cache, batch.now
        budget = idle_evictions_left(now) if cache.offers else 0
        decisions = cache.engine.schedule(now.timestamp(), max_idle_evictions=budget)
        batch.called_off += evictions.call_off(cache, decisions.resumed, now)
        batch.started += [evictions.evict(cache, each, now) for each in decisions.evictions]
        batch.started += evictions.drain_due_nodes(cache, now)
        spent = any(each.reason is EvictionReason.IDLE for each in decisions.evictions)
        if spent or budget < cache.settings.idle.max_evictions_per_minute:
            self._budget_due_at = now + RATE_WINDOW / 4
        else:
            self._budget_due_at = None
        batch.started += evictions.report(cache, decisions.reported, now)
        return decisions


class Scheduler:
    """Leads while it holds the lease, and is a standby otherwise."""

    def __init__(self) -> None:
        self.lease = SchedulerLease()
        self.session: Session | None = None
        self._keeper: Keeper | None = None  # only while there is a HiveD configuration
        self._renewed_at = 0.0

    def step(self, now: datetime | None = None) -> bool:
        """Run a pass if there is cause for one and we lead. Returns whether there was."""
        try:
            return self._step(now)
        except LeaseLost:
            logger.warning("Another scheduler has taken the lease; standing by.")
            self.session = None
            return False
        except Outdated:
            self.session = None
            return self.step(now)
        except BaseException:
            # The engine may have booked what was never stored.
            self.session = None
            raise

    def _step(self, now: datetime | None) -> bool:
        if self.session is None and not self.lease.acquire():
            return False
        self._keep_alive()
        # Mail is read before the rows that it names, so nothing that it announces is missed.
        changes = inbox.read()
        if self.session is None:
            self.session = self._rebuild(now or timezone.now())
            changes = inbox.ChangeBatch(changes.ids, {})
        elif not self.session.cache.listed and inventory_ready():
            raise Outdated
        elif self._keeper:
            changes = self._keeper.tend(changes)
        now, due_at = now or timezone.now(), self.session.due_at
        if not changes.ids and (due_at is None or due_at > now):
            return False
        began = time.monotonic()
        batch = self.session.decide(changes, now)
        decided = time.monotonic()
        if not batch.empty:
            commit(batch, self.lease)
        note_pass(batch, deciding=decided - began, committing=time.monotonic() - decided)
        if changes.full:
            inbox.WAKEUP.send()
        return True

    def _rebuild(self, now: datetime) -> Session:
        began = time.monotonic()
        config = current_config()
        self._keeper = Keeper(config, self.lease.renew) if config else None
        if self._keeper:
            self._keeper.tend_all()
        cache = Cache(now, self._keep_alive)
        if cache.hardware.hived is not config:
            raise Outdated
        # Claims that were released while no scheduler was there to see it.
        orphans = Allocation.objects.exclude(claim__in=Claim.objects.values("uid"))
        released = orphans.values_list("claim", flat=True).distinct()
        cache.unsaved.released += [
            Claim(uid=uid) for uid in released if str(uid) not in cache.claims
        ]
        logger.info(
            "Leading: read %d nodes and %d claims in %.2f s.",
            len(cache.hardware.nodes),
            len(cache.claims),
            time.monotonic() - began,
        )
        return Session(cache, now)

    def _keep_alive(self) -> None:
        if time.monotonic() - self._renewed_at > _RENEW_SECONDS:
            self.lease.renew()
            self._renewed_at = time.monotonic()
