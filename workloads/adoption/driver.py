"""The base of the drivers of adopted work, whose objects another controller creates."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from controlplane.cluster import labels
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.schema import Json
from workloads.adoption.demand import (
    ADOPTING,
    ADOPTION_OFF,
    WAITING_FOR_PODS,
    adopts,
    tolerations_for,
)
from workloads.adoption.events import emit_events
from workloads.adoption.resizing import show_wait_to_grow
from workloads.adoption.work import AdoptedWork, GatedPod
from workloads.lifecycle import checks, object_groups
from workloads.lifecycle.claims import unused_claims
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.driver import Driver
from workloads.lifecycle.gates import assign_slots
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pods import fault_of
from workloads.lifecycle.records import AttemptResult, AttemptState, NextAction, Reason

# The causes that end an attempt from outside, whatever its controller does.
INTERRUPTIONS = (
    checks.workload_stopped,
    checks.placement_lost,
    checks.evicted,
    checks.node_lost,
    checks.never_bound,
)


@dataclass
class AdoptedDriver(Driver):
    """Created for each decision."""

    work: AdoptedWork
    settings: SettingsSpec
    blocker: Reason | None  # what planning has found that keeps it out of the queue

    routine_waits = (WAITING_FOR_PODS, ADOPTION_OFF, ADOPTING.reason)

    @abstractmethod
    def result_while_waiting(self, decision: Decision) -> AttemptResult | None:
        """How the work has ended or left the queue, if it has, while it had no attempt."""

    def before_decision(self, decision: Decision) -> None:
        """A pod that was patched just now may still be seen gated, and without our labels."""
        pods = [pod for pod in decision.observed.pods if labels.GATE not in pod.gates]
        for attempt in decision.status.open_attempts:
            pinned = (each for each in self.work.gated if each.pod.uid in attempt.progress.pins)
            pods += [self._as_member(each, attempt) for each in pinned]
        decision.observed = replace(decision.observed, pods=pods)

    def may_queue(self, decision: Decision) -> bool:
        """Its demand is read from its pods, and only in a pass that finds it with no attempt."""
        return not decision.status.current_attempts

    def hold_back(self, decision: Decision) -> Reason | None:
        if result := self.result_while_waiting(decision):
            decision.progress.terminal_status = result.terminal_status()
            return Reason(result.reason, result.message)
        return decision.observed.refusal or self.blocker

    def observe(self, decision: Decision, attempt: AttemptState) -> None:
        progress, pods = attempt.progress, decision.pods(attempt)
        progress.ready |= sum(pod.phase != "Pending" for pod in pods) >= attempt.size
        if progress.ready and attempt.running_at is None:
            attempt.running_at = decision.now
        # A fault is only shown: what to do about a crash is for its own controller to decide.
        fault = next(filter(None, map(fault_of, pods)), None)
        object_groups.record_fault(decision, progress.objects, fault)
        present = [pod for pod in pods if not pod.deleting_at]
        if len(present) >= attempt.size:
            progress.first_loss = ""  # replaced
        elif not progress.first_loss and not any(pod.finished for pod in present):
            gone = [pod["name"] for pod in attempt.pods if pod["gone"] and pod["exitCode"] is None]
            leaving = [pod.name for pod in pods if pod.deleting_at and not pod.finished]
            progress.first_loss = next(iter(leaving + gone), "")

    def pods_to_ungate(self, decision: Decision, attempt: AttemptState) -> Sequence[PodView]:
        new = [each for each in self.work.waiting if each.pod.uid not in attempt.progress.pins]
        # A gang starts with the pods that it was sized by; later ones only fill free slots.
        if not (self.work.job or attempt.progress.pinned_at):
            new = new[: attempt.size]
        members = (self._as_member(each, attempt) for each in new)
        return assign_slots(attempt, [*decision.pods(attempt), *members])

    def ungate_patch(self, decision: Decision, attempt: AttemptState, pod: PodView) -> Json:
        """Also gives the pod the labels and tolerations that our own pods are rendered with."""
        identity = decision.observed.identity
        spec = super().ungate_patch(decision, attempt, pod)["spec"]
        if tolerations := tolerations_for(self.work.gated_by_uid[pod.uid], self.settings):
            spec["tolerations"] = tolerations
        ours = {labels.INSTALLATION: identity.installation, labels.WORKLOAD: identity.uid}
        ours |= {labels.POD_SET: pod.pod_set, labels.ATTEMPT: str(attempt.number)}
        return {"metadata": {"uid": pod.uid, "labels": ours}, "spec": spec}

    def stop(self, decision: Decision, attempt: AttemptState, result: AttemptResult) -> bool:
        """Delete its pods, marked as disrupted unless it has ended by itself."""
        by_itself = result.next_action in (NextAction.COMPLETE, NextAction.FAIL)
        return object_groups.remove(
            decision,
            attempt.progress.objects,
            attempt.number,
            grace_seconds=result.grace_seconds,
            disruption=None if by_itself else Reason("PreemptionByCellwright", result.message),
            suspending=self.work.job is not None and not self.work.job.status.ended,
        )

    def update_claims(self, decision: Decision, attempt: AttemptState) -> None:
        if attempt.progress.result:  # it no longer grows
            for claim in unused_claims(decision):
                decision.release_claim(claim.uid)
        if attempt.ended_at:
            decision.again_at = decision.now  # to queue it again

    def after_decision(self, decision: Decision) -> None:
        show_wait_to_grow(decision)
        status, adoption = decision.status, decision.progress.adoption
        if status.finished_at is None and adoption and (error := adoption.request.error):
            status.reason, status.message = error.reason, error.message
        emit_events(decision, self.work)
        # Under Kueue, what runs ends as it was admitted, and what is cancelled must still stop.
        must_end = bool(status.current_attempts or decision.observed.stop)
        if self.settings.observing or not (adopts(self.settings) or must_end):
            decision.calls.clear()

    def _as_member(self, gated: GatedPod, attempt: AttemptState) -> PodView:
        place = {labels.POD_SET: self.work.pod_set_of(gated), labels.ATTEMPT: str(attempt.number)}
        return replace(gated.pod, labels={**gated.pod.labels, **place})
