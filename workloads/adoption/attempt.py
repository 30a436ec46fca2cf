"""One placement of adopted work, until its pods are gone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from cellwright.common.durations import format_duration
from controlplane.cluster import labels
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.schema import Json
from workloads.adoption import jobs
from workloads.adoption.demand import tolerations_for
from workloads.adoption.resizing import Resizing
from workloads.adoption.source import JobView, Kind, Source
from workloads.lifecycle import attempts, bundles
from workloads.lifecycle.controllers import NO_PODS
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import completion, find_interruption
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pinning import pin_pods, release_patch
from workloads.lifecycle.pods import failure_of, fault_of, first_failure, summarize
from workloads.lifecycle.records import AGAIN, AttemptResult, AttemptState, NextAction, Reason

_MOST_FINISHED = 100  # shown of a Job with many completions
_SUSPENDING = timedelta(seconds=30)  # for the Job's controller to delete its own pods


def with_pinned(
    source: Source, pods: Sequence[PodView], gangs: Sequence[AttemptState]
) -> list[PodView]:
    """Its released pods, and those that have a slot but are still seen behind the gate."""
    return [pod for pod in pods if labels.GATE not in pod.gates] + [
        replace(each.pod, labels={**each.pod.labels, **_place(source.pod_set_of(each), gang)})
        for gang in gangs
        for each in source.gated
        if each.pod.uid in gang.progress.pins
    ]


def advance(
    decision: Decision,
    source: Source,
    gang: AttemptState,
    resizing: Resizing,
    settings: SettingsSpec,
) -> None:
    """Sets `ended_at` when its cells can be given back."""
    progress, pods = gang.progress, decision.observed.pods_of(gang.number)
    gang.pods = summarize(gang.pods, _worth_showing(source, pods), keep_all=not source.job)
    if progress.ending is None:
        _observe(decision, gang, pods)
        if ending := _find_ending(decision, source, gang, pods) or resizing.interruption():
            attempts.end(decision, gang, ending)
    if progress.ending:
        _wind_down(decision, source, gang, progress.ending, pods)
        resizing.stop_growing()
        return
    if source.job and not jobs.was_resumed(decision, source.job, gang):
        jobs.resume(decision, source.job, gang)
    if source.job:
        resizing.take_new_slots(source.job)
    _release_pods(decision, source, gang, pods, settings)
    if source.job:
        resizing.follow(source, source.job)


def outcome_of_job(source: Source) -> AttemptResult | None:
    """How it has ended by itself, if it has."""
    if source.job is None:
        return AttemptResult(
            NextAction.RETIRE, "JobDeleted", f"{source.title} was deleted, or left the queue."
        )
    verdict = source.job.verdict
    if verdict.failure:
        return AttemptResult(NextAction.FAIL, verdict.failure.reason, verdict.failure.message)
    return completion() if verdict.succeeded else None


def _place(pod_set: str, gang: AttemptState) -> dict[str, str]:
    return {labels.POD_SET: pod_set, labels.ATTEMPT: str(gang.number)}


def _worth_showing(source: Source, pods: Sequence[PodView]) -> Sequence[PodView]:
    if source.job is None:
        return pods
    finished = sorted((pod for pod in pods if pod.finished), key=lambda pod: (pod.phase, pod.name))
    return [*(pod for pod in pods if not pod.finished), *finished[:_MOST_FINISHED]]


def _observe(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> None:
    progress = gang.progress
    progress.ready |= sum(pod.phase != "Pending" for pod in pods) >= gang.size
    if progress.ready and gang.running_at is None:
        gang.running_at = decision.now
    # Shown, and no more: what to do about a crash is its own controller's business.
    bundles.note_trouble(decision, progress.bundle, next(filter(None, map(fault_of, pods)), None))
    if sum(not pod.deleting_at for pod in pods) >= gang.size:
        progress.first_loss = ""  # replaced
    elif not progress.first_loss and not any(pod.finished and not pod.deleting_at for pod in pods):
        gone = [each["name"] for each in gang.pods if each["gone"] and each["exitCode"] is None]
        leaving = [pod.name for pod in pods if pod.deleting_at and not pod.finished]
        progress.first_loss = next(iter(leaving + gone), "")


def _find_ending(
    decision: Decision, source: Source, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """Its own end comes first, so that finished work never runs again."""
    if source.job:
        ending = outcome_of_job(source) or find_interruption(decision, gang, pods)
        return ending or _withdrawn(decision, source.job, gang, pods)
    if (gang.pods or source.kind is Kind.JOB) and all(pod.finished for pod in pods):
        ending = _outcome_of_pods(gang, pods)
        # A Job that is gone has left no word, but its pods may have.
        is_lost_job = source.kind is Kind.JOB and ending.then is NextAction.RETIRE
        return outcome_of_job(source) if is_lost_job else ending
    ending = find_interruption(decision, gang, pods)
    if ending is None and not (pods or source.waiting):
        return AttemptResult(
            NextAction.RETIRE, "PodsDeleted", "Its pods were deleted before they started."
        )
    if ending and ending.then in AGAIN and source.kind is not Kind.GANG:
        ending.then = NextAction.RETIRE  # a pod runs once; what replaces it queues for itself
    return ending


def _outcome_of_pods(gang: AttemptState, pods: Sequence[PodView]) -> AttemptResult:
    if gang.progress.first_loss:
        return AttemptResult(
            NextAction.RETIRE, "PodsDeleted", f"Pod {gang.progress.first_loss} was deleted."
        )
    succeeded = sum(each["phase"] == "Succeeded" for each in gang.pods)
    if succeeded < gang.size and (culprit := first_failure(pods)):
        cause = failure_of(culprit)
        return AttemptResult(NextAction.FAIL, cause.reason, cause.message)
    if succeeded:
        return completion()
    return AttemptResult(NextAction.RETIRE, "PodsDeleted", "Its pods were deleted.")


def _withdrawn(
    decision: Decision, job: JobView, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    if job.suspended and jobs.was_resumed(decision, job, gang):
        if labels.STOPPED in job.annotations:
            return AttemptResult(
                NextAction.RETIRE, "Stopped", f"Its Job was annotated {labels.STOPPED}."
            )
        return AttemptResult(NextAction.REQUEUE, "Suspended", "Someone else suspended its Job.")
    if job.paused and all(pod.finished for pod in pods):
        return AttemptResult(
            NextAction.REQUEUE, "ScaledToZero", "Its Job's parallelism was set to 0."
        )
    limit = decision.observed.settings.start_timeout
    is_short = not gang.progress.ready and len(gang.pods) < min(gang.size, job.pod_count or 1)
    if is_short and decision.timed_out(gang.placed_at, limit):
        made = f"Its Job made {len(pods)} of {gang.size} pods in {format_duration(limit)}"
        return AttemptResult(NextAction.PAUSE, NO_PODS, f"{made}; the Job's events may say why.")
    return None


def _release_pods(
    decision: Decision,
    source: Source,
    gang: AttemptState,
    pods: Sequence[PodView],
    settings: SettingsSpec,
) -> None:
    identity = decision.observed.blueprint.identity
    applicants = {each.pod.uid: each for each in source.gated}

    def patch(pod: PodView, node: str) -> Json:
        marks = {labels.INSTALLATION: identity.installation, labels.WORKLOAD: identity.uid}
        spec = release_patch(pod, node)["spec"]
        if tolerations := tolerations_for(applicants[pod.uid], settings):
            spec["tolerations"] = tolerations
        metadata = {"uid": pod.uid, "labels": marks | _place(pod.pod_set, gang)}
        return {"metadata": metadata, "spec": spec}

    newcomers = [
        replace(each.pod, labels={**each.pod.labels, labels.POD_SET: source.pod_set_of(each)})
        for each in source.waiting
        if each.pod.uid not in gang.progress.pins
    ]
    # A gang starts with the pods that it was sized by; later ones only fill slots that come free.
    if not (source.job or gang.progress.pinned_at):
        newcomers = newcomers[: gang.size]
    pin_pods(decision, gang, [*pods, *newcomers], patch)


def _wind_down(
    decision: Decision,
    source: Source,
    gang: AttemptState,
    ending: AttemptResult,
    pods: Sequence[PodView],
) -> None:
    job, progress = source.job, gang.progress
    suspending = job is not None and not job.verdict.ended
    by_itself = ending.then in (NextAction.COMPLETE, NextAction.FAIL)
    remove = partial(
        bundles.remove,
        decision,
        progress.bundle,
        gang.number,
        grace_seconds=ending.grace_seconds,
        disruption=None if by_itself else Reason("PreemptionByCellwright", ending.message),
        suspending=suspending,
    )
    if job and suspending:
        # Its controller would give the pods their own grace, which a kubelet never shortens.
        is_first = ending.grace_seconds is not None and progress.bundle.asked_at is None
        if is_first and not remove():
            decision.again_at = decision.now
            return
        jobs.suspend(decision, job)
        progress.failing_since = progress.failing_since or decision.now
        overdue = job.suspended and decision.timed_out(progress.failing_since, _SUSPENDING)
        if any(pod.active for pod in pods) and not overdue:
            return
    if remove():
        gang.ended_at = decision.now
