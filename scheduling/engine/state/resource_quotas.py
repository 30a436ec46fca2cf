"""Kubernetes ResourceQuotas, and what each claim is charged against them.

A claim is charged for its whole gang until its pods are gone. The charge begins when it is placed
or, if its pods already exist behind the scheduling gate, when it is submitted.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from controlplane.cluster.pod_rules.quota_usage import in_scopes, quota_usage
from scheduling.engine.hardware.matching import pool_matches
from scheduling.engine.results import Phase
from scheduling.engine.specs import GpuPool, NamespaceQuota, PodSet
from scheduling.engine.state.claims import Claim
from scheduling.engine.state.gangs import GrownGangs

Usage = Counter[tuple[str, str]]  # by ResourceQuota name and entry


class Baseline(Enum):
    """The existing usage to which a claim's usage is added."""

    EMPTY = "nothing"
    UNMANAGED = "the pods that no claim accounts for"
    STAYING = "those, and the claims that are not stopping"
    EXPECTED = "those, and the usage in the quota's status that no known pod explains"
    CURRENT = "all that the API server would count if every started claim had its pods"


class Excess(NamedTuple):
    """An entry of a ResourceQuota that a claim would exceed."""

    quota: NamespaceQuota
    entry: str
    requested: int
    used: int


class Charge(NamedTuple):
    usage: Usage
    staying: bool  # its pods are not being stopped
    started: bool  # its pods exist, or may be created at any moment


def pod_usage(pods: PodSet, assigned: Mapping[str, int], gpu_resource: str) -> dict[str, int]:
    """What one pod adds to a ResourceQuota. Defaults that are not yet assigned count as `least`."""
    assigned = assigned or pods.least
    gpus = {gpu_resource: pods.gpus} if gpu_resource and not pods.by_index else {}
    return quota_usage({**pods.requests_at(assigned), **gpus}, pods.limits_at(assigned))


class NamespaceQuotas:
    """The ResourceQuotas of one namespace."""

    def __init__(self, specs: tuple[NamespaceQuota, ...]) -> None:
        self.specs = specs
        self.charges: dict[Claim, Charge] = {}
        self._staying, self._started = Usage(), Usage()

    def differs_only_in_usage(self, specs: tuple[NamespaceQuota, ...]) -> bool:
        old, new = ([(q.name, q.hard, q.scopes) for q in each] for each in (self.specs, specs))
        return old == new

    def charge(self, claim: Claim, gpu_resource: str, *, staying: bool) -> None:
        self.uncharge(claim)
        started = claim.spec.pods_exist or claim.phase is not Phase.RESERVING
        self.charges[claim] = Charge(self.usage(claim, gpu_resource), staying, started)
        self._add(self.charges[claim], 1)

    def uncharge(self, claim: Claim) -> None:
        if claim in self.charges:
            self._add(self.charges.pop(claim), -1)

    def _add(self, charge: Charge, sign: int) -> None:
        for key, amount in charge.usage.items():
            self._staying[key] += sign * amount * charge.staying
            self._started[key] += sign * amount * charge.started

    def usage(self, claim: Claim, gpu_resource: str) -> Usage:
        usage = Usage()
        for pods in claim.pods:
            assigned = claim.assigned.get(pods.spec.name, {})
            each = pod_usage(pods.spec, assigned, pods.spec.gpu_resource or gpu_resource)
            for quota in self.covering(pods.spec):
                for entry in filter(each.get, quota.hard):
                    usage[quota.name, entry] += pods.count * each[entry]
        return usage

    def covering(self, pods: PodSet) -> Iterable[NamespaceQuota]:
        return (quota for quota in self.specs if in_scopes(quota.scopes, pods.quota_scopes))

    def used(self, quota: NamespaceQuota, entry: str, baseline: Baseline) -> int:
        if baseline is Baseline.EMPTY:
            return 0
        if baseline is Baseline.UNMANAGED:
            return quota.others.get(entry, 0)
        claims = self._started if baseline is Baseline.CURRENT else self._staying
        unexplained = 0 if baseline is Baseline.STAYING else quota.unexplained.get(entry, 0)
        return claims[quota.name, entry] + quota.others.get(entry, 0) + unexplained

    def excess(
        self, usage: Usage, baseline: Baseline, without: Collection[Claim] = ()
    ) -> Excess | None:
        """The first entry that this usage would exceed, once the claims in `without` are gone."""
        freed = [each.usage for each in map(self.charges.get, without) if each and each.staying]
        for quota in self.specs:
            for entry, hard in quota.hard.items():
                key = quota.name, entry
                if requested := usage[key]:
                    used = self.used(quota, entry, baseline) - sum(each[key] for each in freed)
                    if used + requested > hard:
                        return Excess(quota, entry, requested, used)
        return None

    def excess_now(self, claim: Claim) -> Excess | None:
        """For a RESERVING claim: the entry for which the API server would refuse its pods now."""
        return self.excess(self.charges[claim].usage, Baseline.CURRENT)

    def has_lost_room(self, claim: Claim) -> bool:
        """For a RESERVING claim: whether it would not fit even once its victims are gone."""
        return self.excess(self.charges[claim].usage, Baseline.STAYING, [claim]) is not None

    def users_of(self, excess: Excess, *phases: Phase) -> list[Claim]:
        """The claims in these phases that use the entry, largest first."""
        key = excess.quota.name, excess.entry
        amounts = {c: each.usage[key] for c, each in self.charges.items() if c.phase in phases}
        return sorted(filter(amounts.get, amounts), key=lambda claim: (-amounts[claim], claim.id))


