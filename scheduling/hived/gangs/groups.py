"""How pods join an affinity group, take its slots and leave it. The group holds their claim."""

import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from controlplane.cluster.models import Pod
from controlplane.foundation.errors import Conflict, Invalid
from scheduling.claims import release_claims, submit_claim, update_claim
from scheduling.columns import StoredSlot
from scheduling.engine import ClaimSpec, Phase
from scheduling.hived.configuration.config import Configuration, queue_name
from scheduling.hived.gangs import annotations
from scheduling.hived.gangs.annotations import SchedulingSpec
from scheduling.hived.gangs.demand import (
    admitting_queue,
    gang_demand,
    pod_set_name,
    pods_like,
    restricted_to,
)
from scheduling.hived.models import AffinityGroup, Member
from scheduling.models import Claim, Lease, Queue
from scheduling.queues import keep_queue


def lock_groups() -> None:
    """Lock out the scheduler and other extenders until the commit."""
    Lease.objects.select_for_update().get_or_create(name="affinity-groups")


def find_member(uid: str) -> Member | None:
    return Member.objects.select_related("group__claim").filter(uid=uid).first()


def find_group(pod: Pod, spec: SchedulingSpec) -> AffinityGroup | None:
    """A pod's group. Names are per namespace, so that no pod can take another tenant's slot."""
    name = spec.group_name(pod.namespace, pod.name)
    groups = AffinityGroup.objects.select_related("claim")
    return groups.filter(namespace=pod.namespace, name=name).first()


def departed_members() -> QuerySet[Member]:
    """The members whose pod is gone or has finished. The watcher keeps a row for neither."""
    return Member.objects.filter(~Exists(Pod.objects.filter(uid=OuterRef("uid"))))


def assigned_members() -> QuerySet[Member]:
    return Member.objects.exclude(slot=None)


def evicted_members() -> QuerySet[Member]:
    """The pods that are on an evicted group's GPUs, and are not yet being deleted."""
    deleting = Pod.objects.exclude(deleting_at=None).values("uid")
    victims = assigned_members().filter(group__claim__state=Claim.State.EVICTING)
    return victims.exclude(uid__in=deleting).select_related("group")


def empty_groups() -> QuerySet[AffinityGroup]:
    return AffinityGroup.objects.filter(~Exists(Member.objects.filter(group=OuterRef("pk"))))


def is_group_claim(claim: Claim) -> bool:
    return any(pods.get("by_index") for pods in claim.demand["pod_sets"])


def is_placed(claim: Claim) -> bool:
    return claim.state == Claim.State.PLACED and claim.vacated < claim.placements


def is_reserving(claim: Claim) -> bool:
    return bool(claim.booking.get("phase") == Phase.RESERVING)


def slot_of(member: Member) -> StoredSlot:
    """The member must have a slot."""
    place = pod_set_name(member.gpus), member.slot
    return next(s for s in member.group.claim.slots if (s["podSet"], s["index"]) == place)


@transaction.atomic
def join(pod: Pod, config: Configuration, suggested: Collection[str] | None = None) -> None:
    """Make the pod a member of its group, and the group's claim if it is the first."""
    lock_groups()
    spec = annotations.scheduling_spec(pod.annotations)
    member = find_member(pod.uid)
    if member and member.slot is not None:
        return
    if member and not _is_as_joined(member, pod, spec):  # its annotation was edited
        leave(pod.uid)
    group = _live_group(pod, spec)
    if group is None:
        queue = admitting_queue(spec, pod.namespace, config)
        keep_queue(queue)
        demand = gang_demand(spec, _examples(pod, spec), config)
        group = create_group(pod, spec, config, queue, demand)
    else:
        _check_joining(pod, spec, group, config)
    if not (group.claim.slots or is_reserving(group.claim)):
        _update_demand(group.claim, pod, spec, suggested)
    Member.objects.update_or_create(
        uid=pod.uid,
        defaults={"group": group, "name": pod.name, "gpus": spec.leaf_cell_number, "asleep": True},
    )


@transaction.atomic
def assign_slot(uid: str, config: Configuration) -> Member | None:
    """Give a member the next empty slot of its size, if its group has been placed."""
    lock_groups()
    member = find_member(uid)
    if member is None or member.slot is not None or not is_placed(member.group.claim):
        return member
    group, name = member.group, pod_set_name(member.gpus)
    taken = set(group.members.filter(gpus=member.gpus).values_list("slot", flat=True))
    empty = (s for s in group.claim.slots if s["podSet"] == name and s["index"] not in taken)
    if slot := next(empty, None):
        member.slot, member.asleep = slot["index"], False
        member.save(update_fields=["slot", "asleep"])
        leaf = config.physical.leaves.get((slot["node"], slot["devices"][0]))
        if leaf and leaf.chain.name != group.chain:
            group.chain = leaf.chain.name
            group.save(update_fields=["chain"])
    return member


