"""Tells the engine of pods that no claim accounts for: what they occupy and what they want."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q

from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.cluster.labels import HIVED_ENABLE, POD_SET
from controlplane.cluster.models import Pod
from controlplane.foundation.conditions import find_condition
from scheduling.engine import ClaimKind, ClaimSpec, Engine, ForeignPod
from scheduling.foreign import foreign_pods, unfinished_pods
from scheduling.plugins import PLUGINS
from scheduling.pod_sets import pod_set_of, split_requests, with_traits

# No change announces the end of an orphan if its workload has a claim on that node by then.
_RECHECK_ORPHANS = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class _Occupant:
    title: str
    usage: tuple[ForeignPod, ...]


class UnmanagedPods:
    """Each pod is its own owner, named namespace/name, unless `set_owners` has given it one."""

    def __init__(self, engine: Engine, now: datetime) -> None:
        self._engine = engine
        self._occupants: dict[str, _Occupant] = {}  # by pod uid
        self.owners: Mapping[str, str] = {}  # by pod uid
        self._pods_of: dict[str, set[str]] = defaultdict(set)
        self.demands: dict[str, str] = {}  # the uids and titles of unschedulable GPU pods
        self._orphans: set[str] = set()  # the occupants that carry this installation's id
        self._recheck_at = now + _RECHECK_ORPHANS

    @property
    def due_at(self) -> datetime | None:
        return self._recheck_at if self._orphans else None

    def load(self) -> None:
        by_index = Q(requests__has_key=HIVED_ENABLE)  # only their annotations are read
        self._update(foreign_pods().exclude(by_index).defer("annotations").iterator(), ())
        self._update(foreign_pods().filter(by_index).iterator(), ())

    def refresh(self, uids: Collection[str]) -> None:
        self._update(foreign_pods().filter(uid__in=uids), uids)

    def find_orphans(self, holders: Collection[object], evicted: Collection[object]) -> None:
        """Count the pods that outlive their claim, as those on a lost node do.

        Those of `evicted` holders are still leaving, so their preemptor keeps its reservation.
        """
        # There seldom are any, and this query is much the cheaper of the two.
        if not unfinished_pods().filter(workload_uid__in=holders).exists():
            return
        pods = list(foreign_pods().filter(workload_uid__in=holders))
        self._update(pods, ())
        for pod in pods:
            if pod.workload_uid in evicted and POD_SET in pod.labels:
                self._engine.stop(self._owner(pod.uid))

    def recheck_orphans(self, now: datetime) -> None:
        if self._orphans and now >= self._recheck_at:
            self.refresh(set(self._orphans))
            self._recheck_at = now + _RECHECK_ORPHANS

    def cancel_reservation(self, uid: str) -> None:
        """Free the room that is reserved for an unschedulable pod, if this is one."""
        if uid in self.demands:
            self._engine.release(uid)
            self.refresh([uid])

    def set_owners(self, owners: Mapping[str, str]) -> None:
        """Group pods, by uid, under the owners with which they would be evicted."""
        moved = {uid for uid, _ in owners.items() ^ self.owners.items()} & self._occupants.keys()
        changed = {self._leave(uid) for uid in moved}
        self.owners = owners
        self._tell_engine(changed | {self._join(uid) for uid in moved})

    def any_left(self, uids: Iterable[str]) -> bool:
        return any(uid in self._occupants for uid in uids)

    def _update(self, pods: Iterable[Pod], asked: Iterable[str]) -> None:
        gone = set(asked)
        owners = set()
        for pod in pods:
            gone.discard(pod.uid)
            self._set_demand(pod.uid, _demand(pod))
            owners |= self._set_occupant(pod.uid, _occupant(pod))
            if pod.workload_uid:
                self._orphans.add(pod.uid)
        for uid in gone:
            self._set_demand(uid, None)
            owners |= self._set_occupant(uid, None)
        self._orphans -= gone
        self._tell_engine(owners)

    def _set_demand(self, uid: str, demand: ClaimSpec | None) -> None:
        if demand:
            self.demands[uid] = demand.name
            self._engine.submit(demand)
        elif self.demands.pop(uid, None):
            self._engine.release(uid)

    def _set_occupant(self, uid: str, occupant: _Occupant | None) -> set[str]:
        """Returns the owners whose pods have changed."""
        if self._occupants.get(uid) == occupant:
            return set()
        owners = set()
        if uid in self._occupants:
            owners.add(self._leave(uid))
            del self._occupants[uid]
        if occupant:
            self._occupants[uid] = occupant
            owners.add(self._join(uid))
        return owners

    def _owner(self, uid: str) -> str:
        return self.owners.get(uid) or self._occupants[uid].title

    def _join(self, uid: str) -> str:
        self._pods_of[self._owner(uid)].add(uid)
        return self._owner(uid)

    def _leave(self, uid: str) -> str:
        self._pods_of[self._owner(uid)].remove(uid)
        return self._owner(uid)

    def _tell_engine(self, owners: set[str]) -> None:
        # Emptied owners first, so that a pod that moves is never counted twice.
        for owner in sorted(owners, key=lambda owner: (bool(self._pods_of[owner]), owner)):
            uids = sorted(self._pods_of[owner])
            usage = [part for uid in uids for part in self._occupants[uid].usage]
            self._engine.set_foreign(owner, usage)
            if not uids:
                del self._pods_of[owner]


def _occupant(pod: Pod) -> _Occupant | None:
    if not pod.node_name:
        return None
    gpus, others = split_requests(pod)
    if held := next(filter(None, (plugin.gpus_of(pod) for plugin in PLUGINS)), None):
        use = ForeignPod(pod.node_name, held[0], "", others, by_index=True, devices=held[1])
        return _Occupant(str(pod), (with_traits(use, pod),))
    cards = [ForeignPod(pod.node_name, count, name, pods=0) for name, count in gpus.items()]
    first = cards[0] if cards else ForeignPod(pod.node_name)
    whole = ForeignPod(pod.node_name, first.gpus, first.resource, others)
    return _Occupant(str(pod), (with_traits(whole, pod), *cards[1:]))


def _demand(pod: Pod) -> ClaimSpec | None:
    """What a GPU pod asks for, once kube-scheduler has said that it does not fit."""
    scheduled = find_condition(pod.status.get("conditions") or [], "PodScheduled") or {}
    gpus = gpu_requests(pod.requests)
    if pod.node_name or pod.deleting_at or not gpus or scheduled.get("reason") != "Unschedulable":
        return None
    return ClaimSpec(
        id=pod.uid,
        pod_sets=(pod_set_of(pod),),
        kind=ClaimKind.DEMAND,
        name=str(pod),
        namespace=pod.namespace,
        pods_exist=True,
        queued_at=pod.created_at.timestamp(),
    )
