"""Making, watching and removing a bundle: an attempt's objects, a download, a Service."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import islice

from controlplane.cluster.labels import CONTENT
from controlplane.foundation.schema import Json
from workloads.lifecycle.actions import Create, Inquire, KeepLogs, Remove
from workloads.lifecycle.controllers import NO_PODS, is_controller, verdict_of
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import ObjectView, PodView
from workloads.lifecycle.pods import RESTARTED, fault_of, is_stalled, logs_worth_keeping
from workloads.lifecycle.records import Bundle, Leftover, Reason, Ref
from workloads.lifecycle.start_faults import PULL_FAULTS

UNREACHABLE = "ClusterUnreachable"  # the reason of an error that is not the workload's fault
_SLOW = timedelta(seconds=3)  # a start that takes longer is worth reading events for
_UNTOUCHED_FOR = timedelta(seconds=20)  # likewise, if nothing has a status yet
_INQUIRE_EVERY = timedelta(seconds=10)
_NO_PODS_AFTER = timedelta(seconds=30)
_UNSEEN_AFTER = timedelta(seconds=60)
_MOST_INQUIRIES = 3


def create(
    decision: Decision, bundle: Bundle, render: Callable[[], list[Json]], *, update: bool = False
) -> bool:
    """Ask for the objects until they exist; then return True."""
    if bundle.created_at is None and decision.may_repeat(bundle.asked_at):
        objects = render()
        known = {(ref.kind, ref.name): ref for ref in bundle.refs}
        bundle.refs = [known.get((ref.kind, ref.name), ref) for ref in map(_ref_to, objects)]
        if objects:
            bundle.asked_at = decision.now
            decision.calls.append(Create(bundle, objects, update))
        else:
            bundle.created_at = decision.now
    return bundle.created_at is not None


def _ref_to(obj: Json) -> Ref:
    shared = CONTENT in obj["metadata"].get("annotations", {})
    return Ref(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], shared=shared)


def controllers(decision: Decision, bundle: Bundle) -> list[ObjectView | None]:
    """The bundle's controllers as the watcher sees them. The last one decides success."""
    # By uid, because the Jobs of several attempts may have one name.
    seen = {each.uid: each for each in decision.observed.objects}
    found = []
    for ref in (ref for ref in bundle.refs if is_controller(ref.kind)):
        found.append(seen.get(ref.uid))
        ref.seen = ref.seen or found[-1] is not None
    return found


def vanished(decision: Decision, bundle: Bundle) -> Ref | None:
    """A controller that someone else has deleted."""
    if bundle.created_at is None:
        return None
    refs = [ref for ref in bundle.refs if is_controller(ref.kind)]
    for ref, view in zip(refs, controllers(decision, bundle), strict=True):
        if view is None and (ref.seen or decision.timed_out(bundle.created_at, _UNSEEN_AFTER)):
            return ref
        if view is not None and view.deleting_at:
            return ref
    return None


def is_stuck(decision: Decision, bundle: Bundle, pods: Sequence[PodView], expected: int) -> bool:
    """Note what keeps the pods from starting. True once that has lasted too long."""
    note_trouble(decision, bundle, _trouble(decision, bundle, pods, expected))
    since, limit = bundle.trouble_since, decision.observed.settings.start_timeout
    recovering = bundle.trouble is not None and bundle.trouble.reason == RESTARTED
    recovering |= bundle.pulling  # the pod shows its last failure until this pull ends
    return since is not None and decision.timed_out(since, limit) and not recovering


def note_trouble(decision: Decision, bundle: Bundle, trouble: Reason | None) -> None:
    if trouble and bundle.trouble is None:
        decision.again_at = decision.now  # more is read about a workload that is in trouble
        decision.note(trouble.reason, trouble.message, warning=True)
    bundle.trouble = trouble
    bundle.trouble_since = (bundle.trouble_since or decision.now) if trouble else None


def refusal(bundle: Bundle) -> Reason | None:
    return bundle.error if bundle.error and bundle.error.reason != UNREACHABLE else None


def _trouble(
    decision: Decision, bundle: Bundle, pods: Sequence[PodView], expected: int
) -> Reason | None:
    if bundle.created_at is None:
        return refusal(bundle)
    views = [view for view in controllers(decision, bundle) if view]
    faults = [*map(fault_of, pods), *(verdict_of(view).trouble for view in views)]
    fault = next(filter(None, faults), None)
    if fault and fault.reason in PULL_FAULTS:
        return _pull_trouble(decision, bundle, pods, fault)
    bundle.pulling = False
    if fault:
        return fault
    missing = expected - sum(pod.deleting_at is None for pod in pods)
    stalled = [pod for pod in pods if is_stalled(pod)][:_MOST_INQUIRIES]
    # A refused pod and a volume that does not mount are told of only in events.
    suspects: Sequence[ObjectView | PodView] = views if missing > 0 else stalled
    if not suspects:
        bundle.complaint = None
        return None
    slow = decision.reached(min(_slow_from(each, bundle.created_at) for each in suspects))
    if slow:
        _inquire(decision, bundle, suspects)
    if bundle.complaint is None and not pods and views:
        return _silence(decision, bundle, views[-1])
    return bundle.complaint


