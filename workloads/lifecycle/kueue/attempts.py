"""One attempt, from handing it to Kueue until its pods are gone."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import count

from controlplane.cluster.kueue.conditions import wants_quota
from controlplane.cluster.labels import GATE
from controlplane.foundation.schema import Json
from scheduling.kueue.reports import Assignment, Report, Shortage
from workloads.lifecycle import attempts, bundles
from workloads.lifecycle.actions import Delegate, Pin, ReportClaim
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.endings import objection_to
from workloads.lifecycle.kueue import reading
from workloads.lifecycle.kueue.endings import (
    conditions_of,
    delegation_of,
    find_ending,
    kueue_view,
    members,
)
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pods import index_of, summarize
from workloads.lifecycle.records import AttemptProgress, AttemptState, Delegation, Reason
from workloads.render.kueue import release_patch, render_for_kueue

_SILENT_AFTER = timedelta(seconds=30)
_HANDED_OVER = Reason("Queued", "Waiting for Kueue.")


def open_attempt(decision: Decision, claim: str) -> None:
    status, plan = decision.status, decision.observed.blueprint.plan
    status.attempts += 1
    size = sum(pods.count for pods in plan.demand.pod_sets)
    delegation = Delegation(size, plan.demand.priority, _HANDED_OVER)
    progress = AttemptProgress(claim, plan.revision, delegation=delegation)
    progress.has_shell = status.progress.has_shell
    gang = AttemptState(status.attempts, [], decision.now, progress)
    status.gangs.append(gang)
    handover = kueue_view(decision).handover
    decision.claims.append(Delegate(claim, Report(plan.gpu_resource), handover.priority_class))
    decision.note("HandedOver", f"Attempt {gang.number} was handed to Kueue.")
    _create(decision, gang)


def advance(decision: Decision, gang: AttemptState) -> None:
    progress = gang.progress
    pods = decision.observed.pods_of(gang.number)
    gang.pods = summarize(gang.pods, pods, keep_all=not decision.observed.blueprint.is_service)
    conditions = conditions_of(decision, gang)
    if progress.ending is None:
        _follow_admission(decision, gang, pods, conditions)
        gang.slots = _slots(decision, gang, pods)
        attempts.observe(decision, gang, pods)
        if ending := find_ending(decision, gang, pods):
            attempts.end(decision, gang, ending)
    if progress.ending is None:
        _create(decision, gang)
        _release_pods(decision, gang, pods)
    else:
        attempts.wind_down(decision, gang, progress.ending, pods)
    claim = decision.observed.claim(progress.claim)
    report = _report(decision, gang, pods, conditions)
    if claim and gang.ended_at is None and report != claim.report:
        decision.claims.append(ReportClaim(claim.uid, report))


def _create(decision: Decision, gang: AttemptState) -> None:
    blueprint, volumes = decision.observed.blueprint, decision.status.progress.volume_report

    def render() -> list[Json]:
        handover, terms = kueue_view(decision).handover, volumes.node_terms if volumes else ()
        plan, identity, has_shell = blueprint.plan, blueprint.identity, gang.progress.has_shell
        return render_for_kueue(plan, identity, gang.number, handover, terms, has_shell=has_shell)

    bundles.create(decision, gang.progress.bundle, render)


def _follow_admission(
    decision: Decision,
    gang: AttemptState,
    pods: Sequence[PodView],
    conditions: reading.Conditions | None,
) -> None:
    """Pods come through another watch than Kueue's word, and can be ahead of it."""
    delegation, bundle = delegation_of(gang), gang.progress.bundle
    is_lone_pod = decision.observed.blueprint.plan.controller == "Deployment"
    if is_lone_pod:  # a replacement is admitted anew
        admitted = any(pod.active and pod.node_name for pod in pods)
    else:
        admitted = delegation.admitted or any(pod.node_name for pod in pods)
    if admitted or reading.is_admitted(conditions or []):
        if not delegation.admitted:
            gang.placed_at = gang.placed_at if gang.running_at else decision.now
            decision.note("Admitted", f"Kueue admitted attempt {gang.number}.")
        delegation.waiting = None
    elif conditions is not None:
        delegation.waiting = reading.why_waiting(conditions)
    elif bundle.created_at and not gang.running_at and _is_silent(decision, gang):
        kind = bundle.refs[-1].kind
        message = f"Kueue has not taken up its {kind}. Is Kueue running, and set to manage these?"
        delegation.waiting = Reason("KueueSilent", message)
    else:
        delegation.waiting = bundle.error or _HANDED_OVER


