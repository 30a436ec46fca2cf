"""Whether an attempt is over, whose doing that is, and so what follows."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from cellwright.common.durations import format_duration
from controlplane.cluster.labels import GATE
from workloads.lifecycle import bundles
from workloads.lifecycle.controllers import verdict_of
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import Eviction, ObjectView, PodView
from workloads.lifecycle.pods import (
    disruption_of,
    first_failure,
    gang_failure,
    lacks_shell,
    needs_its_log,
    ran_out_of_disk,
    was_cut_short,
    was_refused,
)
from workloads.lifecycle.records import AttemptResult, AttemptState, NextAction, Reason
from workloads.lifecycle.start_faults import INVALID, NAME_TAKEN, PODS_REFUSED, is_own_fault

# Jobs and pods come through different watches, so one can be ahead of the other.
_POD_NEWS = timedelta(seconds=15)
_JOB_LOST_A_POD = ("BackoffLimitExceeded", "PodFailurePolicy", "FailedIndexes")
_MOST_DISK_EVICTIONS = 3  # one or two may be a neighbour's doing
_DISK_MEMORY = timedelta(days=3)
NO_SHELL = "NoShell"

Check = Callable[[Decision, AttemptState, Sequence[PodView]], AttemptResult | None]


def find_ending(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """The first cause that applies. Success comes first, so that finished work never runs again."""
    checks: tuple[Check, ...] = (
        *FIRST_CHECKS,
        _evicted,
        *LOSS_CHECKS,
        _misplaced,
        *START_CHECKS,
        _never_bound,
    )
    return next(filter(None, (check(decision, gang, pods) for check in checks)), None)


def find_interruption(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """The causes that also apply to pods of which Cellwright is not the controller."""
    checks = (_stopped, _evicted, _node_lost, _never_bound)
    return next(filter(None, (check(decision, gang, pods) for check in checks)), None)


def completion() -> AttemptResult:
    return AttemptResult(NextAction.COMPLETE, "Completed", "Finished successfully.")


def node_loss(nodes: Sequence[str]) -> AttemptResult:
    return AttemptResult(NextAction.RESTART, "NodeLost", f"Lost the node {', '.join(nodes)}.")


def _ending(then: NextAction, cause: Reason, avoid: Sequence[str] = ()) -> AttemptResult:
    return AttemptResult(then, cause.reason, cause.message, avoid_nodes=list(avoid))


def _succeeded(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    if _cut_short(decision, pods) or (gang.progress.interrupted and _is_job(decision)):
        return None
    views = bundles.controllers(decision, gang.progress.bundle)
    done = [pod for pod in pods if pod.outcome == "Succeeded" and not pod.deleting_at]
    # The pods know before their Job does, and an eviction may come in between.
    claim = decision.observed.claim(gang.progress.claim)
    hurried = bool(claim and claim.eviction) and not decision.observed.blueprint.is_service
    hurried |= any(map(_is_held_by_sidecar, done))
    if (views and verdict_of(views[-1]).succeeded) or (hurried and len(done) >= gang.size):
        return completion()
    return None


def _is_held_by_sidecar(pod: PodView) -> bool:
    """Its Job would never end, or would go by the sidecar's exit code."""
    return pod.outcome != pod.phase


