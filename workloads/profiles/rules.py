"""Applies a profile's rules to the resources that one replica asks for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from controlplane.cluster.inventory.gpu_models import model_matches
from controlplane.foundation.quantities import GIB, parse_amount
from workloads.profiles.spec import Amounts, Match, PodClass, ProfileSpec, Rule, Strategy

# By resource name, in the units of controlplane.foundation.quantities.
Quantities = Mapping[str, int]

_CPU = 1000


@dataclass(frozen=True, slots=True)
class PodFacts:
    """What rules match on."""

    gpus: int = 0
    series: tuple[str, ...] = ()  # all the names of its GPU series
    shared: bool = False

    @property
    def pod_class(self) -> PodClass:
        if not self.gpus:
            return PodClass.CPU
        return PodClass.VGPU if self.shared else PodClass.GPU


def to_resources(amounts: Amounts) -> dict[str, int]:
    """Parse the amounts, except GPUs, whose resource name depends on the node."""
    quantities = {
        "cpu": amounts.cpu,
        "memory": amounts.memory,
        "ephemeral-storage": amounts.ephemeral_storage,
    }
    return {name: parse_amount(name, text) for name, text in quantities.items() if text}


def max_of(*lists: Quantities) -> dict[str, int]:
    """The largest amount of each resource in any of the lists."""
    merged: dict[str, int] = {}
    for resources in lists:
        for name, amount in resources.items():
            merged[name] = max(amount, merged.get(name, 0))
    return merged


def requests_for(limits: Quantities, strategy: Strategy, pod_class: PodClass) -> dict[str, int]:
    """Derive a pod's requests from its limits by the strategy. Devices are never halved."""
    requests = dict(limits)
    if strategy is Strategy.FULL or (
        strategy is Strategy.HETEROGENEOUS and pod_class is PodClass.CPU
    ):
        return requests
    for name, unit in (("cpu", _CPU), ("memory", GIB), ("ephemeral-storage", GIB)):
        if name in limits:
            one_cpu = name == "cpu" and strategy is Strategy.HALF_MEMORY
            half = unit if one_cpu else math.ceil(limits[name] / (2 * unit)) * unit
            requests[name] = min(half, limits[name])
    return requests


def spreads(profile: ProfileSpec, pod: PodFacts) -> bool:
    return profile.strategy is Strategy.HETEROGENEOUS and pod.pod_class is PodClass.CPU


def combined_rule(profile: ProfileSpec, pod: PodFacts) -> Rule:
    """Merge all matching rules. Lists are concatenated; otherwise the later rule wins."""
    combined = Rule(scheduler_name=getattr(profile.schedulers, pod.pod_class))
    for rule in profile.rules:
        if _matches(rule.match, pod, profile.region):
            combined.scheduler_name = rule.scheduler_name or combined.scheduler_name
            combined.priority_class_name = rule.priority_class_name or combined.priority_class_name
            combined.labels |= rule.labels
            combined.annotations |= rule.annotations
            combined.resources |= rule.resources
            combined.tolerations += rule.tolerations
            combined.required += rule.required
            combined.preferred += rule.preferred
    return combined


def _matches(match: Match, pod: PodFacts, region: str | None) -> bool:
    series = pod.series if pod.gpus else ()
    return (
        (not match.classes or pod.pod_class in match.classes)
        and (not match.series or any(model_matches(a, b) for a in match.series for b in series))
        and pod.gpus >= match.min_gpus
        and (match.max_gpus is None or pod.gpus <= match.max_gpus)
        and (not match.regions or region in match.regions)
        and region not in match.except_regions
    )
