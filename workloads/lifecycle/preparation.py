"""What must be done before a GPU is claimed: the objects around its pods, then the download."""

from collections.abc import Sequence
from datetime import timedelta

from controlplane.foundation.conditions import is_true
from controlplane.foundation.schema import Json
from workloads.lifecycle import bundles
from workloads.lifecycle.actions import CheckVolumes
from workloads.lifecycle.controllers import verdict_of
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import objection_to
from workloads.lifecycle.exits import with_hint
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pods import disruption_of, failure_of, first_failure
from workloads.lifecycle.records import DOWNLOAD, Bundle, Reason, TerminalStatus, VolumeReport
from workloads.lifecycle.start_faults import is_own_fault, refuses_access_mode
from workloads.phases import Phase
from workloads.render.downloads import only_mounts

VOLUMES_READY = "PvcReady"
DOWNLOADED = "DownloadJobSucceeded"
VOLUME_PENDING = "VolumePending"
PREPARING = "Preparing"
_MOUNTING = "Its volumes are being prepared."
_RECHECK = timedelta(seconds=10)


def prepare(decision: Decision) -> Reason | None:
    """What the workload is still waiting for, if anything."""
    return _namesake(decision) or _companions(decision) or _volumes(decision) or _download(decision)


def _namesake(decision: Decision) -> Reason | None:
    bundle = decision.status.progress.namesake
    if bundles.remove(decision, bundle, None):
        return None
    return bundle.error or Reason(PREPARING, "The last Job of this name is being deleted.")


def _companions(decision: Decision) -> Reason | None:
    blueprint, bundle = decision.observed.blueprint, decision.status.progress.companions
    if not blueprint.plan.companions or bundles.create(decision, bundle, blueprint.companions):
        return None
    return bundle.error or Reason(PREPARING, "Its Services and ConfigMaps are being made.")


def _volumes(decision: Decision) -> Reason | None:
    blueprint, progress = decision.observed.blueprint, decision.status.progress
    if progress.volume_report and progress.volume_report.names != blueprint.claim_names:
        progress.volume_report = None  # its mounts were edited
    if not blueprint.claim_names:
        status = decision.status
        status.conditions = [each for each in status.conditions if each["type"] != VOLUMES_READY]
        return None
    if bundles.create(decision, progress.volumes, blueprint.volumes):
        _recheck_volumes(decision)
    report = progress.volume_report
    creating = progress.volumes.error or Reason(VOLUME_PENDING, _MOUNTING)
    blocker = (_access_mode_refusal(decision, report) or report.blocker) if report else creating
    if blocker:
        reason = "Lost" if blocker.reason == "VolumeLost" else "Pending"
        decision.set_condition(VOLUMES_READY, False, reason, blocker.message)
    elif report and report.unbound:
        message = f"{', '.join(report.unbound)} will be bound when a pod first needs it."
        decision.set_condition(VOLUMES_READY, False, "Pending", report.complaint or message)
    else:
        decision.set_condition(VOLUMES_READY, True, "Bound", "Its volumes are bound.")
    return blocker


def _access_mode_refusal(decision: Decision, report: VolumeReport) -> Reason | None:
    """Of all that a provisioner may say about a claim of ours, only this will never change."""
    blueprint, progress = decision.observed.blueprint, decision.status.progress
    said = report.blocker.message if report.blocker else report.complaint
    own = (volume.claim_name(blueprint.identity.name) for volume in blueprint.plan.volumes)
    if not (refuses_access_mode(said) and any(f"claim {name} " in said for name in own)):
        progress.volumes.trouble_since = None
        return None
    advice = (
        "Delete this workload with its volumes, and name a storage.storageClassName that has "
        "this access mode."
    )
    refusal = Reason("VolumeNotBound", with_hint(said, advice))
    progress.volumes.trouble_since = since = progress.volumes.trouble_since or decision.now
    if decision.timed_out(since, decision.observed.settings.start_timeout):
        progress.finale = TerminalStatus(Phase.FAILED, refusal.reason, refusal.message)
    return refusal


