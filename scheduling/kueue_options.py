"""A queue's `spec.kueue`: the fields of a ClusterQueue that a queue has no field for."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from controlplane.cluster.inventory.gpu_models import gpu_vendor
from controlplane.cluster.kueue.spec import KueueName, once_each
from controlplane.foundation.quantities import parse_amount
from controlplane.foundation.schema import LabelKey, LabelValue, Quantity, Schema


class ResourceQuota(Schema):
    name: LabelKey
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None

    @property
    def nominal(self) -> int:
        return parse_amount(self.name, self.nominal_quota)

    @model_validator(mode="after")
    def _lends_what_it_has(self) -> Self:
        if parse_amount(self.name, self.lending_limit or 0) > self.nominal:
            raise ValueError("lendingLimit cannot be above nominalQuota.")
        return self


class FlavorQuotas(Schema):
    name: KueueName
    resources: Annotated[list[ResourceQuota], once_each()] = Field(min_length=1, max_length=64)


class ResourceGroup(Schema):
    covered_resources: list[LabelKey] = Field(min_length=1, max_length=64)
    flavors: Annotated[list[FlavorQuotas], once_each()] = Field(min_length=1, max_length=64)

    @model_validator(mode="after")
    def _in_covered_order(self) -> Self:
        """Kueue wants each flavor's quotas in the order of coveredResources."""
        for flavor in self.flavors:
            given = [quota.name for quota in flavor.resources]
            if sorted(given) != sorted(self.covered_resources):
                raise ValueError(
                    f"The flavor {flavor.name} has quotas for {', '.join(given)}, "
                    f"and coveredResources lists {', '.join(self.covered_resources)}."
                )
            flavor.resources.sort(key=lambda quota: self.covered_resources.index(quota.name))
        return self


class SelectorRequirement(Schema):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[LabelValue] | None = None

    @model_validator(mode="after")
    def _has_values_to_compare(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values, and the other operators take none.")
        return self


class NamespaceSelector(Schema):
    match_labels: dict[LabelKey, LabelValue] | None = None
    match_expressions: list[SelectorRequirement] | None = None


class FlavorFungibility(Schema):
    when_can_borrow: Literal["Borrow", "MayStopSearch", "TryNextFlavor"] | None = None
    when_can_preempt: Literal["Preempt", "MayStopSearch", "TryNextFlavor"] | None = None
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class BorrowWithinCohort(Schema):
    policy: Literal["Never", "LowerPriority"] | None = None
    max_priority_threshold: int | None = Field(None, ge=-(2**31), lt=2**31)


class PreemptionPolicies(Schema):
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] | None = None
    borrow_within_cohort: BorrowWithinCohort | None = None
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] | None = (
        None
    )


class AdmissionCheckRule(Schema):
    name: KueueName
    on_flavors: list[KueueName] | None = None


class AdmissionChecksStrategy(Schema):
    admission_checks: list[AdmissionCheckRule] = Field([], max_length=64)


class ClusterQueueFields(Schema):
    resource_groups: list[ResourceGroup] | None = Field(None, max_length=16)
    namespace_selector: NamespaceSelector | None = None
    flavor_fungibility: FlavorFungibility | None = None
    preemption: PreemptionPolicies | None = None
    admission_checks_strategy: AdmissionChecksStrategy | None = None

    def quotas(self) -> list[tuple[str, ResourceQuota]]:
        """Each quota, with its flavor's name."""
        flavors = (flavor for group in self.resource_groups or () for flavor in group.flavors)
        return [(flavor.name, quota) for flavor in flavors for quota in flavor.resources]

    def nominal_gpus(self) -> int:
        return sum(quota.nominal for _, quota in self.quotas() if gpu_vendor(quota.name))

    def caps(self, *, in_cohort: bool) -> dict[str, int]:
        """The most `cpu`, `memory` and `gpus` that Kueue would let the queue use, if it says."""
        caps: dict[str, int] = {}
        endless = set()
        for _, quota in self.quotas():
            what = "gpus" if gpu_vendor(quota.name) else quota.name
            borrowed = parse_amount(quota.name, quota.borrowing_limit or 0)
            caps[what] = caps.get(what, 0) + quota.nominal + borrowed
            if in_cohort and quota.borrowing_limit is None:
                endless.add(what)
        return {what: caps[what] for what in {"cpu", "memory", "gpus"} & (caps.keys() - endless)}

    @model_validator(mode="after")
    def _groups_are_apart(self) -> Self:
        groups = self.resource_groups or []
        resources = [name for group in groups for name in group.covered_resources]
        flavors = [flavor.name for group in groups for flavor in group.flavors]
        for listed in (resources, flavors):
            if twice := next((name for name in listed if listed.count(name) > 1), None):
                raise ValueError(f"{twice} is in two of the resourceGroups; it can be in one.")
        return self


class KueueOptions(ClusterQueueFields):
    """What is left out follows from the queue. Built-in admission reads none of it."""

    managed: bool = Field(True, description="False: the ClusterQueue of this name is yours.")
    cohort: KueueName | Literal[""] | None = Field(None, description="Empty for none.")
    drain_on_hold: bool = Field(False, description="A hold also evicts what runs.")
