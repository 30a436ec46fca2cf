"""Clearing away what a workload leaves in the cluster. Volumes are never touched here."""

from workloads.lifecycle import bundles
from workloads.lifecycle.actions import Remove
from workloads.lifecycle.controllers import is_controller
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import attempt_of
from workloads.lifecycle.records import DOWNLOAD, Bundle, Ref

_API_VERSIONS = {"Job": "batch/v1", "Deployment": "apps/v1"}


def clear_surroundings(decision: Decision) -> bool:
    """Remove its Service, its companions and an unfinished download; True once they are gone."""
    progress = decision.status.progress
    if bundles.remove(decision, progress.shared, None):
        progress.shared = Bundle()
    if bundles.remove(decision, progress.download, DOWNLOAD, keep_ended_jobs=True):
        progress.download = Bundle()
    # Its pods may need them while they save their work.
    if not decision.status.open_gangs and bundles.remove(decision, progress.companions, None):
        progress.companions = Bundle()
    return not (progress.shared.refs or progress.download.refs or progress.companions.refs)


def sweep_leftovers(decision: Decision) -> None:
    """Delete a finished workload's Jobs and pods, once they have been kept long enough."""
    observed, status = decision.observed, decision.status
    if not status.progress.leftovers or status.finished_at is None:
        return
    expiry = status.finished_at + observed.settings.keep_finished_pods
    if observed.deleted or (not observed.keeps_pods and decision.reached(expiry)):
        status.progress.leftovers = [
            leftover
            for leftover in status.progress.leftovers
            if not bundles.remove(decision, leftover.bundle, leftover.attempt)
        ]


def sweep_orphans(decision: Decision) -> None:
    """Delete a controller of an attempt that is over, as a worker that stalled may have made.

    One of an attempt that the database has no record of is not ours to judge.
    """
    status = decision.status
    wanted = {gang.number for gang in status.gangs}
    wanted.update(leftover.attempt for leftover in status.progress.leftovers)
    orphans = [
        Ref(_API_VERSIONS.get(each.kind, "ray.io/v1"), each.kind, each.name, each.uid)
        for each in decision.observed.objects
        if is_controller(each.kind)
        and each.deleting_at is None
        and DOWNLOAD < attempt_of(each.labels) <= status.attempts
        and attempt_of(each.labels) not in wanted
    ]
    if orphans:
        decision.may_repeat(None)
        decision.calls.append(Remove(Bundle(), orphans))