def _stopped(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    end = decision.status.progress.finale or decision.observed.stop
    return AttemptResult(NextAction.RELEASE, end.reason, end.message) if end else None


def _evicted(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    claim = decision.observed.claim(gang.progress.claim)
    if claim is None or not claim.slots:
        return AttemptResult(
            NextAction.REQUEUE, "PlacementLost", "The scheduler no longer holds its place."
        )
    return ending_for(claim.eviction) if claim.eviction else None


def ending_for(eviction: Eviction) -> AttemptResult:
    then = NextAction.REQUEUE if eviction.requeue else NextAction.RETIRE
    return AttemptResult(then, eviction.reason, eviction.message, eviction.grace_seconds)


def _node_lost(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    needed = _needed_nodes(decision, gang)
    lost = [node for node in decision.lost_nodes() if node in needed]
    return node_loss(lost) if lost else None


def _needed_nodes(decision: Decision, gang: AttemptState) -> list[str]:
    """Without those whose ranks have finished. By the summaries, for pods go with their node."""
    if not _is_job(decision):
        return gang.nodes
    succeeded = {pod["node"] for pod in gang.pods if pod["phase"] == "Succeeded"}
    done_with = succeeded - {pod["node"] for pod in gang.pods if pod["phase"] != "Succeeded"}
    return [node for node in gang.nodes if node not in done_with]


def _is_job(decision: Decision) -> bool:
    """The other controllers replace a pod that they lose."""
    return decision.observed.blueprint.plan.controller == "Job"


def _cut_short(decision: Decision, pods: Sequence[PodView]) -> PodView | None:
    return next(filter(was_cut_short, pods), None) if _is_job(decision) else None


def _interrupted(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """A kubelet has turned a pod down or stopped it, whatever the controller makes of that."""
    if evicted := next(filter(ran_out_of_disk, pods), None):
        return _disk_full(decision, evicted)
    refused = next(filter(was_refused, pods), None)
    pod = refused or _cut_short(decision, pods)
    if cause := pod and disruption_of(pod):
        return _ending(NextAction.RESTART, cause, [refused.node_name] if refused else [])
    return None


def _disk_full(decision: Decision, pod: PodView) -> AttemptResult:
    progress = decision.status.progress
    earlier = (each for each in progress.disk_evictions if decision.now - each < _DISK_MEMORY)
    progress.disk_evictions = [*earlier, decision.now][-_MOST_DISK_EVICTIONS:]
    if len(progress.disk_evictions) < _MOST_DISK_EVICTIONS:
        message = f"Pod {pod.name} was evicted: the disk of {pod.node_name} is full."
        return AttemptResult(NextAction.RESTART, "PodEvicted", message, avoid_nodes=[pod.node_name])
    message = (
        f"Pod {pod.name} filled the disk of {pod.node_name}, as its earlier attempts did theirs. "
        "Write large files to a volume, such as storage.data."
    )
    then = NextAction.PAUSE if decision.observed.blueprint.is_service else NextAction.FAIL
    return AttemptResult(then, "DiskFull", message, avoid_nodes=[pod.node_name])


def _no_shell(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """Only a start can show that an image has no shell. The next does without."""
    if not (gang.progress.has_shell and any(map(lacks_shell, pods))):
        return None
    decision.status.progress.has_shell = False
    return AttemptResult(
        NextAction.RESTART, NO_SHELL, "The image has no shell, so it starts again without."
    )


def _failed(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    progress = gang.progress
    views = bundles.controllers(decision, progress.bundle)
    failure = next(filter(None, (verdict_of(view).failure for view in views)), None)
    is_outlived = (culprit := first_failure(pods)) and _is_held_by_sidecar(culprit)
    if failure is None and (is_outlived or _succeeded_in_name(decision, gang, views)):
        failure = Reason(_JOB_LOST_A_POD[0], "")  # as its Job should have it
    if failure is None:
        # A Job that is suspended loses its pods, and does not fail.
        bereft = _is_job(decision) and progress.ready and progress.first_loss
        return _pod_lost(gang) if bereft and _no_news(decision, gang) else None
    if failure.reason == "RayJobStopped":
        return _ending(NextAction.RETIRE, failure)
    if down := [n for n in _needed_nodes(decision, gang) if n in decision.observed.down_nodes]:
        return node_loss(down)
    if progress.disruption:
        return _ending(NextAction.RESTART, progress.disruption)
    if failure.reason in _JOB_LOST_A_POD:
        return _blame(decision, gang, pods)
    return _ending(NextAction.FAIL, failure)


def _succeeded_in_name(
    decision: Decision, gang: AttemptState, views: Sequence[ObjectView | None]
) -> bool:
    """A program that saves its work on SIGTERM often exits with 0, which its Job takes for done."""
    succeeded = any(verdict_of(view).succeeded for view in views)
    return succeeded and gang.progress.interrupted and _is_job(decision)


def _blame(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> AttemptResult | None:
    """A Job fails alike whether a pod's program failed or someone deleted the pod."""
    if gang.progress.first_loss:
        return _pod_lost(gang)
    if culprit := first_failure(pods):
        return _program_failed(decision, gang, culprit, pods)
    return _pod_lost(gang) if _no_news(decision, gang) else None


def _program_failed(
    decision: Decision, gang: AttemptState, culprit: PodView, pods: Sequence[PodView]
) -> AttemptResult | None:
    progress = gang.progress
    logs = bundles.logs_to_keep(decision, progress.bundle, gang.number, pods)
    if logs and needs_its_log(culprit) and not progress.logs_asked:
        progress.logs_asked, decision.again_at = True, decision.now
        decision.calls.append(logs)
        return None
    return _ending(NextAction.FAIL, gang_failure(culprit, pods, progress.bundle.excerpts))


def _no_news(decision: Decision, gang: AttemptState) -> bool:
    """Whether the watch that is behind has had time to catch up."""
    gang.progress.failing_since = gang.progress.failing_since or decision.now
    return decision.timed_out(gang.progress.failing_since, _POD_NEWS)


def _pod_lost(gang: AttemptState) -> AttemptResult:
    pod = f"Pod {gang.progress.first_loss}" if gang.progress.first_loss else "A pod"
    return AttemptResult(NextAction.RESTART, "PodLost", f"{pod} was deleted.")


def _deleted(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    if ref := bundles.vanished(decision, gang.progress.bundle):
        message = f"{ref.kind} {ref.name} was deleted. To stop the workload, cancel it."
        return AttemptResult(NextAction.RESTART, "ControllerDeleted", message)
    return None


def _misplaced(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    nodes = {"", *gang.nodes}
    for pod in _members(gang, pods):
        if pod.active and pod.node_name not in nodes:
            message = f"Pod {pod.name} is on {pod.node_name}, which was not chosen for it."
            return AttemptResult(NextAction.RESTART, "Misplaced", message)
    return None


def _not_created(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """The cluster can be seen and yet answers with errors, as when a webhook is down."""
    bundle, limit = gang.progress.bundle, decision.observed.settings.start_timeout
    if bundle.created_at or bundle.error is None or bundles.refusal(bundle):
        return None
    return (
        _ending(NextAction.PAUSE, bundle.error)
        if decision.timed_out(gang.placed_at, limit)
        else None
    )


def _stuck(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> AttemptResult | None:
    bundle = gang.progress.bundle
    if gang.progress.ready:
        bundles.note_trouble(decision, bundle, None)
        return None
    too_long = bundles.is_stuck(decision, bundle, pods, gang.size)
    # It is planned again once it has no attempt, which a service with other replicas never has.
    will_change = decision.observed.outdated and len(decision.status.open_gangs) == 1
    if will_change and bundle.trouble and bundle.trouble.reason == PODS_REFUSED:
        return _ending(NextAction.REQUEUE, bundle.trouble)
    if bundle.trouble and (too_long or bundle.trouble.reason in (INVALID, NAME_TAKEN)):
        # What has run once can run again, whatever stands in its way just now.
        is_final = is_own_fault(bundle.trouble) and not decision.status.started_at
        return _ending(NextAction.GIVE_UP if is_final else NextAction.PAUSE, bundle.trouble)
    return None


def _never_bound(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    progress = gang.progress
    members = _members(gang, pods)
    unbound = [pod for pod in members if pod.active and not pod.node_name]
    if any(pod.deleting_at and not pod.finished for pod in members):
        # A replacement waits for its slot through the whole grace of the pod before it.
        unbound = [pod for pod in unbound if GATE not in pod.gates]
    progress.unbound_since = (progress.unbound_since or decision.now) if unbound else None
    limit = decision.observed.settings.bind_timeout
    if progress.unbound_since is None or not decision.timed_out(progress.unbound_since, limit):
        return None
    waited = f"Pod {unbound[0].name} was not bound within {format_duration(limit)}"
    objection = objection_to(unbound)
    if objection is None:
        # Its pods stay gated while one of them is missing.
        cause = progress.bundle.trouble or why_unscheduled(decision, unbound[0])
        return AttemptResult(NextAction.PAUSE, cause.reason, f"{waited}: {cause.message}")
    if "volume" in objection.lower():
        return AttemptResult(NextAction.PAUSE, "VolumeNotBound", f"{waited}: {objection}")
    nodes = [gang.slots[progress.pins.get(pod.uid, 0)]["node"] for pod in unbound]
    return AttemptResult(
        NextAction.REQUEUE, "BindTimeout", f"{waited}: {objection}", avoid_nodes=nodes
    )


def objection_to(pods: Sequence[PodView]) -> str | None:
    """Why kube-scheduler will not bind one of these pods."""
    for pod in pods:
        scheduled = pod.condition("PodScheduled")
        if pod.active and scheduled.get("reason") in ("Unschedulable", "SchedulerError"):
            return str(scheduled.get("message") or scheduled["reason"])
    return None


def why_unscheduled(decision: Decision, pod: PodView) -> Reason:
    if pod.gates:
        whose = "could not be released" if GATE in pod.gates else "is held by another's gate"
        return Reason("NotScheduled", f"it {whose} ({', '.join(pod.gates)}).")
    # kube-scheduler says nothing while it waits for a volume to be made.
    if (report := decision.status.progress.volume_report) and report.unbound:
        message = f"the volume claim {', '.join(report.unbound)} is not bound. {report.complaint}"
        return Reason("VolumeNotBound", message.strip())
    scheduler = decision.observed.blueprint.scheduler_name
    message = f"the scheduler {scheduler} has not looked at it. Is that scheduler running?"
    return Reason("NotScheduled", message)


def _members(gang: AttemptState, pods: Sequence[PodView]) -> list[PodView]:
    """Without a pod that comes later and is outside the gang, as Ray's submitter is."""
    pod_sets = {slot["podSet"] for slot in gang.slots}
    return [pod for pod in pods if pod.pod_set in pod_sets]


# These do not depend on who chose the nodes.
FIRST_CHECKS: tuple[Check, ...] = (_succeeded, _stopped)
LOSS_CHECKS: tuple[Check, ...] = (_node_lost, _interrupted, _no_shell, _failed, _deleted)
START_CHECKS: tuple[Check, ...] = (_not_created, _stuck)
