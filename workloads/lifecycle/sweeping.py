"""Deletes what a workload leaves in the cluster. Volumes are never touched here."""

from workloads.drivers import owned_drivers
from workloads.lifecycle.actions import Remove
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.object_groups import remove
from workloads.lifecycle.observed import attempt_of
from workloads.lifecycle.records import DOWNLOAD, ObjectGroup, Ref


def remove_supporting_objects(decision: Decision) -> bool:
    """Remove its Service, its companions and an unfinished download; True once they are gone."""
    progress = decision.progress
    if remove(decision, progress.shared, None):
        progress.shared = ObjectGroup()
    if remove(decision, progress.download, DOWNLOAD, keep_finished=True):
        progress.download = ObjectGroup()
    # Its pods may need them while they save their work.
    if not decision.status.open_attempts and remove(decision, progress.companions, None):
        progress.companions = ObjectGroup()
    return not (progress.shared.refs or progress.download.refs or progress.companions.refs)


def sweep(decision: Decision) -> bool:
    """Delete expired leftovers and orphans. Return True if there are none of either."""
    _sweep_leftovers(decision)
    if orphans := _orphans(decision):
        decision.retry_soon()
        decision.calls.append(Remove(ObjectGroup(), orphans))
    return not (orphans or decision.progress.leftovers)


def _sweep_leftovers(decision: Decision) -> None:
    observed, status, progress = decision.observed, decision.status, decision.progress
    if not progress.leftovers or status.finished_at is None:
        return
    expiry = status.finished_at + observed.settings.keep_finished_pods
    if observed.deleted or (not observed.keeps_pods and decision.reached(expiry)):
        progress.leftovers = [
            each for each in progress.leftovers if not remove(decision, each.objects, each.attempt)
        ]


def _orphans(decision: Decision) -> list[Ref]:
    """The controllers of attempts that are over, which a stalled worker may have created.

    One of an attempt that the database has no record of is left alone.
    """
    status = decision.status
    wanted = {attempt.number for attempt in status.current_attempts}
    wanted.update(leftover.attempt for leftover in status.progress.leftovers)
    return [
        Ref(driver.api_version, each.kind, each.name, each.uid)
        for each in decision.observed.objects
        if (driver := owned_drivers().get(each.kind))
        and each.deleting_at is None
        and DOWNLOAD < attempt_of(each.labels) <= status.attempts
        and attempt_of(each.labels) not in wanted
    ]