def _is_silent(decision: Decision, gang: AttemptState) -> bool:
    return decision.timed_out(gang.progress.bundle.created_at or decision.now, _SILENT_AFTER)


def _slots(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> list[Json]:
    """Where its pods are or were. A slot outlives its pod, so that a lost node is noticed."""
    sizes = {each.name: each.gpus for each in decision.observed.blueprint.plan.demand.pod_sets}
    is_job = decision.observed.blueprint.plan.controller == "Job"
    bound = [pod for pod in members(decision, pods) if is_job or not pod.finished]
    down = decision.observed.down_nodes
    slots = {(s["podSet"], s["index"]): s for s in gang.slots if is_job or s["node"] in down}
    if gang.progress.revision != decision.observed.blueprint.plan.revision and gang.slots:
        sizes = {slot["podSet"]: slot["gpus"] for slot in gang.slots}  # it was edited since
    for seat in _seats(bound):
        place = {"podSet": seat.pod_set, "index": seat.index, "node": seat.node}
        slots[seat.pod_set, seat.index] = {**place, "gpus": sizes.get(seat.pod_set, 0)}
    return [slots[key] for key in sorted(slots)] or gang.slots


def _seats(pods: Sequence[PodView]) -> tuple[Assignment, ...]:
    """Ray's pods have no index, and take the first that is free."""
    seats: dict[tuple[str, int], Assignment] = {}
    for pod in sorted((pod for pod in pods if pod.node_name), key=lambda pod: pod.name):
        index = next(at for at in count(index_of(pod)) if (pod.pod_set, at) not in seats)
        seats[pod.pod_set, index] = Assignment(pod.pod_set, index, pod.node_name)
    return tuple(seats[key] for key in sorted(seats))


def _release_pods(decision: Decision, gang: AttemptState, pods: Sequence[PodView]) -> None:
    """Our gate goes last, so that the patch cannot race with Kueue's for the list of gates."""
    progress, avoided = gang.progress, kueue_view(decision).avoided
    # The other controllers make no pod until they are resumed.
    early = decision.observed.blueprint.plan.controller == "Deployment"
    if early and not delegation_of(gang).admitted:
        return
    gated = [pod for pod in pods if pod.active and list(pod.gates) == [GATE]]
    asked = [pod for pod in gated if pod.uid in progress.pins]
    repeats = asked if asked and decision.may_repeat(progress.pinned_at) else []
    due = [*(pod for pod in gated if pod not in asked), *repeats]
    progress.pins = {pod.uid: 0 for pod in gated}
    decision.calls += [Pin(pod.name, release_patch(pod.constraints, avoided)) for pod in due]
    if due:
        progress.pinned_at = decision.now
        decision.may_repeat(progress.pinned_at)


def _report(
    decision: Decision,
    gang: AttemptState,
    pods: Sequence[PodView],
    conditions: reading.Conditions | None,
) -> Report:
    waiting, claim = delegation_of(gang).waiting, decision.observed.claim(gang.progress.claim)
    resource = claim.report.resource if claim and claim.report else ""
    seats = _seats([pod for pod in members(decision, pods) if not pod.finished])
    is_live = gang.progress.ending is None
    if waiting and not seats:
        lacks = Shortage.QUOTA if is_live and wants_quota(conditions or []) else Shortage.NOTHING
        return Report(resource, None, (), lacks, waiting.reason, waiting.message)
    lacks = Shortage.ROOM if is_live and objection_to(pods) else Shortage.NOTHING
    return Report(resource, gang.placed_at, seats, lacks)