def _pull_trouble(
    decision: Decision, bundle: Bundle, pods: Sequence[PodView], fault: Reason
) -> Reason:
    failing = (pod for pod in pods if (each := fault_of(pod)) and each.reason in PULL_FAULTS)
    _inquire(decision, bundle, list(islice(failing, _MOST_INQUIRIES)))
    # Older kubelets leave the registry's answer out while they back off.
    earlier, is_bare = bundle.trouble, fault.message.rstrip(".").endswith('"')
    return earlier if is_bare and earlier and earlier.reason in PULL_FAULTS else fault


def _inquire(decision: Decision, bundle: Bundle, suspects: Sequence[ObjectView | PodView]) -> None:
    if decision.may_repeat(bundle.inquired_at, _INQUIRE_EVERY):
        bundle.inquired_at = decision.now
        decision.calls.append(Inquire(bundle, [each.uid for each in suspects]))


def _slow_from(suspect: ObjectView | PodView, created_at: datetime) -> datetime:
    """Until Kubernetes has taken it up there is no event to read, and asking adds to its load."""
    at_the_latest = created_at + _UNTOUCHED_FOR
    if isinstance(suspect, ObjectView):
        return created_at + _SLOW if suspect.status else at_the_latest
    started = suspect.status.get("startTime")
    return min(datetime.fromisoformat(started) + _SLOW, at_the_latest) if started else at_the_latest


def _silence(decision: Decision, bundle: Bundle, controller: ObjectView) -> Reason | None:
    """A controller with an empty status and no pods has nobody acting on it."""
    if controller.status or not decision.timed_out(
        bundle.created_at or decision.now, _NO_PODS_AFTER
    ):
        return None
    message = f"{controller.kind} {controller.name} has no pods. Is its controller running?"
    return Reason(NO_PODS, message)


def remove(
    decision: Decision,
    bundle: Bundle,
    attempt: int | None,
    *,
    keep_ended_jobs: bool = False,
    grace_seconds: int | None = None,
    done_at: int | None = None,
    disruption: Reason | None = None,
    suspending: bool = False,
) -> bool:
    """Take the objects and their pods away; return True once they hold no resources.

    Ended Jobs can stay for kubectl's sake. They then become leftovers, for the sweep.
    """
    views = controllers(decision, bundle) if keep_ended_jobs else []
    ended = {each.name for each in views if each and each.kind == "Job" and verdict_of(each).ended}
    kept = [ref for ref in bundle.refs if ref.kind == "Job" and ref.name in ended]
    doomed = [ref for ref in bundle.refs if ref not in kept]
    pods = decision.observed.pods_of(attempt) if attempt is not None else []
    lost = decision.lost_nodes()
    alive = [pod for pod in pods if not pod.finished and pod.node_name not in lost]
    logs = logs_to_keep(decision, bundle, attempt, pods)
    if not bundle.removed and (doomed or alive):
        # While pods are seen stopping, the watcher will say when they have; so ask seldom.
        just_stopped = not alive and bundle.error is None
        if just_stopped or decision.may_repeat(bundle.asked_at):
            bundle.asked_at = decision.now
            decision.may_repeat(bundle.asked_at)
            removal = Remove(
                bundle, doomed, attempt, grace_seconds, lost, logs, disruption, done_at, suspending
            )
            decision.calls.append(removal)
        return False
    if kept and attempt is not None:
        leftover = Leftover(attempt, Bundle(kept, logs_kept=bundle.logs_kept))
        decision.status.progress.leftovers.append(leftover)
        if logs:
            decision.calls.append(KeepLogs(leftover.bundle, attempt, logs.pods))
    return True


def logs_to_keep(
    decision: Decision, bundle: Bundle, attempt: int | None, pods: Sequence[PodView]
) -> KeepLogs | None:
    # A node that is down would answer only with a time-out.
    reachable = (pod for pod in pods if pod.node_name not in decision.observed.down_nodes)
    wanted = [] if bundle.logs_kept else logs_worth_keeping(reachable)
    return KeepLogs(bundle, attempt, wanted) if wanted and attempt is not None else None
