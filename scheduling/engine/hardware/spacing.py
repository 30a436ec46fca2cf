"""Constraints among the pods of one gang: they must run apart, or all on one node."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from scheduling.engine.hardware.exclusion import Cause, Constraints, Rule
from scheduling.engine.hardware.matching import HOSTNAME, NODE, ZONE_LABEL
from scheduling.engine.specs import ClaimSpec, PodSet


class Spacing(NamedTuple):
    """Pod sets in which every pod needs its own value of the cause's topology key."""

    cause: Cause
    pod_sets: tuple[PodSet, ...]

    @property
    def pods(self) -> int:
        return sum(each.count for each in self.pod_sets)

    def __str__(self) -> str:
        unit = "node" if self.cause.key == HOSTNAME else f"value of {self.cause.key}"
        return f"Because of {self.cause}, {self.pods:,} of its pods each need their own {unit}"


def spacings(claim: ClaimSpec) -> Iterator[Spacing]:
    """The groups of a claim's pod sets whose pods all conflict with one another."""
    if not any(pods.anti_affinity or pods.host_ports for pods in claim.pod_sets):
        return
    sets = [pods for pods in claim.pod_sets if pods.count > 0]
    rules = [Constraints.of(claim, pods) for pods in sets]
    between = [[list(one.conflicts_with(other, {})) for other in rules] for one in rules]
    for first, row in enumerate(between):
        for cause in dict.fromkeys(cause for causes in row for cause in causes):
            apart = [[any(c.key == cause.key for c in each) for each in row] for row in between]
            group: list[int] = []
            for at in dict.fromkeys([first, *range(len(sets))]):
                if (sets[at].count == 1 or apart[at][at]) and all(apart[at][n] for n in group):
                    group.append(at)
            spacing = Spacing(cause, tuple(sets[at] for at in group))
            if spacing.pods > 1:
                yield spacing


def with_implied_levels(claim: ClaimSpec) -> ClaimSpec:
    """The claim with the topology requirement that its constraints imply.

    A ReadWriteOnce volume keeps the gang on one node. Anti-affinity by zone lets it span zones.
    """
    if claim.read_write_once and (name := _single_node_volume(claim)):
        together = tuple(replace(pods, anywhere=not _mounts(pods, name)) for pods in claim.pod_sets)
        return replace(claim, pod_sets=together, required_level=NODE, preferred_level="")
    for pods in claim.pod_sets:
        if pods.anti_affinity and any(each.cause.key == ZONE_LABEL for each in spacings(claim)):
            return replace(claim, one_zone=False)
    return claim


def why_one_node(claim: ClaimSpec) -> str:
    """A sentence to append, with its leading space, if a volume keeps the gang on one node."""
    name = _single_node_volume(claim)
    volume = Cause(Rule.READ_WRITE_ONCE, name)
    return name and f" Its pods must share one node, because of {volume}."


def describe_spacing(claim: ClaimSpec) -> str:
    """A sentence to append, if any rule keeps the gang's pods together or apart."""
    return why_one_node(claim) or next((f" {spacing}." for spacing in spacings(claim)), "")


def why_one_pod(claim: ClaimSpec) -> str | None:
    """Why it can never run, if several of its pods mount a volume that only one can use."""
    for name in claim.read_write_once_pod:
        if (count := _mounted_by(claim, name)) > 1:
            volume = Cause(Rule.READ_WRITE_ONCE_POD, name)
            return f"{count:,} of its pods mount {volume}; only one can use it."
    return None


def _single_node_volume(claim: ClaimSpec) -> str:
    """A ReadWriteOnce volume that several pods mount, including every GPU pod; else empty."""
    for name in claim.read_write_once:
        with_gpus = (pods for pods in claim.pod_sets if pods.gpus)
        if _mounted_by(claim, name) > 1 and all(_mounts(pods, name) for pods in with_gpus):
            return name
    return ""


def _mounted_by(claim: ClaimSpec, name: str) -> int:
    return sum(pods.count for pods in claim.pod_sets if _mounts(pods, name))


def _mounts(pods: PodSet, name: str) -> bool:
    return pods.volume_claims is None or name in pods.volume_claims
