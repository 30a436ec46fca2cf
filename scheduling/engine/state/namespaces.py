"""A namespace's ResourceQuotas, and what claims take of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from controlplane.cluster.pod_rules.quota_usage import in_scopes, quota_usage
from scheduling.engine.results import Phase
from scheduling.engine.specs import NamespaceQuota, PodSet
from scheduling.engine.state.claims import Claim

Usage = Counter[tuple[str, str]]  # by quota and entry


class When(Enum):
    """What a claim's usage is added to."""

    ALONE = "nothing"
    UNMANAGED = "the pods that no claim accounts for"
    AT_BEST = "the pods and claims that are known to stay"
    LATER = "those, and the usage that no known pod explains"
    NOW = "all that admission would count if every started claim had its pods"


class Excess(NamedTuple):
    quota: NamespaceQuota
    entry: str
    asked: int
    used: int


class Charge(NamedTuple):
    usage: Usage
    staying: bool  # its pods are not being stopped
    started: bool  # its pods exist, or may at any moment


def pod_usage(pods: PodSet, granted: Mapping[str, int], gpu_resource: str) -> dict[str, int]:
    """What one pod of the set adds to a ResourceQuota. Before it has a grant, its least."""
    granted = granted or pods.least
    gpus = {gpu_resource: pods.gpus} if gpu_resource and not pods.by_index else {}
    return quota_usage({**pods.requests_at(granted), **gpus}, pods.limits_at(granted))


class Quotas:
    """Those of one namespace. A claim is charged in full until its pods go.

    The charge begins with its placement or, if its pods exist already, with its submission.
    """

    def __init__(self, specs: tuple[NamespaceQuota, ...]) -> None:
        self.specs = specs
        self.charges: dict[Claim, Charge] = {}
        self._staying, self._started = Usage(), Usage()

    def has_rules_of(self, specs: tuple[NamespaceQuota, ...]) -> bool:
        def rules(some: tuple[NamespaceQuota, ...]) -> object:
            return [(each.name, each.hard, each.scopes) for each in some]

        return rules(self.specs) == rules(specs)

    def charge(self, claim: Claim, gpu_resource: str, *, staying: bool) -> None:
        self.discharge(claim)
        started = claim.spec.pods_exist or claim.phase is not Phase.RESERVING
        self.charges[claim] = Charge(self.usage(claim, gpu_resource), staying, started)
        self._add(self.charges[claim], 1)

    def discharge(self, claim: Claim) -> None:
        if claim in self.charges:
            self._add(self.charges.pop(claim), -1)

    def _add(self, charge: Charge, sign: int) -> None:
        for key, amount in charge.usage.items():
            self._staying[key] += sign * amount * charge.staying
            self._started[key] += sign * amount * charge.started

    def usage(self, claim: Claim, gpu_resource: str) -> Usage:
        usage = Usage()
        for pods in claim.pods:
            granted = claim.granted.get(pods.spec.name, {})
            each = pod_usage(pods.spec, granted, pods.spec.gpu_resource or gpu_resource)
            for quota in self.covering(pods.spec):
                for entry in filter(each.get, quota.hard):
                    usage[quota.name, entry] += pods.count * each[entry]
        return usage

    def covering(self, pods: PodSet) -> Iterable[NamespaceQuota]:
        return (quota for quota in self.specs if in_scopes(quota.scopes, pods.quota_scopes))

    def used(self, quota: NamespaceQuota, entry: str, when: When) -> int:
        if when is When.ALONE:
            return 0
        if when is When.UNMANAGED:
            return quota.others.get(entry, 0)
        claims = (self._started if when is When.NOW else self._staying)[quota.name, entry]
        unexplained = 0 if when is When.AT_BEST else quota.unexplained.get(entry, 0)
        return claims + quota.others.get(entry, 0) + unexplained

    def excess(self, usage: Usage, when: When, without: Collection[Claim] = ()) -> Excess | None:
        """The first entry that this usage would pass, once the claims in `without` have gone."""
        freed = [each.usage for each in map(self.charges.get, without) if each and each.staying]
        for quota in self.specs:
            for entry, hard in quota.hard.items():
                key = quota.name, entry
                if asked := usage[key]:
                    used = self.used(quota, entry, when) - sum(each[key] for each in freed)
                    if used + asked > hard:
                        return Excess(quota, entry, asked, used)
        return None

    def keeps_from_starting(self, claim: Claim) -> Excess | None:
        """For a claim that is reserving."""
        return self.excess(self.charges[claim].usage, When.NOW)

    def is_overdrawn_by(self, claim: Claim) -> bool:
        """For a claim that is reserving: pods have come that leave it no room."""
        return self.excess(self.charges[claim].usage, When.AT_BEST, without=[claim]) is not None

    def users_of(self, excess: Excess, *phases: Phase) -> list[Claim]:
        """The largest first."""
        key = excess.quota.name, excess.entry
        amounts = {c: each.usage[key] for c, each in self.charges.items() if c.phase in phases}
        return sorted(filter(amounts.get, amounts), key=lambda claim: (-amounts[claim], claim.id))
