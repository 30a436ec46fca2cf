"""Everyone who holds or wants GPUs now, each with its GpuWorkload and its pods."""

import logging
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.db.models import Q, QuerySet

from controlplane.cluster import labels
from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import Unreachable
from controlplane.cluster.models import Pod
from controlplane.foundation.conditions import find_condition
from controlplane.foundation.queries import in_batches, read_rows, update_rows
from controlplane.foundation.schema import API_VERSION, Json
from scheduling.hived.gangs.holdings import holdings, seated
from workloads.models import Workload
from workloads.phases import Phase
from workloads.utilization.columns import OwnerReference
from workloads.utilization.idle.judging import GpuPod
from workloads.utilization.idle.policy import idle_annotations
from workloads.utilization.models import GpuWorkload
from workloads.utilization.owners import NOT_OURS, Root, find_root, read_again, reference_to

logger = logging.getLogger(__name__)

MOST_LOOKUPS = 200  # of new owners, and again of known ones, in one cycle
COLUMNS = [field.name for field in GpuWorkload._meta.concrete_fields]
_THREADS = 8
_MOST_LOST = 20_000  # of our pods with no workload, as after a restore; a query takes no more
_DORMANT_DELAY = timedelta(minutes=10)
_WORKLOAD_COLUMNS = (
    *("uid", "name", "namespace", "queue_name", "owner__username", "annotations", "spec__idle"),
    *("type", "gpus", "phase", "guaranteed", "internal", "finished_at", "stop", "utilization"),
    "id",
)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


@dataclass(slots=True)
class Holder:
    row: GpuWorkload
    stored: Json  # the row as the database has it; empty if it is new
    workload: Json | None = None  # some columns of its Workload, while there is one
    pods: list[GpuPod] = field(default_factory=list)


