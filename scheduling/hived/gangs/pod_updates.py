"""What HiveD's pods are told in the cluster: that their group is placed, and warnings."""

import hashlib
import logging
from contextlib import suppress

from django.utils import timezone

from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.kube.errors import AlreadyExists, ClusterError, Missing, Rejected
from controlplane.cluster.kube.events import event_about
from scheduling.hived.models import Member
from scheduling.models import Claim

logger = logging.getLogger(__name__)

PLACED_AT = "cellwright/placed-at"


def wake_placed_pods() -> None:
    """kube-scheduler retries a pod when it changes, and otherwise only after minutes."""
    asleep = Member.objects.filter(group__claim__state=Claim.State.PLACED, asleep=True)
    for member in asleep.select_related("group"):
        try:
            _wake(connect(), member)
        except Rejected as error:
            logger.warning("The cluster refused a change to the pod %s: %s", member, error)
        except ClusterError as error:
            logger.warning("HiveD's pods cannot be changed for now: %s", error)
            return


def _wake(kube: Kube, member: Member) -> None:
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