@transaction.atomic
def leave(uid: str) -> None:
    """Take a pod that has no slot out of its group."""
    lock_groups()
    if (member := find_member(uid)) and member.slot is None:
        member.delete()
        dissolve(empty_groups().filter(pk=member.group_id))


def create_group(
    pod: Pod, spec: SchedulingSpec, config: Configuration, queue: Queue | None, demand: ClaimSpec
) -> AffinityGroup:
    uid, name = uuid.uuid4(), spec.group_name(pod.namespace, pod.name)
    title = name if name.startswith(f"{pod.namespace}/") else f"{pod.namespace}/{name}"
    claim = submit_claim(uid=uid, holder=uid, title=title, queue=queue, demand=demand)
    return AffinityGroup.objects.create(
        claim=claim,
        namespace=pod.namespace,
        name=name,
        virtual_cluster=config.virtual_clusters.get(
            queue_name(spec.virtual_cluster), spec.virtual_cluster
        ),
        terms=spec.terms,
    )


def dissolve(groups: Iterable[AffinityGroup]) -> list[uuid.UUID]:
    """Delete groups and release their claims."""
    if uids := [group.pk for group in groups]:
        AffinityGroup.objects.filter(pk__in=uids).delete()
        release_claims(uids)
    return uids


def _is_as_joined(member: Member, pod: Pod, spec: SchedulingSpec) -> bool:
    written = spec.group_name(pod.namespace, pod.name), spec.terms, spec.leaf_cell_number
    return (member.group.name, member.group.terms, member.gpus) == written


def _live_group(pod: Pod, spec: SchedulingSpec) -> AffinityGroup | None:
    """A pod's group, unless all of its pods are gone: a new job may reuse the group's name."""
    group = find_group(pod, spec)
    if group is None:
        return None
    departed_members().filter(group=group).delete()
    return None if dissolve(empty_groups().filter(pk=group.pk)) else group


def _examples(pod: Pod, spec: SchedulingSpec) -> dict[int, Pod]:
    """A waiting pod of each size of the gang, as far as they exist yet."""
    found = {spec.leaf_cell_number: pod}
    if spec.affinity_group is None or len(spec.sizes) == 1:
        return found
    waiting = Pod.objects.filter(namespace=pod.namespace, node_name="")
    for other in waiting.filter(annotations__has_key=annotations.SPEC).iterator():
        if spec.affinity_group.name in other.annotations[annotations.SPEC]:
            with suppress(Invalid):
                theirs = annotations.scheduling_spec(other.annotations)
                if theirs.affinity_group == spec.affinity_group:
                    found.setdefault(theirs.leaf_cell_number, other)
    return found


def _check_joining(
    pod: Pod, spec: SchedulingSpec, group: AffinityGroup, config: Configuration
) -> None:
    if differing := [key for key, value in spec.terms.items() if group.terms[key] != value]:
        raise Conflict(f"The group {group} exists with another {' and '.join(differing)}.")
    if not is_placed(group.claim):  # a gang that has begun is completed, whatever has changed
        admitting_queue(spec, pod.namespace, config)
    gpus = spec.leaf_cell_number
    peers = group.members.filter(gpus=gpus).exclude(uid=pod.uid)
    if group.claim.state == Claim.State.EVICTING:
        peers = peers.filter(slot=None)
    staying = Pod.objects.filter(uid__in=peers.values("uid"), deleting_at=None)
    if staying.count() >= spec.sizes[gpus]:
        raise Conflict(
            f"The group {group} has more pods with leafCellNumber {gpus} "
            f"than the {spec.sizes[gpus]} that it declares."
        )


def _update_demand(
    claim: Claim, pod: Pod, spec: SchedulingSpec, suggested: Collection[str] | None
) -> None:
    """While a gang waits, the latest pod of each size sets the demand for that size."""
    demand, own = claim.spec, pods_like(pod, spec, spec.leaf_cell_number)
    own = replace(own, models=demand.pod_sets[0].models)
    pod_sets = [own if pods.name == own.name else pods for pods in demand.pod_sets]
    if not spec.ignore_k8s_suggested_nodes:
        if suggested is None:
            return
        pod_sets = [restricted_to(pods, suggested) for pods in pod_sets]
    update_claim(claim, pod_sets=tuple(pod_sets))
