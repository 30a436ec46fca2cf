"""Pods that no claim accounts for. They occupy capacity all the same."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from controlplane.cluster import labels
from controlplane.cluster.models import Pod
from controlplane.foundation.queries import prepared
from scheduling.models import Allocation
from scheduling.plugins import claimed_pods


def unfinished_pods() -> QuerySet[Pod]:
    return Pod.objects.exclude(phase__in=("Succeeded", "Failed"))


def foreign_pods() -> QuerySet[Pod]:
    """Others' unfinished pods, and our own that are bound outside a gang's slots.

    Ours are downloads, Ray's submitter, and pods left over after a restore. A HiveD pod is
    foreign until it has a slot in its group's claim.
    """
    placed_there = _occupied().filter(
        claim__holder=OuterRef("workload_uid"), node=OuterRef("node_name")
    )
    in_gang = Q(labels__has_key=labels.POD_SET) & Exists(placed_there)
    unclaimed = (~Exists(pods.filter(uid=OuterRef("uid"))) for pods in claimed_pods())
    unaccounted = Q(workload_uid=None) | (~Q(node_name="") & ~in_gang)
    return unfinished_pods().filter(unaccounted, *unclaimed)


def outside_claims(pods: Sequence[Pod]) -> list[Pod]:
    """The same test for pods in memory, finished and deleted ones included."""
    theirs = [pod for pod in pods if pod.workload_uid is None]
    ours = [pod for pod in pods if pod.workload_uid is not None and pod.node_name]
    if not ours:
        return theirs
    placed = set(_places({pod.workload_uid for pod in ours if pod.workload_uid}))
    return theirs + [
        pod
        for pod in ours
        if labels.POD_SET not in pod.labels or (pod.workload_uid, pod.node_name) not in placed
    ]


@prepared
def _places(holders: set[UUID]) -> QuerySet[Allocation, tuple[UUID, str]]:
    return _occupied().filter(claim__holder__in=holders).values_list("claim__holder", "node")


def _occupied() -> QuerySet[Allocation]:
    return Allocation.objects.filter(reserved=False, claim__vacated__lt=F("claim__placements"))
