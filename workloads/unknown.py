"""Objects with this installation's id that its database does not know, as after a restore.

They are reported and never deleted.
"""

import logging
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from controlplane.cluster.labels import CERTIFICATION
from controlplane.cluster.models import Event, OwnedObject
from workloads.models import Volume, Workload

logger = logging.getLogger(__name__)

_REASON = "UnknownObject"
_SETTLING = timedelta(seconds=10)  # the watcher may not yet have seen our own deletion


def unknown_objects() -> QuerySet[OwnedObject]:
    workloads = Workload.objects.filter(uid=OuterRef("workload_uid"))
    volumes = Volume.objects.filter(namespace=OuterRef("namespace"), name=OuterRef("name"))
    known = Exists(workloads) | (Q(kind="PersistentVolumeClaim") & Exists(volumes))
    known |= Q(labels__has_key=CERTIFICATION)  # a test removes its own
    settled = timezone.now() - _SETTLING
    return OwnedObject.objects.filter(deleting_at=None, created_at__lt=settled).exclude(known)


def report_unknown_objects() -> None:
    reported = Event.objects.filter(subject=OuterRef("uid"), reason=_REASON)
    events = []
    for each in unknown_objects().exclude(Exists(reported)):
        message = f"{each} has this installation's id, but no record here. It is left as it is."
        logger.warning(message)
        events.append(
            Event(subject=each.uid, type=Event.Type.WARNING, reason=_REASON, message=message)
        )
    Event.objects.bulk_create(events)
