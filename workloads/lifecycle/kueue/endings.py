"""Whether an attempt under Kueue is over."""

from collections.abc import Sequence

from cellwright.common.durations import format_duration
from workloads.lifecycle import bundles, endings
from workloads.lifecycle.actions import RecordEviction
from workloads.lifecycle.controllers import is_suspended
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.kueue import reading
from workloads.lifecycle.observed import KueueView, PodView
from workloads.lifecycle.records import AttemptResult, AttemptState, Delegation, NextAction


def conditions_of(decision: Decision, gang: AttemptState) -> reading.Conditions | None:
    """Of its Kueue Workload: that of its controller, or of a Deployment's newest pod."""
    known = kueue_view(decision).workloads
    pods = sorted(decision.observed.pods_of(gang.number), key=lambda pod: not pod.active)
    owners = [*(ref.uid for ref in gang.progress.bundle.refs), *(pod.uid for pod in pods)]
    return next((known[uid] for uid in owners if uid in known), None)


def kueue_view(decision: Decision) -> KueueView:
    assert decision.observed.kueue is not None
    return decision.observed.kueue


def delegation_of(gang: AttemptState) -> Delegation:
    assert gang.progress.delegation is not None
    return gang.progress.delegation


def find_ending(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    checks: tuple[endings.Check, ...] = (
        *endings.FIRST_CHECKS,
        _evicted,
        _evicted_by_kueue,
        *endings.LOSS_CHECKS,
        _outdated,
        _cannot_start,
    )
    return next(filter(None, (check(decision, gang, pods) for check in checks)), None)


def _evicted(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    claim = decision.observed.claim(gang.progress.claim)
    return endings.ending_for(claim.eviction) if claim and claim.eviction else None


def _evicted_by_kueue(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """Kueue would resume the same Job, without the ranks that had finished. We start it whole."""
    known = kueue_view(decision).workloads
    each = [conditions_of(decision, gang) or [], *(known.get(pod.uid, []) for pod in pods)]
    cause = next(filter(None, (reading.eviction_in(conditions, pods) for conditions in each)), None)
    if cause is None:
        return None
    then = NextAction.PAUSE if cause.reason == "PodsReadyTimeout" else NextAction.REQUEUE
    then = NextAction.RETIRE if cause.reason.startswith("Deactivated") else then
    message = f"Kueue evicted it: {cause.message.removeprefix('Previously: ')}"
    if delegation_of(gang).admitted or gang.slots:
        preemptor = reading.preemptor_in(message)
        requeue = then is not NextAction.RETIRE
        eviction = RecordEviction(gang.progress.claim, cause.reason, message, preemptor, requeue)
        decision.claims.append(eviction)
    return AttemptResult(then, "Preempted" if "Preempted" in message else cause.reason, message)


def _outdated(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """Only one that waits is taken back. What runs finishes as it was admitted."""
    view, delegation = kueue_view(decision), delegation_of(gang)
    if delegation.admitted:
        return None
    if not view.handover.settings.delegates:
        return AttemptResult(
            NextAction.RELEASE, "AdmissionChanged", "Kueue no longer admits workloads."
        )
    if delegation.priority != decision.observed.blueprint.plan.demand.priority:
        return AttemptResult(NextAction.RELEASE, "Updated", "Its priority was edited.")
    return None


def _cannot_start(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """No time-out runs while it is Kueue's to wait for."""
    bundle = gang.progress.bundle
    held = any(map(is_suspended, bundles.controllers(decision, bundle)))
    # A Deployment has its pod before Kueue looks at it, so one without is in trouble of its own.
    podless = decision.observed.blueprint.plan.controller == "Deployment" and not pods
    if bundle.created_at and not podless and (held or not delegation_of(gang).admitted):
        bundles.note_trouble(decision, bundle, None)
        gang.progress.unbound_since = None
        return None
    checks = (*endings.START_CHECKS, _never_bound)
    return next(filter(None, (check(decision, gang, pods) for check in checks)), None)


def _never_bound(
    decision: Decision, gang: AttemptState, pods: Sequence[PodView]
) -> AttemptResult | None:
    """Kueue may admit a gang that the nodes cannot hold, and half a gang keeps its GPUs."""
    progress, limit = gang.progress, decision.observed.settings.bind_timeout
    unbound = [pod for pod in members(decision, pods) if pod.active and not pod.node_name]
    progress.unbound_since = (progress.unbound_since or decision.now) if unbound else None
    if progress.unbound_since is None or not decision.timed_out(progress.unbound_since, limit):
        return None
    waited = f"Pod {unbound[0].name} was not bound within {format_duration(limit)}"
    if objection := endings.objection_to(unbound):
        return AttemptResult(NextAction.REQUEUE, "BindTimeout", f"{waited}: {objection}")
    cause = endings.why_unscheduled(decision, unbound[0])
    return AttemptResult(NextAction.PAUSE, cause.reason, f"{waited}: {cause.message}")


def members(decision: Decision, pods: Sequence[PodView]) -> list[PodView]:
    """Without Ray's submitter."""
    pod_sets = {each.name for each in decision.observed.blueprint.plan.demand.pod_sets}
    return [pod for pod in pods if pod.pod_set in pod_sets]