def _recheck_volumes(decision: Decision) -> None:
    """Read the claims whenever they may have changed, for a bound volume ties it to a zone."""
    observed, progress = decision.observed, decision.status.progress
    report, names = progress.volume_report, observed.blueprint.claim_names
    if report is not None:
        ours = (each for each in observed.objects if each.kind == "PersistentVolumeClaim")
        phases = {each.name: each.status.get("phase") for each in ours}
        newly_bound = any(phases.get(name) == "Bound" for name in report.unbound)
        in_use = any(not pod.finished for pod in observed.pods)
        doubtful = (
            report.blocker
            or report.complaint
            or "Lost" in phases.values()
            or (report.unbound and in_use)
        )
        if not (newly_bound or (doubtful and decision.may_repeat(report.at, _RECHECK))):
            return
    decision.reached(decision.now + _RECHECK)
    decision.calls.append(CheckVolumes(progress, names))


def _download(decision: Decision) -> Reason | None:
    blueprint, progress = decision.observed.blueprint, decision.status.progress
    if not blueprint.plan.download or is_true(decision.status.conditions, DOWNLOADED):
        return None
    bundle, pods = progress.download, decision.observed.pods_of(DOWNLOAD)
    views = bundles.controllers(decision, bundle)
    verdict = verdict_of(views[-1] if views else None)
    bundle.succeeded |= verdict.succeeded or _has_done_its_part(blueprint.plan.download, pods)
    if bundle.succeeded and bundles.remove(decision, bundle, DOWNLOAD, keep_ended_jobs=True):
        progress.download = Bundle()
        decision.set_condition(DOWNLOADED, True, "JobCompleted", "The download is complete.")
        decision.note("Downloaded", "The download is complete.")
        return None
    if not bundle.succeeded:
        _tend_download(decision, verdict.failure)
    if progress.finale:
        decision.set_condition(DOWNLOADED, False, "JobFailed", progress.finale.message)
        return Reason("DownloadFailed", progress.finale.message)
    running = any(pod.node_name for pod in pods)
    doing = _MOUNTING if only_mounts(blueprint.plan.download) else "Its data is being downloaded."
    waiting = Reason("Downloading", objection_to(pods) or doing)
    cause = bundle.trouble or bundle.error or waiting
    stage = "JobInProgress" if running else "JobPending"
    decision.set_condition(DOWNLOADED, False, stage, cause.message)
    return cause


def _has_done_its_part(template: Json, pods: Sequence[PodView]) -> bool:
    """What its Job does not see: success beside an injected sidecar, or a mount that was enough."""
    ended = [pod for pod in pods if pod.ended and not (pod.deleting_at or disruption_of(pod))]
    if only_mounts(template):
        return bool(ended)
    return any(pod.outcome == "Succeeded" and pod.has_injected_sidecar for pod in ended)


def _tend_download(decision: Decision, failure: Reason | None) -> None:
    progress, pods = decision.status.progress, decision.observed.pods_of(DOWNLOAD)
    bundle, culprit = progress.download, first_failure(pods)
    cause = None
    if culprit and (failure or not culprit.finished) and not disruption_of(culprit):
        cause = failure_of(culprit)
    elif failure or bundles.vanished(decision, bundle):
        # Its pod was evicted or deleted, which says nothing against the download.
        bundle.trouble_since = bundle.trouble_since or decision.now
        settled = decision.timed_out(bundle.trouble_since, _RECHECK)
        if settled and bundles.remove(decision, bundle, DOWNLOAD):
            progress.download, decision.again_at = Bundle(), decision.now
    else:
        bundles.create(decision, bundle, decision.observed.blueprint.download)
        # It holds no GPUs, so it can wait out whatever is not its own fault.
        if bundles.is_stuck(decision, bundle, pods, 1) and bundle.trouble:
            cause = bundle.trouble if is_own_fault(bundle.trouble) else None
    if cause:
        message = f"The download failed. {cause.message}"
        progress.finale = TerminalStatus(Phase.FAILED, "DownloadFailed", message)
