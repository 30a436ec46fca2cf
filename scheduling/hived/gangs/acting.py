"""What is done to HiveD pods in the cluster: victims are deleted, and waiters woken."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress

from django.db.models import QuerySet
from django.utils import timezone

from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.kube.errors import AlreadyExists, ClusterError, Missing, Rejected
from controlplane.cluster.kube.events import event_about
from controlplane.cluster.models import Pod
from scheduling.hived.models import Member
from scheduling.models import Claim

logger = logging.getLogger(__name__)

PLACED_AT = "cellwright/placed-at"


def act() -> None:
    """Safe to repeat. What fails is tried again by the periodic run."""
    if not Member.objects.exists():
        return
    members = Member.objects.select_related("group__claim__eviction")
    leaving = Pod.objects.exclude(deleting_at=None).values("uid")
    victims = members.filter(group__claim__state=Claim.State.EVICTING).exclude(slot=None)
    _each(victims.exclude(uid__in=leaving), _evict)
    _each(members.filter(group__claim__state=Claim.State.PLACED, asleep=True), _wake)


def _each(members: QuerySet[Member], do: Callable[[Kube, Member], None]) -> None:
    for member in members:
        try:
            do(connect(), member)
        except Rejected as error:
            logger.warning("The cluster refused a change to the pod %s: %s", member, error)
        except ClusterError as error:
            logger.warning("HiveD's pods cannot be changed for now: %s", error)
            return


def _evict(kube: Kube, member: Member) -> None:
    namespace, eviction = member.group.namespace, member.group.claim.eviction
    pod = kube.get("v1", "Pod", namespace, member.name)
    if pod is None or eviction is None or pod["metadata"].get("deletionTimestamp"):
        return
    grace = pod["spec"].get("terminationGracePeriodSeconds", 30)
    if eviction.grace_seconds is not None:
        grace = min(grace, eviction.grace_seconds)
    if kube.delete("v1", "Pod", namespace, member.name, member.uid, grace):
        warn(kube, namespace, member.name, member.uid, "Preempted", eviction.message)


def _wake(kube: Kube, member: Member) -> None:
    """kube-scheduler tries a pod again when it changes, and otherwise only after minutes."""
    metadata = {"uid": member.uid, "annotations": {PLACED_AT: timezone.now().isoformat()}}
    with suppress(Missing):
        kube.patch("v1", "Pod", member.group.namespace, member.name, {"metadata": metadata})
    Member.objects.filter(uid=member.uid).update(asleep=False)


def warn(kube: Kube, namespace: str, name: str, uid: str, reason: str, message: str) -> None:
    """Tell a pod's owner where `kubectl describe` shows it, once however often it is repeated."""
    digest = hashlib.sha256(f"{uid}/{message}".encode()).hexdigest()[:20]
    pod = {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid}
    event = event_about(pod, {"name": f"cellwright-{digest}"}, reason, message[:1024])
    try:
        kube.create(event)
    except AlreadyExists:
        pass
    except ClusterError as error:
        logger.warning("Cannot tell the owner of %s/%s: %s", namespace, name, error)
