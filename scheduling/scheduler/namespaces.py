"""Tells the engine of namespaces: their labels, and what is left of their ResourceQuotas.

The engine charges each claim in full, whether or not its pods exist yet. So it is told of a quota's
usage without those pods, which the quota's own status cannot tell apart.

A gated pod of adopted work is not marked as its claim's until it leaves the gate. So a namespace's
gated pods are set, as one sum, against the charges for which no marked pod exists.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from controlplane.cluster import labels
from controlplane.cluster.models import AdmissionObject, Namespace, Pod
from controlplane.cluster.pod_rules.admission import RESOURCE_QUOTA, ResourceQuota
from controlplane.cluster.pod_rules.admission_cache import quotas_among
from controlplane.cluster.pod_rules.quota_usage import quota_usage
from controlplane.foundation.queries import in_batches
from scheduling.engine import Engine, NamespaceQuota, NamespaceSpec, pod_usage
from scheduling.foreign import unfinished_pods
from scheduling.models import Claim

Usage = Counter[tuple[str, str]]  # by quota and entry
ClaimsOf = Callable[[str], Iterable[Claim]]  # by holder

_GATED = "gated"  # the group of the pods that wait behind the gate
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


class _Sums(NamedTuple):
    others: Usage  # of pods that no charge covers
    covered: Usage
    gated: Usage  # charged for pods that wait behind the gate
    expected: Usage  # charged for pods that are being created, and may be behind the gate by now

    @classmethod
    def empty(cls) -> "_Sums":
        return cls(Usage(), Usage(), Usage(), Usage())


class _Account:
    """One namespace's quotas, and its pods by the holder whose claims may cover them."""

    def __init__(self, quotas: tuple[ResourceQuota, ...], claims_of: ClaimsOf) -> None:
        self.quotas = quotas
        self.groups: dict[str, dict[str, _PodUsage]] = defaultdict(dict)
        self.stale: set[str] = set()  # groups
        self._claims_of = claims_of
        self._parts: dict[str, _Sums] = {}  # each group's part of the total
        self._total = _Sums.empty()
        self._evicting: set[str] = set()  # groups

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
        total = self._total
        staying, present = self._usage_of(_GATED)
        # An evicted Job gives up its waiting claims before their pods are deleted. Were those
        # taken to be staying, its preemptor would lose its reservation and evict again.
        unclaimed = Usage() if self._evicting else staying - total.gated - total.expected
        others = total.others + unclaimed
        covered = total.covered + (present & total.gated)
        return tuple(_spec(quota, others, covered) for quota in self.quotas)

    def _usage_of(self, group: str) -> tuple[Usage, Usage]:
        """The usage of the group's pods that are not being deleted, and of all its pods."""
        staying, present = Usage(), Usage()
        for pod in self.groups.get(group, {}).values():
            present.update(pod.usage)
            # Kubernetes stops counting a pod that outstays its grace, so the status speaks for it.
            if not pod.leaving:
                staying.update(pod.usage)
        return staying, present

    def _sum_up(self, group: str) -> None:
        if not self.groups.get(group):
            self.groups.pop(group, None)
        if group == _GATED:
            return
        staying, present = self._usage_of(group)
        charged, for_gated = Usage(), Usage()
        self._evicting.discard(group)
        for claim in self._claims_of(group):
            if claim.eviction:
                self._evicting.add(group)
            charge = self._charge_of(claim)
            charged += charge
            if claim.spec.pods_exist:
                for_gated += charge
        unmet = charged - present
        part = _Sums(staying - charged, present & charged, unmet & for_gated, unmet - for_gated)
        before = self._parts.pop(group, _Sums.empty())
        for total, old, new in zip(self._total, before, part, strict=True):
            total.subtract(old)
            total.update(new)
        if any(part):
            self._parts[group] = part

    def _charge_of(self, claim: Claim) -> Usage:
        spec, charge = claim.spec, Usage()
        if claim.delegation or not spec.namespace:
            return charge
        if claim.vacated < claim.placements:
            pod_sets = {pods.name: pods for pods in spec.pod_sets}
            for slot in claim.slots:
                pods = pod_sets.get(slot["podSet"])
                if pods and slot["index"] not in pods.given_back:
                    amounts = pod_usage(pods, slot.get("requests", {}), slot["resource"])
                    charge.update(self.usage(amounts, pods.quota_scopes))
        elif spec.pods_exist:
            for pods in spec.pod_sets:
                each = self.usage(pod_usage(pods, {}, pods.gpu_resource), pods.quota_scopes)
                charge.update({key: amount * pods.count for key, amount in each.items()})
        return charge


def _spec(quota: ResourceQuota, others: Usage, covered: Usage) -> NamespaceQuota:
    def entries(usage: Usage) -> Counter[str]:
        return +Counter({entry: usage[quota.name, entry] for entry in quota.hard})

    unexplained = Counter(quota.used) - entries(others) - entries(covered)
    return NamespaceQuota(quota.name, quota.hard, quota.scopes, entries(others), unexplained)


class Namespaces:
    """Tell it what changed, and then call `publish`. It holds only pods that have a quota."""

    def __init__(self, engine: Engine, claims: Mapping[str, Claim], claims_of: ClaimsOf) -> None:
        self._engine, self._claims, self._claims_of = engine, claims, claims_of
        self._labels: dict[str, Mapping[str, str]] = {}
        self._accounts: dict[str, _Account] = {}
        self._places: dict[str, tuple[str, str]] = {}  # by pod uid, its namespace and group
        self._changed: set[str] = set()

    def load(self) -> None:
        with_quotas = AdmissionObject.objects.filter(kind=RESOURCE_QUOTA).values_list("namespace")
        names = Namespace.objects.values_list("name").union(with_quotas)
        self.refresh([name for (name,) in names])

    def refresh(self, names: Collection[str]) -> None:
        before = {name: self._accounts.get(name) for name in names}
        for some in in_batches(list(names)):
            marks = dict(Namespace.objects.filter(name__in=some).values_list("name", "labels"))
            rows = defaultdict(list)
            for row in AdmissionObject.objects.filter(namespace__in=some).order_by("name"):
                rows[row.namespace].append(row)
            for name in some:
                self._labels[name] = marks.get(name, {})
                self._set_quotas(name, quotas_among(rows[name]))
        self._changed.update(names)
        if new := {name for name in names if self._accounts.get(name) is not before[name]}:
            for claim in self._claims.values():
                if claim.demand.get("namespace") in new:
                    self.note_claim(claim)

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
        """Note that the claim's charge may have changed."""
        namespace = claim.demand.get("namespace", "")
        if namespace in self._accounts and (claim.slots or claim.demand.get("pods_exist")):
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
            if (account := self._accounts.get(pod.namespace)) is None:
                continue
            if pod.workload_uid and labels.POD_SET in pod.labels:
                group = str(pod.workload_uid)
            else:
                group = _GATED if pod.adoption_key else pod.uid
            amounts = quota_usage(pod.requests, pod.footprint.get("limits", {}))
            usage = account.usage(amounts, pod.footprint.get("scopes", {}))
            account.groups[group][pod.uid] = _PodUsage(usage, pod.deleting_at is not None)
            self._places[pod.uid] = pod.namespace, group
            self._note(pod.namespace, group)

    def _note(self, namespace: str, group: str) -> None:
        self._accounts[namespace].stale.add(group)
        self._changed.add(namespace)
