"""The scheduler's copy of the database, kept in an engine. It only reads, so previews use it."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from controlplane.cluster.heartbeats import inventory_ready
from controlplane.cluster.installation import current_settings
from controlplane.cluster.models import NodeProblem
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.collector import collector_paused
from controlplane.foundation.queries import iterate, prepared
from scheduling.engine import Config, Engine
from scheduling.hardware import read_hardware
from scheduling.inbox import ChangeBatch, Topic
from scheduling.models import QUEUE_ORDER, Claim, Queue
from scheduling.plugins import Plugin, create_plugins
from scheduling.scheduler.claim_cache import ClaimCache
from scheduling.scheduler.commit import Unsaved
from scheduling.scheduler.idle_candidates import IdleCandidates
from scheduling.scheduler.namespaces import Namespaces
from scheduling.scheduler.owner_evictions import OwnerEvictions
from scheduling.scheduler.unmanaged_pods import UnmanagedPods
from scheduling.specs import QueueSpec
from scheduling.translate import engine_queue


class Outdated(Exception):
    """Something has changed that needs a new engine."""


class Cache:
    @collector_paused()
    def __init__(
        self,
        now: datetime,
        keep_alive: Callable[[], None] = lambda: None,
        claims: QuerySet[Claim] | None = None,
        plugins: Sequence[Plugin] | None = None,
    ) -> None:
        """Load everything. `keep_alive` is called often, however long that takes."""
        self.settings = current_settings()
        self.listed = inventory_ready()
        self.hardware = read_hardware()
        self.config = _config(self.settings, self.hardware.level_labels)
        self.engine = Engine(self.config)
        self.plugins = create_plugins() if plugins is None else plugins
        self.unsaved = Unsaved()
        self.queues: dict[str, QueueSpec] = {}
        self.drains: list[NodeProblem] = []  # soonest first
        self.claims = ClaimCache(self.engine, self.plugins, self.unsaved)
        self.unmanaged_pods = UnmanagedPods(self.engine, now)
        self.namespaces = Namespaces(self.engine, self.claims, self.claims.held_by)
        self.idle = IdleCandidates(self.engine, self.claims)
        self.owner_evictions = OwnerEvictions(self.engine, self.claims, self.unmanaged_pods)
        for plugin in self.plugins:
            plugin.attach(self)

        for node in self.hardware.nodes.values():
            self.engine.set_node(node)
        self._load_drains()
        self._load_queues()
        keep_alive()
        self.unmanaged_pods.load()
        rows = Claim.objects.all() if claims is None else claims
        # All are read first: SQLite refuses `keep_alive`'s write while an older read is open.
        for claim in list(iterate(rows.select_related("eviction").order_by(*QUEUE_ORDER))):
            self.claims.add(claim)
            keep_alive()
        for claim in self.claims.values():
            self.claims.requeue_if_vacated(claim)
        self.namespaces.load()
        self.namespaces.publish()
        self._load_idle(now)

    @property
    def pause(self) -> tuple[str, str] | None:
        """The reason and the message, while nothing may be placed or evicted."""
        if self.settings.observing:
            return "ObserveMode", "Cellwright only observes. Set the mode to manage to start work."
        if not self.listed:
            return "ClusterNotListed", "Cellwright has not yet been able to list the cluster."
        return None

    def load_changes(self, changes: ChangeBatch, now: datetime) -> None:
        """Read again the rows that the changes name. Raises Outdated."""
        if Topic.SETTINGS in changes.keys:
            self._load_settings()
        if Topic.NODE in changes.keys:
            self._load_nodes(changes.keys[Topic.NODE])
        if Topic.QUEUES in changes.keys:
            self._load_queues()
        if Topic.CLAIM in changes.keys:
            self._load_claims(changes.keys[Topic.CLAIM])
        if Topic.POD in changes.keys:
            self.unmanaged_pods.refresh(changes.keys[Topic.POD])
            self.namespaces.refresh_pods(changes.keys[Topic.POD])
        if Topic.NAMESPACE in changes.keys:
            self.namespaces.refresh(changes.keys[Topic.NAMESPACE])
        self.namespaces.publish()
        if Topic.IDLE in changes.keys or self.idle.any_expired(now):
            self._load_idle(now)
        self.unsaved.finished += self.owner_evictions.pop_finished()
        self.unmanaged_pods.recheck_orphans(now)

    def title_of(self, id: str) -> str:
        """The namespace and name behind one of the engine's ids."""
        known = self.claims.get(id) or self.idle.by_owner.get(id)
        return known.title if known else self.unmanaged_pods.demands.get(id, id)

    def _load_settings(self) -> None:
        settings = current_settings()
        config = _config(settings, self.hardware.level_labels)
        if settings.observing != self.settings.observing or config != self.config:
            raise Outdated
        self.settings = settings

    def _load_nodes(self, names: set[str]) -> None:
        changed = read_hardware(names)
        if not changed.level_labels.items() <= self.hardware.level_labels.items():
            raise Outdated
        for name in sorted(names):
            if node := changed.nodes.get(name):
                self.hardware.nodes[name] = node
                self.engine.set_node(node)
            elif self.hardware.nodes.pop(name, None):
                self.engine.remove_node(name)
        self._load_drains()

    def _load_drains(self) -> None:
        self.drains = list(NodeProblem.objects.exclude(drain_at=None).order_by("drain_at"))

    def _load_queues(self) -> None:
        self.queues = {queue.name: queue.settings for queue in Queue.objects.oldest_first()}
        self.engine.set_queues(engine_queue(name, spec) for name, spec in self.queues.items())
        self.claims.set_lazy_queues({n for n, spec in self.queues.items() if spec.lazy_preemption})

    def _load_claims(self, ids: Collection[str]) -> None:
        rows = {str(claim.uid): claim for claim in _claims([UUID(id) for id in ids])}
        # The change that announces a claim's queue may be in the next batch.
        if any(row.queue_id and row.demand["queue"] not in self.queues for row in rows.values()):
            self._load_queues()
        vacated, evicted = set(), set()  # holders
        for id in sorted(ids):
            known, row = self.claims.get(id), rows.get(id)
            if known and known.slots and (row is None or row.vacated == known.placements):
                vacated.add(known.holder)
                if known.eviction:
                    evicted.add(known.holder)
            for claim in filter(None, (known, row)):
                self.namespaces.note_claim(claim)
            if known and row:
                self.claims.change(known, row)
            elif row:
                self.claims.add(row)
            elif known:
                self.claims.release(known)
        if vacated:
            self.unmanaged_pods.find_orphans(vacated, evicted)

    def _load_idle(self, now: datetime) -> None:
        self.idle.load(now)
        self.owner_evictions.load()
        # The engine must know each foreign owner's pods before it is told more about that owner.
        self.unmanaged_pods.set_owners(self.idle.pod_owners() | self.owner_evictions.pod_owners())
        self.idle.tell_engine()
        self.owner_evictions.tell_engine()


@prepared
def _claims(uids: list[UUID]) -> QuerySet[Claim]:
    return Claim.objects.filter(pk__in=uids)


def _config(settings: SettingsSpec, level_labels: dict[str, str]) -> Config:
    return Config(
        starvation_seconds=settings.scheduling.starvation_timeout.total_seconds(),
        overdue_wait_seconds=settings.scheduling.pending_threshold_for_preemption.total_seconds(),
        level_labels=level_labels,
    )