class UsageSnapshot:
    def __init__(self, kube: Kube, now: datetime) -> None:
        self.holders: dict[str, Holder] = {}
        self.unowned: list[GpuPod] = []  # foreign pods whose controllers are yet to be followed
        self._kube, self._now = kube, now
        self._unreachable = False

    def take(self) -> None:
        live = Pod.objects.filter(gpus__gt=0).exclude(phase__in=["Succeeded", "Failed"])
        ours = read_rows(live.exclude(workload_uid=None), *_POD_COLUMNS, "workload_uid")
        self._load({pod["workload_uid"] for pod in ours})
        lost = []
        for pod in ours:
            if holder := self.holders.get(str(pod["workload_uid"])):
                holder.pods.append(_gpu_pod(pod))
            else:
                lost.append(pod["uid"])
        foreign = live.filter(Q(workload_uid=None, adoption_key="") | Q(uid__in=lost[:_MOST_LOST]))
        self._place_foreign(read_rows(foreign, *_POD_COLUMNS, *_FOREIGN_COLUMNS) + _hived_pods())
        self._read_roots_again()

    def _load(self, with_pods: set[UUID]) -> None:
        wanting = Workload.objects.unfinished().filter(gpus__gt=0)
        queued = dict(wanting.filter(phase=Phase.PENDING).values_list("uid", "utilization"))
        # A long queue costs only its uids: what waited last time and still does is left alone.
        rows, waiting = GpuWorkload.objects.live(), Q(phase=GpuWorkload.Phase.PENDING_GPU)
        waited = dict(rows.filter(waiting).values_list("uid", "workload_uid"))
        skipped = {
            uid for uid in waited.values() if uid in queued and queued[uid] is None
        } - with_pods
        moved = [uid for uid, workload_uid in waited.items() if workload_uid not in skipped]
        for some in [~waiting, *(Q(uid__in=uids) for uids in in_batches(moved))]:
            for stored in read_rows(rows.filter(some), *COLUMNS):
                row = GpuWorkload.from_db(rows.db, COLUMNS, list(stored.values()))
                self.holders[row.uid] = Holder(row, stored)

        found = self._adopt_all(wanting.exclude(phase=Phase.PENDING))
        # By uid, so that one whose phase changed between two queries is not taken for gone.
        known = {holder.row.workload_uid for holder in self.holders.values()}
        others = (queued.keys() | with_pods | known) - skipped - found - {None}
        for uids in in_batches(list(others)):
            self._adopt_all(Workload.objects.filter(uid__in=uids))
        for holder in self.holders.values():
            if holder.row.workload_uid and holder.workload is None:
                holder.row.root_gone = True

    def _adopt_all(self, workloads: QuerySet[Workload]) -> set[UUID]:
        found = read_rows(workloads, *_WORKLOAD_COLUMNS)
        for workload in found:
            self._adopt(workload)
        return {workload["uid"] for workload in found}

    def _adopt(self, workload: Json) -> None:
        uid = str(workload["uid"])
        root = reference_to(API_VERSION, "Workload", workload["name"], uid)
        holder = self._holder(workload["namespace"], [root])
        holder.workload, row = workload, holder.row
        row.workload_uid, row.root_gone = workload["uid"], workload["finished_at"] is not None
        row.queue, row.user = workload["queue_name"], workload["owner__username"] or ""
        row.annotations = idle_annotations(workload["annotations"])
        row.protected = "It tests the hardware." if workload["internal"] else ""

    def _holder(self, namespace: str, chain: list[OwnerReference]) -> Holder:
        root = chain[-1]
        if root["uid"] not in self.holders:
            name = f"{root['kind'].lower()[:63]}-{root['name'][:253]}-{root['uid'][:8]}"
            row = GpuWorkload(root["uid"], name, namespace, chain, created_at=self._now)
            self.holders[row.uid] = Holder(row, {})
        return self.holders[root["uid"]]

    def _place_foreign(self, pods: list[Json]) -> None:
        unresolved = [pod for pod in pods if pod["owner_uid"] not in self.holders]
        self._resolve(unresolved)
        for pod in pods:
            holder = self.holders.get(pod["owner_uid"])
            (holder.pods if holder else self.unowned).append(_gpu_pod(pod))
            if holder and holder.row.uid == pod["uid"]:
                holder.row.annotations = idle_annotations(pod["annotations"])
            if holder and labels.INSTALLATION in pod["labels"]:
                holder.row.protected = NOT_OURS

    def _resolve(self, pods: list[Json]) -> None:
        lookups = {
            key: partial(find_root, self._kube, pod["namespace"], pod["controller"])
            for pod in pods
            if (key := _controller_key(pod))
        }
        roots = self._ask(lookups)
        resolved = []
        for pod in pods:
            key = _controller_key(pod)
            if key and key not in roots:
                continue
            itself = reference_to("v1", "Pod", pod["name"], pod["uid"])
            root = roots[key] if key else None
            if root is None or self._is_anothers(root, pod["namespace"]):
                root = Root([itself])
            self._refresh(self._holder(pod["namespace"], root.chain).row, root)
            pod["owner_uid"] = root.chain[-1]["uid"]
            resolved.append({"uid": pod["uid"], "owner_uid": pod["owner_uid"]})
        update_rows(Pod, resolved)

    def _is_anothers(self, root: Root, namespace: str) -> bool:
        """A reference that we may not follow can name any uid at all."""
        known = self.holders.get(root.chain[-1]["uid"])
        return known is not None and bool(
            known.row.workload_uid or known.row.namespace != namespace
        )

    def _read_roots_again(self) -> None:
        """Owners opt in, opt out and go at any time. The longest unread come first."""
        due = []
        for holder in self.holders.values():
            row = holder.row
            if row.workload_uid or row.checked_at == self._now:
                continue
            if (row.root["apiVersion"], row.root["kind"]) == ("v1", "Pod") and (
                holder.pods == [] or holder.pods[0].uid == row.uid
            ):
                row.root_gone = not holder.pods  # the watcher keeps a bare pod current
            elif not row.root_gone:
                due.append(row)
        # Finished Jobs can far outnumber the rest, and matter less.
        due.sort(
            key=lambda row: (row.checked_at or row.created_at) + _DORMANT_DELAY * (not row.gpus)
        )
        lookups = {
            row.uid: partial(read_again, self._kube, row.namespace, row.chain) for row in due
        }
        for uid, root in self._ask(lookups).items():
            self._refresh(self.holders[uid].row, root)

    def _refresh(self, row: GpuWorkload, root: Root) -> None:
        row.checked_at, row.root_gone = self._now, root.gone
        if not root.gone:
            row.chain, row.annotations = root.chain, root.annotations
            row.protected = NOT_OURS if row.protected == NOT_OURS else root.protected

    def _ask(self, lookups: Mapping[K, Callable[[], V]]) -> dict[K, V]:
        """As many answers as the cluster gives. The rest are asked for again next time."""
        answers: dict[K, V] = {}

        def ask(key: K) -> None:
            try:
                if not self._unreachable:
                    answers[key] = lookups[key]()
            except Unreachable as error:
                self._unreachable = not self._kube.is_reachable()
                logger.warning("Cannot follow a GPU pod's owners: %s", error)

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(ask, list(lookups)[:MOST_LOOKUPS]))
        return answers


_POD_COLUMNS = (
    "uid",
    "namespace",
    "name",
    "node_name",
    "requests",
    "phase",
    "bound_at",
    "deleting_at",
)
_FOREIGN_COLUMNS = ("owner_uid", "controller", "annotations", "labels", "unschedulable", "status")


def _hived_pods() -> list[Json]:
    held = holdings()
    bound = Pod.objects.filter(uid__in=seated().values("uid"), gpus=0).exclude(node_name="")
    pods = read_rows(bound, *_POD_COLUMNS, *_FOREIGN_COLUMNS) if held else []
    return [pod | {"holding": held[pod["uid"]]} for pod in pods if pod["uid"] in held]


def _controller_key(pod: Json) -> tuple[str, str] | None:
    return pod["controller"] and (pod["namespace"], pod["controller"]["uid"])


def _refusal(status: Json) -> str:
    condition = find_condition(status["conditions"], "PodScheduled") or {}
    return str(condition.get("message", ""))


def _gpu_pod(pod: Json) -> GpuPod:
    gpus = gpu_requests(pod["requests"])
    refusal = _refusal(pod["status"]) if pod.get("unschedulable") else ""
    found = GpuPod(
        pod["uid"],
        pod["namespace"],
        pod["name"],
        pod["node_name"],
        gpus,
        running=pod["phase"] == "Running",
        bound_at=pod["bound_at"],
        deleting=pod["deleting_at"] is not None,
        lacks_gpus=bool(refusal) and any(f"Insufficient {name}" in refusal for name in gpus),
    )
    if holding := pod.get("holding"):
        found.gpus, found.indices = {holding.resource: len(holding.devices)}, holding.devices
        found.queue, found.guaranteed = holding.queue, holding.guaranteed
    return found
