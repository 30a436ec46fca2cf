"""Keeps affinity groups in step with their pods. The scheduler runs it before each cycle."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from controlplane.cluster.labels import HIVED_ENABLE
from controlplane.cluster.models import Pod
from controlplane.foundation.errors import CellwrightError
from controlplane.foundation.queries import in_batches
from scheduling.claims import requeue_claim
from scheduling.hived.configuration.config import Configuration
from scheduling.hived.controllers import WAKE_PODS
from scheduling.hived.gangs import groups
from scheduling.hived.gangs.recovery import recover
from scheduling.hived.models import AffinityGroup
from scheduling.inbox import ChangeBatch, Topic
from scheduling.models import Change, Claim

logger = logging.getLogger(__name__)


class GroupReconciler:
    def __init__(self, config: Configuration, renew_lease: Callable[[], None]) -> None:
        self._config = config
        self._renew_lease = renew_lease
        self._wrote = False

    def reconcile_all(self) -> None:
        self._reconcile(list(_unassigned_pods()))

    def reconcile(self, changes: ChangeBatch) -> ChangeBatch:
        """Returns the batch with the claims that this changed, so that this cycle loads them."""
        if Topic.POD not in changes.keys and Topic.CLAIM not in changes.keys:
            return changes
        uids = list(changes.keys.get(Topic.POD, ()))
        self._reconcile(
            [p for some in in_batches(uids) for p in _unassigned_pods().filter(uid__in=some)]
        )
        if not self._wrote:
            return changes
        posted = Change.objects.filter(topic=Topic.CLAIM).values_list("keys", flat=True)
        claims = {uid for uids in posted for uid in uids}
        return ChangeBatch(changes.ids, {**changes.keys, Topic.CLAIM: claims})

    def _reconcile(self, pods: Collection[Pod]) -> None:
        self._wrote = False
        if groups.departed_members().exists() or _vacated_groups().exists():
            with self._writing():
                self._remove_departed()
        for pod in pods:
            if pod.node_name:
                with self._writing():
                    self._recover(pod)
            elif settings.EXTENDER_PORT and _is_crowded_out(pod):
                with self._writing():
                    self._join(pod)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with transaction.atomic():
            self._renew_lease()
            groups.lock_groups()
            self._wrote = True
            yield

    def _remove_departed(self) -> None:
        groups.departed_members().delete()
        groups.dissolve(groups.empty_groups())
        for group in _vacated_groups().select_related("claim"):
            requeue_claim(group.claim)
        WAKE_PODS.wake()  # a replacement may be waiting for a slot that is empty now

    def _recover(self, pod: Pod) -> None:
        if not groups.assigned_members().filter(uid=pod.uid).exists():
            recover(pod, self._config)

    def _join(self, pod: Pod) -> None:
        try:
            if groups.find_member(pod.uid) is None:
                groups.join(pod, self._config)
        except CellwrightError as error:
            logger.info("The HiveD pod %s cannot be queued. %s", pod, error)


def _unassigned_pods() -> QuerySet[Pod]:
    pods = Pod.objects.filter(workload_uid=None, requests__has_key=HIVED_ENABLE)
    has_slot = Exists(groups.assigned_members().filter(uid=OuterRef("uid")))
    return pods.filter(~has_slot).order_by("created_at", "uid")


def _vacated_groups() -> QuerySet[AffinityGroup]:
    """Victims that have no pod left on their GPUs."""
    victims = AffinityGroup.objects.filter(claim__state=Claim.State.EVICTING)
    return victims.filter(~Exists(groups.assigned_members().filter(group=OuterRef("pk"))))


def _is_crowded_out(pod: Pod) -> bool:
    """kube-scheduler calls no extender when others use up the CPU or memory of every node.

    Its message names our resource only if it is a scheduler without the extender.
    """
    refusal = "".join(each.get("message", "") for each in pod.status.get("conditions", ()))
    is_short = "Insufficient " in refusal or "Too many pods" in refusal
    return is_short and HIVED_ENABLE not in refusal and pod.deleting_at is None
