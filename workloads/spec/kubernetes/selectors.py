"""Where a pod may run: affinity, tolerations and label selectors."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from controlplane.foundation.schema import LabelKey, LabelValue
from workloads.spec.fields import Count, Issue, ObjectName, Part, unsupported


class Requirement(Part):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[LabelValue] = []

    def issues(self) -> Iterator[Issue]:
        if self.operator in ("In", "NotIn") and not self.values:
            yield "values", f"{self.operator} needs at least one value."
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            yield "values", f"{self.operator} takes no values."
        if self.operator in ("Gt", "Lt") and not re.fullmatch("[0-9]+", " ".join(self.values)):
            yield "values", f"{self.operator} needs one whole number."


class FieldRequirement(Part):
    key: Literal["metadata.name"]
    operator: Literal["In", "NotIn"]
    values: list[ObjectName] = Field(min_length=1, max_length=1)


class NodeTerm(Part):
    match_expressions: list[Requirement] = []
    match_fields: list[FieldRequirement] = []

    def issues(self) -> Iterator[Issue]:
        if not self.match_expressions and not self.match_fields:
            yield "", "An empty term matches no node."


class NodeSelector(Part):
    node_selector_terms: list[NodeTerm] = Field(min_length=1, max_length=32)


class PreferredTerm(Part):
    weight: int = Field(ge=1, le=100)
    preference: NodeTerm


class NodeAffinity(Part):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[PreferredTerm] = []


class PodAffinity(Part):
    required_during_scheduling_ignored_during_execution: Annotated[
        Any, unsupported("pods are placed as a gang; use requiredTopologyLabel or node affinity")
    ] = None
    preferred_during_scheduling_ignored_during_execution: list[Any] = []  # warned of, not rendered


class LabelSelector(Part):
    match_labels: dict[LabelKey, LabelValue] = {}
    match_expressions: list[Requirement] = []


_OtherNamespaces = Annotated[Any, unsupported("it would keep other queues' pods off nodes")]


class AntiAffinityTerm(Part):
    topology_key: LabelKey
    label_selector: LabelSelector | None = None
    match_label_keys: list[LabelKey] = []
    mismatch_label_keys: list[LabelKey] = []
    namespaces: _OtherNamespaces = None
    namespace_selector: Any = None

    def issues(self) -> Iterator[Issue]:
        if self.namespace_selector is not None:  # an empty one selects every namespace
            yield "namespaceSelector", "Not supported: it would keep other queues' pods off nodes."
        if self.label_selector is None:
            yield "labelSelector", "Required: without one it selects no pod."
            return
        for index, requirement in enumerate(self.label_selector.match_expressions):
            if requirement.operator in ("Gt", "Lt"):
                yield f"labelSelector.matchExpressions[{index}].operator", "Is only for nodes."


class PodAntiAffinity(Part):
    required_during_scheduling_ignored_during_execution: list[AntiAffinityTerm] = Field(
        [], max_length=32
    )
    preferred_during_scheduling_ignored_during_execution: list[Any] = []  # warned of, not rendered


class Affinity(Part):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAntiAffinity | None = None


class Toleration(Part):
    key: LabelKey | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: LabelValue = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: Count | None = None

    def issues(self) -> Iterator[Issue]:
        if self.operator == "Exists" and self.value:
            yield "value", "Exists takes no value."
        if self.operator != "Exists" and not self.key:
            yield "key", "Required, unless the operator is Exists."
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            yield "tolerationSeconds", "Needs the effect NoExecute."
