"""One attempt, from its placement until its pods are gone."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from cellwright.common.text import counted
from workloads.lifecycle import bundles
from workloads.lifecycle.controllers import verdict_of
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import completion, find_ending, node_loss
from workloads.lifecycle.observed import ClaimView, PodView
from workloads.lifecycle.pinning import pin_pods
from workloads.lifecycle.pods import (
    disruption_of,
    first_failure,
    lacks_shell,
    summarize,
    was_deleted_early,
)
from workloads.lifecycle.records import (
    AGAIN,
    AttemptProgress,
    AttemptResult,
    AttemptState,
    NextAction,
)

_UNEVENTFUL = (NextAction.COMPLETE, NextAction.RELEASE)
_MOST_NAMED = 4
_CAUGHT_UP = timedelta(minutes=1)


def new_attempt(decision: Decision, claim: ClaimView) -> AttemptState:
    status = decision.status
    status.attempts += 1
    revision = decision.observed.blueprint.plan.revision
    progress = AttemptProgress(claim.uid, revision, has_shell=status.progress.has_shell)
    gang = AttemptState(
        status.attempts, list(claim.slots), claim.placed_at or decision.now, progress
    )
    status.gangs.append(gang)
    nodes = gang.nodes
    where = ", ".join(nodes) if len(nodes) <= _MOST_NAMED else counted(len(nodes), "node")
    gpus = sum(slot["gpus"] for slot in gang.slots)
    terms = "guaranteed" if claim.guaranteed else "borrowed"
    given = f", with {counted(gpus, f'{terms} GPU')}" if gpus else ""
    decision.note("Placed", f"Attempt {gang.number} was placed on {where}{given}.")
    return gang


def advance(decision: Decision, gang: AttemptState) -> None:
    """Take the attempt one step further. Sets `ended_at` when its cells can be given back."""
    progress = gang.progress
    pods = decision.observed.pods_of(gang.number)
    gang.pods = summarize(gang.pods, pods, keep_all=not decision.observed.blueprint.is_service)
    if progress.ending is None:
        observe(decision, gang, pods)
        if ending := find_ending(decision, gang, pods):
            end(decision, gang, ending)
    if progress.ending is None:
        attempt = decision.observed.blueprint.attempt
        render = partial(attempt, gang.number, gang.slots, has_shell=progress.has_shell)
        bundles.create(decision, progress.bundle, render)
        # Admission may refuse some of its pods, and the rest must not start without them.
        if progress.pinned_at or sum(pod.active for pod in pods) >= gang.size:
            pin_pods(decision, gang, pods)
    else:
        wind_down(decision, gang, progress.ending, pods)


def end(decision: Decision, gang: AttemptState, ending: AttemptResult) -> None:
    progress = gang.progress
    progress.ending, progress.ready = ending, False
    progress.bundle.asked_at = progress.bundle.error = None
    gang.reason, gang.message = ending.reason, ending.message
    if ending.then not in _UNEVENTFUL:
        decision.note(ending.reason, f"Attempt {gang.number} ends. {ending.message}", warning=True)


def observe(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> None:
    progress = gang.progress
    _note_losses(decision, gang, pods)
    progress.ready = _is_ready(decision, gang, pods)
    # A short job can be over before it is ever seen running.
    has_run = any(summary["exitCode"] is not None for summary in gang.pods)
    has_run &= not any(map(lacks_shell, pods))
    if gang.running_at is None and (progress.ready or has_run):
        gang.running_at = decision.now


def _note_losses(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> None:
    progress = gang.progress
    progress.disruption = progress.disruption or next(filter(None, map(disruption_of, pods)), None)
    if progress.first_loss or first_failure(pods):  # after a failure, the Job deletes the others
        return
    gone = [each["name"] for each in gang.pods if each["gone"] and each["phase"] != "Succeeded"]
    leaving = [pod.name for pod in pods if was_deleted_early(pod, decision.now)]
    progress.first_loss = next(iter(gone + leaving), "")
    # While nobody was watching, a pod had time to finish and be cleared away.
    since = decision.observed.watching_since
    was_watched = since is not None and decision.now - since > _CAUGHT_UP
    progress.interrupted = bool(leaving or (gone and was_watched))


def _is_ready(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> bool:
    blueprint = decision.observed.blueprint
    if gang.progress.ready and not blueprint.is_service:
        return True
    match blueprint.plan.controller:
        case "Job":
            return sum(pod.phase in ("Running", "Succeeded") for pod in pods) >= gang.size
        case "Deployment":
            return sum(pod.active and pod.has("Ready") for pod in pods) >= gang.size
    return any(
        verdict_of(view).ready for view in bundles.controllers(decision, gang.progress.bundle)
    )


def wind_down(
    decision: Decision, gang: AttemptState, ending: AttemptResult, pods: Sequence[PodView]
) -> None:
    # When a node dies, the other ranks often crash before Kubernetes has noticed.
    down = decision.observed.down_nodes
    stranded = sorted({pod.node_name for pod in pods if not pod.finished and pod.node_name in down})
    if ending.then is NextAction.FAIL and stranded:
        ending = node_loss(stranded)
        end(decision, gang, ending)
    reruns = ending.then in AGAIN and decision.observed.blueprint.plan.controller == "Job"
    if reruns and gang.progress.bundle.succeeded:
        ending, reruns = completion(), False
        end(decision, gang, ending)
    is_last = ending.then is NextAction.COMPLETE or (
        ending.then is NextAction.FAIL and not may_retry(decision)
    )
    gone = bundles.remove(
        decision,
        gang.progress.bundle,
        gang.number,
        keep_ended_jobs=is_last,
        grace_seconds=ending.grace_seconds,
        done_at=gang.size if reruns and not gang.progress.interrupted else None,
    )
    if gone:
        gang.ended_at = decision.now


def may_retry(decision: Decision) -> bool:
    return decision.status.progress.failures < decision.observed.blueprint.plan.retries
