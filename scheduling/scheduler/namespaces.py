"""Keeps the engine told of namespaces: their labels, and what is left of their ResourceQuotas.

The engine charges each claim in full, whether or not its pods exist yet. So it is told of a quota's
usage without those pods, which the quota's own status cannot tell apart.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from cluster import labels
from cluster.admission import RESOURCE_QUOTA, ResourceQuota
from cluster.admission_cache import quotas_among
from cluster.models import AdmissionObject, Namespace, Pod
from cluster.quota_usage import quota_usage
from foundation.batches import in_batches
from scheduling.engine import Engine, NamespaceQuota, NamespaceSpec, pod_usage
from scheduling.foreign import unfinished_pods
from scheduling.models import Claim

Usage = Counter[tuple[str, str]]  # by quota and entry
ClaimsOf = Callable[[str], Iterable[Claim]]  # by holder

_POD_COLUMNS = (
    "namespace",
    "workload_uid",
    "labels",
    "requests",
    "footprint",
    "adoption_key",
    "deleting_at",
)


class _PodUsage(NamedTuple):
    usage: Usage
    leaving: bool


class _Account:
    """One namespace's quotas, and its pods by the holder whose claims may cover them."""

    def __init__(self, quotas: tuple[ResourceQuota, ...], claims_of: ClaimsOf) -> None:
        self.quotas = quotas
        self.groups: dict[str, dict[str, _PodUsage]] = defaultdict(dict)
        self.stale: set[str] = set()  # groups
        self._claims_of = claims_of
        self._parts: dict[str, tuple[Usage, Usage]] = {}  # each group's part of the next two
        self._others, self._covered = Usage(), Usage()

    def counts_like(self, quotas: tuple[ResourceQuota, ...]) -> bool:
        def rules(some: tuple[ResourceQuota, ...]) -> object:
            return [(each.name, each.hard.keys(), each.scopes) for each in some]

        return rules(self.quotas) == rules(quotas)

    def usage(self, amounts: Mapping[str, int], scopes: Mapping[str, str]) -> Usage:
        covering = (quota for quota in self.quotas if quota.covers(scopes))
        return Usage({(q.name, e): amounts[e] for q in covering for e in q.hard if e in amounts})

    def specs(self) -> tuple[NamespaceQuota, ...]:
        while self.stale:
            self._sum_up(self.stale.pop())
        return tuple(map(self._spec, self.quotas))

    def _spec(self, quota: ResourceQuota) -> NamespaceQuota:
        others = Counter({entry: self._others[quota.name, entry] for entry in quota.hard})
        covered = Counter({entry: self._covered[quota.name, entry] for entry in quota.hard})
        unexplained = Counter(quota.used) - others - covered
        return NamespaceQuota(quota.name, quota.hard, quota.scopes, +others, unexplained)

    def _sum_up(self, group: str) -> None:
        others, covered = self._parts.pop(group, (Usage(), Usage()))
        self._others -= others
        self._covered -= covered
        pods = self.groups[group].values()
        if not pods:
            del self.groups[group]
            return
        charged = self._charged_to(group)
        # Kubernetes stops counting a pod that outstays its grace, so the status speaks for those.
        others = sum((pod.usage for pod in pods if not pod.leaving), Usage()) - charged
        covered = sum((pod.usage for pod in pods), Usage()) & charged
        self._parts[group] = others, covered
        self._others += others
        self._covered += covered

    def _charged_to(self, holder: str) -> Usage:
        charged = Usage()
        for claim in self._claims_of(holder):
            spec = claim.spec
            if claim.delegation or claim.vacated == claim.placements or spec.pods_exist:
                continue
            pod_sets = {pods.name: pods for pods in spec.pod_sets if spec.namespace}
            for slot in claim.slots:
                pods = pod_sets.get(slot["podSet"])
                if pods and slot["index"] not in pods.given_back:
                    amounts = pod_usage(pods, slot.get("requests", {}), slot["resource"])
                    charged.update(self.usage(amounts, pods.quota_scopes))
        return charged


class Namespaces:
    """Tell it what changed, and then call `publish`. It holds only pods that have a quota."""

    def __init__(self, engine: Engine, claims_of: ClaimsOf) -> None:
        self._engine, self._claims_of = engine, claims_of
        self._labels: dict[str, Mapping[str, str]] = {}
        self._accounts: dict[str, _Account] = {}
        self._places: dict[str, tuple[str, str]] = {}  # by pod uid, its namespace and group
        self._changed: set[str] = set()

    def load(self) -> None:
        with_quotas = AdmissionObject.objects.filter(kind=RESOURCE_QUOTA).values_list("namespace")
        names = Namespace.objects.values_list("name").union(with_quotas)
        self.refresh([name for (name,) in names])

    def refresh(self, names: Collection[str]) -> None:
        for some in in_batches(list(names)):
            marks = dict(Namespace.objects.filter(name__in=some).values_list("name", "labels"))
            rows = defaultdict(list)
            for row in AdmissionObject.objects.filter(namespace__in=some).order_by("name"):
                rows[row.namespace].append(row)
            for name in some:
                self._labels[name] = marks.get(name, {})
                self._set_quotas(name, quotas_among(rows[name]))
        self._changed.update(names)

    def refresh_pods(self, uids: Collection[str]) -> None:
        if not self._accounts:
            return
        for uid in self._places.keys() & set(uids):
            namespace, group = self._places.pop(uid)
            del self._accounts[namespace].groups[group][uid]
            self._note(namespace, group)
        for some in in_batches(list(uids)):
            self._add_pods(unfinished_pods().filter(uid__in=some).only(*_POD_COLUMNS))

    def note_claim(self, claim: Claim) -> None:
        """Its pods may no longer be covered by it."""
        namespace = claim.demand.get("namespace", "")
        if namespace in self._accounts:
            self._note(namespace, str(claim.holder))

    def publish(self) -> None:
        while self._changed:
            name = self._changed.pop()
            quotas = self._accounts[name].specs() if name in self._accounts else ()
            self._engine.set_namespace(NamespaceSpec(name, self._labels[name], quotas))
            if not (quotas or self._labels[name]):
                del self._labels[name]

    def _set_quotas(self, name: str, quotas: tuple[ResourceQuota, ...]) -> None:
        account = self._accounts.get(name)
        if account and account.counts_like(quotas):
            account.quotas = quotas
            return
        for pods in self._accounts.pop(name).groups.values() if account else ():
            for uid in pods:
                del self._places[uid]
        if quotas:
            self._accounts[name] = _Account(quotas, self._claims_of)
            self._add_pods(unfinished_pods().filter(namespace=name).only(*_POD_COLUMNS))

    def _add_pods(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            # An adopted Job's pod is not marked as its claim's until it leaves the gate.
            is_unmarked = pod.adoption_key and labels.ADOPTED_JOB in pod.labels
            if is_unmarked or (account := self._accounts.get(pod.namespace)) is None:
                continue
            in_gang = pod.workload_uid and labels.POD_SET in pod.labels
            group = str(pod.workload_uid) if in_gang else pod.uid
            amounts = quota_usage(pod.requests, pod.footprint.get("limits", {}))
            usage = account.usage(amounts, pod.footprint.get("scopes", {}))
            account.groups[group][pod.uid] = _PodUsage(usage, pod.deleting_at is not None)
            self._places[pod.uid] = pod.namespace, group
            self._note(pod.namespace, group)

    def _note(self, namespace: str, group: str) -> None:
        self._accounts[namespace].stale.add(group)
        self._changed.add(namespace)
