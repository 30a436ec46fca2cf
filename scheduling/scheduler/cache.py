"""An engine that mirrors the database. It only reads, so previews use it too."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from controlplane.cluster.heartbeats import inventory_ready
from controlplane.cluster.installation import current_settings
from controlplane.cluster.models import NodeProblem
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.collector import collector_paused
from controlplane.foundation.queries import iterate, prepared
from scheduling.engine import ClaimSpec, ClaimState, Config, Engine, Phase, from_json
from scheduling.hardware import read_hardware
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs.holdings import groups_within, seated
from scheduling.inbox import ChangeBatch, Topic
from scheduling.kueue.delegation import Delegated
from scheduling.models import LINE_ORDER, Claim, IdleOffer, Preemption, Queue
from scheduling.scheduler.namespaces import Namespaces
from scheduling.scheduler.unmanaged_pods import UnmanagedPods
from scheduling.specs import QueueSpec
from scheduling.translate import engine_queue

RUNNING = (Phase.PLACED, Phase.STOPPING)
DRAIN_REASONS = (Preemption.Reason.DRAIN, Preemption.Reason.HARDWARE_FAULT)
_HOLDERS_COLUMNS = ("demand", "gpus", "priority", "vacated", "keep_nodes", "delegation")


class Outdated(Exception):
    """Something has changed that only a new engine can take in."""


@dataclass(slots=True)
class Unsaved:
    """What taking in changes has left to be written."""

    touched: set[str] = field(default_factory=set)  # claim ids
    released: list[Claim] = field(default_factory=list)
    finished: list[int] = field(default_factory=list)  # the keys of Preemptions


class Cache:
    @collector_paused()
    def __init__(
        self,
        now: datetime,
        keep_alive: Callable[[], None] = lambda: None,
        claims: QuerySet[Claim] | None = None,
    ) -> None:
        """Rebuild from the database. `keep_alive` is called often, however long that takes."""
        self.settings = current_settings()
        self.listed = inventory_ready()
        self.hardware = read_hardware()
        self.config = _config(self.settings, self.hardware.level_labels)
        self.engine = Engine(self.config)
        self.unmanaged_pods = UnmanagedPods(self.engine)
        self.queues: dict[str, QueueSpec] = {}
        self.claims: dict[str, Claim] = {}
        self.namespaces = Namespaces(self.engine, self.claims, self._claims_held_by)
        self.delegated = Delegated(self.engine, self.hardware, self.claims)
        self.offers: dict[str, IdleOffer] = {}
        self.offer_on: dict[str, IdleOffer] = {}  # by the engine's id of each possible victim
        self.drains: list[NodeProblem] = []  # soonest first
        self.unsaved = Unsaved()
        self._claims_of: dict[str, set[str]] = defaultdict(set)  # by holder
        self._idle: dict[str, tuple[float, bool]] = {}  # as the engine was last told
        self._watched: list[Preemption] = []  # under way, with no claim whose end closes them

        for node in self.hardware.nodes.values():
            self.engine.set_node(node)
        self._read_drains()
        self._read_queues()
        keep_alive()
        self.unmanaged_pods.load()
        rows = Claim.objects.all() if claims is None else claims
        # All are read first: SQLite refuses `keep_alive`'s write while an older read is open.
        for claim in list(iterate(rows.select_related("eviction").order_by(*LINE_ORDER))):
            self._add(claim)
            keep_alive()
        for claim in self.claims.values():
            self._requeue_if_vacated(claim)
        self.namespaces.load()
        self.namespaces.publish()
        self._read_idle(now)

    @property
    def pause(self) -> tuple[str, str] | None:
        """The reason and the sentence, while nothing may be decided."""
        if self.settings.observing:
            return "ObserveMode", "Cellwright only observes. Set the mode to manage to start work."
        if not self.listed:
            return "ClusterNotListed", "Cellwright has not yet been able to list the cluster."
        return None

    def take_in(self, changes: ChangeBatch, now: datetime) -> None:
        """Read again whatever the mail names. Raises Outdated."""
        if Topic.SETTINGS in changes.keys:
            self._read_settings()
        if Topic.NODE in changes.keys:
            self._read_nodes(changes.keys[Topic.NODE])
        if Topic.QUEUES in changes.keys:
            self._read_queues()
        if Topic.CLAIM in changes.keys:
            self._read_claims(changes.keys[Topic.CLAIM])
        if Topic.POD in changes.keys:
            self.unmanaged_pods.refresh(changes.keys[Topic.POD])
            self.namespaces.refresh_pods(changes.keys[Topic.POD])
        if Topic.NAMESPACE in changes.keys:
            self.namespaces.refresh(changes.keys[Topic.NAMESPACE])
        self.namespaces.publish()
        if Topic.IDLE in changes.keys or any(o.expires_at <= now for o in self.offers.values()):
            self._read_idle(now)
        self._close_watched()

    def holder_of(self, id: str) -> str:
        """The public id behind one of the engine's."""
        return str(self.claims[id].holder) if id in self.claims else id

    def title_of(self, id: str) -> str:
        known = self.claims.get(id) or self.offers.get(id)
        return known.title if known else self.unmanaged_pods.demands.get(id, id)

    def watch(self, preemption: Preemption) -> None:
        self._watched.append(preemption)

    def _claims_held_by(self, holder: str) -> list[Claim]:
        return [self.claims[id] for id in self._claims_of.get(holder, ())]

    def _read_settings(self) -> None:
        settings = current_settings()
        config = _config(settings, self.hardware.level_labels)
        if settings.observing != self.settings.observing or config != self.config:
            raise Outdated
        if current_config() is not self.hardware.hived:
            raise Outdated
        self.settings = settings

    def _read_nodes(self, names: set[str]) -> None:
        changed = read_hardware(names)
        if not changed.level_labels.items() <= self.hardware.level_labels.items():
            raise Outdated
        for name in sorted(names):
            if node := changed.nodes.get(name):
                self.hardware.nodes[name] = node
                self.engine.set_node(node)
            elif self.hardware.nodes.pop(name, None):
                self.engine.remove_node(name)
        self._read_drains()

    def _read_drains(self) -> None:
        self.drains = list(NodeProblem.objects.exclude(drain_at=None).order_by("drain_at"))

    def _read_queues(self) -> None:
        was_lazy = self._lazy_queues()
        self.queues = {queue.name: queue.settings for queue in Queue.objects.oldest_first()}
        self.engine.set_queues(engine_queue(name, spec) for name, spec in self.queues.items())
        if switched := was_lazy ^ self._lazy_queues():
            for claim in self.claims.values():
                if claim.demand["queue"] in switched and not claim.delegation:
                    self.engine.submit(self.with_policy(claim.spec))

    def _lazy_queues(self) -> set[str]:
        return {name for name, spec in self.queues.items() if spec.lazy_preemption}

    def with_policy(self, claim: ClaimSpec) -> ClaimSpec:
        queue = self.queues.get(claim.queue)
        return replace(claim, lazy_preemption=True) if queue and queue.lazy_preemption else claim

    def _read_claims(self, ids: Collection[str]) -> None:
        rows = {str(claim.uid): claim for claim in _claims([UUID(id) for id in ids])}
        # Its queue's own message may be in the next batch of mail.
        if any(row.queue_id and row.demand["queue"] not in self.queues for row in rows.values()):
            self._read_queues()
        left, evicted = set(), set()
        for id in sorted(ids):
            known, row = self.claims.get(id), rows.get(id)
            if known and known.slots and (row is None or row.vacated == known.placements):
                left.add(known.holder)
                if known.eviction:
                    evicted.add(known.holder)
            for claim in filter(None, (known, row)):
                self.namespaces.note_claim(claim)
            if known and row:
                self._change(known, row)
            elif row:
                self._add(row)
            elif known:
                self._release(known)
        if left:
            self.unmanaged_pods.find_orphans(left, evicted)

    def _add(self, claim: Claim) -> None:
        id = str(claim.uid)
        self.claims[id] = claim
        self._claims_of[str(claim.holder)].add(id)
        if claim.delegation:
            self.delegated.take(claim)
        elif claim.booking:
            self.engine.restore(self.with_policy(claim.spec), from_json(claim.booking, ClaimState))
        else:
            self.engine.submit(self.with_policy(claim.spec))
        self.unsaved.touched.add(id)

    def _change(self, claim: Claim, row: Claim) -> None:
        for column in _HOLDERS_COLUMNS:
            setattr(claim, column, getattr(row, column))
        if claim.delegation:
            self.delegated.take(claim)
        else:
            self.engine.submit(self.with_policy(claim.spec))
        self._requeue_if_vacated(claim)
        self.unsaved.touched.add(str(claim.uid))

    def _requeue_if_vacated(self, claim: Claim) -> None:
        id = str(claim.uid)
        # Not `engine.state`, which after each `restore` would lay out the whole cluster again.
        if claim.booking.get("phase") in RUNNING and claim.vacated == claim.placements:
            drained = claim.eviction is not None and claim.eviction.reason in DRAIN_REASONS
            self._end_placement(claim)
            self.engine.requeue(id, restart=claim.keep_nodes or drained)
            # Only now does it take the pod sets of a demand that changed while it ran.
            self.engine.submit(self.with_policy(claim.spec))

    def _release(self, claim: Claim) -> None:
        id, holder = str(claim.uid), str(claim.holder)
        self._end_placement(claim)
        self.engine.release(id)
        self.delegated.drop(id)
        del self.claims[id]
        self._claims_of[holder].remove(id)
        if not self._claims_of[holder]:
            del self._claims_of[holder]
        self.unsaved.released.append(claim)

    def _end_placement(self, claim: Claim) -> None:
        if self._idle.pop(str(claim.uid), None):
            self.engine.set_idle(str(claim.uid), None)
        if claim.eviction:
            self.unsaved.finished.append(claim.eviction.pk)
            claim.eviction = None

    def _read_idle(self, now: datetime) -> None:
        self.offers = IdleOffer.objects.filter(expires_at__gt=now).in_bulk()
        self._read_watched()
        leaving = {uid: each.victim for each in self._watched for uid in each.foreign_pods}
        offered = {uid: offer.owner for offer in self.offers.values() for uid in offer.pods}
        self.unmanaged_pods.adopt(offered | leaving)
        self.offer_on = {id: o for o in self.offers.values() for id in self._victims_in(o)}
        if self.hardware.hived:
            gangs = groups_within({owner: offer.pods for owner, offer in self.offers.items()})
            self.offer_on |= {id: self.offers[owner] for id, owner in gangs.items()}
        idle = {id: (o.since.timestamp(), o.report_only) for id, o in self.offer_on.items()}
        for id in self._idle.keys() - idle.keys():
            self.engine.set_idle(id, None)
        for id, (since, report_only) in idle.items():
            self.engine.set_idle(id, since, report_only=report_only)
        self._idle = idle
        for owner in set(leaving.values()):
            self.engine.stop(owner)

    def _victims_in(self, offer: IdleOffer) -> list[str]:
        if offer.pods:
            return [offer.owner]
        claims = self._claims_held_by(offer.owner)
        # A later attempt inherits nothing from the readings of an earlier one.
        return [
            str(claim.uid)
            for claim in claims
            if claim.vacated < claim.placements
            and claim.placed_at
            and claim.placed_at <= offer.since
        ]

    def _read_watched(self) -> None:
        of_claims = Claim.objects.exclude(eviction=None).values("eviction")
        under_way = list(Preemption.objects.under_way().exclude(pk__in=of_claims))
        for abandoned in set(self._watched) - set(under_way):
            self._drop_reservations(self._claims_of.get(abandoned.preemptor, ()))
            if abandoned.preemptor in self.unmanaged_pods.demands:
                self.engine.release(abandoned.preemptor)
                self.unmanaged_pods.refresh([abandoned.preemptor])
        self._watched = under_way

    def _drop_reservations(self, ids: Collection[str]) -> None:
        for id in ids:
            state = self.engine.state(id)
            if state and state.phase is Phase.RESERVING:
                self.engine.release(id)
                self.engine.submit(self.with_policy(self.claims[id].spec))
                self.unsaved.touched.add(id)

    def _close_watched(self) -> None:
        gone = [each for each in self._watched if not self._lingers(each)]
        self._watched = [each for each in self._watched if each not in gone]
        self.unsaved.finished += [each.pk for each in gone]

    def _lingers(self, preemption: Preemption) -> bool:
        if uids := preemption.foreign_pods:
            in_groups = self.hardware.hived and seated().filter(uid__in=uids).exists()
            return bool(in_groups) or self.unmanaged_pods.any_left(uids)
        # One with slots was the scheduler's own, and its claim is no longer there to point at it.
        return not preemption.slots and preemption.victim in self._claims_of


@prepared
def _claims(uids: list[UUID]) -> QuerySet[Claim]:
    return Claim.objects.filter(pk__in=uids)


def _config(settings: SettingsSpec, level_labels: dict[str, str]) -> Config:
    return Config(
        starvation_seconds=settings.scheduling.starvation_timeout.total_seconds(),
        overdue_wait_seconds=settings.scheduling.pending_threshold_for_preemption.total_seconds(),
        level_labels=level_labels,
    )
