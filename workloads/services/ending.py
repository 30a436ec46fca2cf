"""Cancelling and deleting. These only record the request; the reconciler clears the cluster."""

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from controlplane.accounts import audit
from controlplane.accounts.models import User
from controlplane.cluster.models import Event
from controlplane.foundation.errors import Conflict, Forbidden, NotFound
from scheduling.permissions import can_manage
from workloads.controllers import enqueue
from workloads.models import Workload
from workloads.phases import Phase
from workloads.render import Plan
from workloads.signals import workloads_changed
from workloads.volumes import delete_volume, own_volumes


def require_manage(actor: User | None, workload: Workload, verb: str) -> None:
    if not can_manage(actor, workload.queue, workload.owner):
        raise Forbidden(f"Only its owner, a team lead or an admin may {verb} {workload}.")


@transaction.atomic
def cancel_workload(workload: Workload, *, actor: User | None) -> None:
    require_manage(actor, workload, "cancel")
    if not stop_workload(workload, "Cancelled", f"Cancelled by {actor or 'Cellwright'}."):
        raise Conflict(f"{workload} is already stopping or finished.")
    audit.record(actor, "workload.cancel", workload)


@transaction.atomic
def stop_workload(workload: Workload, reason: str, message: str) -> bool:
    """End it as TERMINATED. False if it is already stopping or finished."""
    # Conditional, because the workload may have finished since it was read.
    running = Workload.objects.unfinished().filter(pk=workload.pk).exclude(phase=Phase.TERMINATING)
    if not running.filter(stop__isnull=True).update(
        stop={"reason": reason, "message": message},
        generation=F("generation") + 1,
        phase=Phase.TERMINATING,
        reason=reason,
        message=message,
        waiting=None,
    ):
        return False
    workload.refresh_from_db()
    Event.objects.create(subject=str(workload.uid), reason=reason, message=message)
    workloads_changed.send(Workload, workloads=[workload])
    enqueue([workload.uid])
    return True


@transaction.atomic
def delete_workload(workload: Workload, *, actor: User | None, volumes: bool = False) -> None:
    """It is hidden at once. Its usage stays, and so do its volumes unless `volumes` is set."""
    require_manage(actor, workload, "delete")
    now = timezone.now()
    present = Workload.objects.filter(pk=workload.pk, deleted_at=None)
    if not present.update(deleted_at=now, generation=F("generation") + 1):
        raise NotFound(f"{workload} has already been deleted.")
    stop_workload(workload, "Deleted", f"Deleted by {actor or 'Cellwright'}.")
    workload.volumes.update(last_used_at=workload.finished_at or now)
    if volumes:
        own = own_volumes(workload, Plan.load(workload.plan))
        for volume in workload.volumes.filter(name__in=own):
            delete_volume(volume, actor=actor)
    audit.record(actor, "workload.delete", workload, volumes=volumes)
    enqueue([workload.uid])