class ResourceQuotas:
    """The ResourceQuotas of all namespaces."""

    def __init__(self, gangs: GrownGangs) -> None:
        self.by_namespace: dict[str, NamespaceQuotas] = {}  # only those that have any
        self._gangs = gangs
        self._pools: list[GpuPool] = []

    def set_pools(self, pools: list[GpuPool]) -> None:
        """Learn the cluster's kinds of GPU. Their resource names may have changed, so recharge."""
        self._pools = pools
        for quotas in self.by_namespace.values():
            for claim in list(quotas.charges):
                self.update(claim)

    def gpu_resources(self, claim: Claim | None = None) -> list[str]:
        """The resource names of the GPUs that suit a claim, or of all GPUs. If none, `[""]`."""
        pods = claim.gpu_pods if claim else []
        pools = self._pools if pods or claim is None else []
        names = {pool.resource for pool in pools if all(pool_matches(p.spec, pool) for p in pods)}
        return sorted(names) or [""]

    def to_satisfy(self, claim: Claim) -> NamespaceQuotas | None:
        """The quotas that must admit its pods. Pods that exist have been admitted already."""
        return None if claim.spec.pods_exist else self.by_namespace.get(claim.spec.namespace)

    def counts_while_gated(self, claim: Claim) -> bool:
        """Whether its pods use a ResourceQuota even while it waits."""
        spec = claim.spec
        return spec.pods_exist and claim.is_workload and spec.namespace in self.by_namespace

    def excess(
        self,
        *claims: Claim,
        baseline: Baseline = Baseline.EXPECTED,
        without: Collection[Claim] = (),
    ) -> Excess | None:
        """The entry that waiting claims of one namespace would exceed, whichever GPUs they got."""
        first, excess = claims[0], None
        if quotas := self.to_satisfy(first):
            without = {each for victim in without for each in self._gangs.ended_by_evicting(victim)}
            for name in [first.gpu_resource] if first.gpu_resource else self.gpu_resources(first):
                usage = quotas.usage(first, name)
                for other in claims[1:]:
                    usage.update({k: n for k, n in quotas.usage(other, name).items() if k in usage})
                if not (excess := quotas.excess(usage, baseline, without)):
                    break
        return excess

    def update(self, claim: Claim) -> None:
        """Recharge a claim and the rest of its gang, after its phase, size or requests changed."""
        quotas = self.by_namespace.get(claim.spec.namespace)
        if quotas is None:
            return
        gang = self._gangs.claims_of(claim)
        staying = all(each.phase is not Phase.STOPPING for each in gang)
        for each in gang:
            charge = quotas.charges.get(each)
            if each is claim or (charge and charge.staying != staying):
                self._charge(quotas, each, staying)

    def _charge(self, quotas: NamespaceQuotas, claim: Claim, staying: bool) -> None:
        if claim.bookings and self.to_satisfy(claim):
            pools = (booking.pool for booking in claim.bookings if booking.pool)
            quotas.charge(claim, next((pool.spec.resource for pool in pools), ""), staying=staying)
        elif self.counts_while_gated(claim):
            quotas.charge(claim, self.gpu_resources(claim)[0], staying=staying)
        else:
            quotas.uncharge(claim)
