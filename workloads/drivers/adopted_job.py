"""Gates, resumes and suspends a Job that someone else has created.

The gate in its template is what holds its pods back. So a patch that is late, or a Job that
someone else resumes, can start nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from cellwright.common.durations import format_duration
from controlplane.cluster import labels
from controlplane.foundation.schema import Json
from workloads.adoption import resizing
from workloads.adoption.demand import ADOPTING, adopts, tolerations_for
from workloads.adoption.driver import INTERRUPTIONS, AdoptedDriver
from workloads.adoption.terms import queue_named
from workloads.adoption.work import JobView
from workloads.columns import PodSummary
from workloads.lifecycle.actions import Patch
from workloads.lifecycle.checks import Check, completion
from workloads.lifecycle.decision import RETRY, Decision
from workloads.lifecycle.pods import summarize
from workloads.lifecycle.records import (
    NO_PODS,
    AttemptResult,
    AttemptState,
    NextAction,
    Reason,
    TerminalStatus,
)

_MOST_FINISHED = 100  # pods that are shown of a Job with many completions
_SUSPENDING = timedelta(seconds=30)  # for the Job's controller to delete its own pods
_AFTER_REFUSAL = timedelta(seconds=30)
_STARTED = Reason(
    "AlreadyStarted", "Its Job has already started once, so it cannot take the gate. Make it anew."
)
_STOPPED = Reason("Stopped", f"Its Job was annotated {labels.STOPPED}.")
# After these the Job is no longer this workload's to touch.
_MOVED, _ESCAPED = "QueueChanged", "ResumedByAnother"


@dataclass
class AdoptedJobDriver(AdoptedDriver):
    job: JobView
    queue: str

    def result_while_waiting(self, decision: Decision) -> AttemptResult | None:
        job = self.job
        if result := self._own_result():
            return result
        if labels.STOPPED in job.annotations:
            return AttemptResult.of(NextAction.RETIRE, _STOPPED)
        if (named := queue_named(job.labels)) not in ("", self.queue):
            return AttemptResult(NextAction.RETIRE, _MOVED, f"Its Job now names the queue {named}.")
        if not (job.suspended or job.is_gated):
            message = "Someone resumed its Job before it was gated, so it runs outside the queue."
            return AttemptResult(NextAction.RETIRE, _ESCAPED, message)
        return None

    def hold_back(self, decision: Decision) -> Reason | None:
        """Keep the Job gated and suspended. It gets no claim before it has the gate."""
        blocker = super().hold_back(decision)
        is_out = decision.progress.terminal_status or decision.observed.refusal or self.work.fault
        if is_out or not adopts(self.settings):
            return blocker
        if not self.job.is_gated:
            ungated = self._add_gate(decision)
            return blocker or ungated
        if self.job.suspended:
            decision.progress.adoption_request("")  # forgets the last one's error
        self._suspend(decision)
        return blocker

    def summarize_pods(self, decision: Decision, attempt: AttemptState) -> list[PodSummary]:
        pods = decision.pods(attempt)
        finished = sorted((pod for pod in pods if pod.finished), key=lambda p: (p.phase, p.name))
        shown = [*(pod for pod in pods if not pod.finished), *finished[:_MOST_FINISHED]]
        return summarize(attempt.pods, shown, keep_all=False)

    def checks(self) -> Sequence[Check]:
        # Its own end comes first, so that finished work never runs again.
        return (self._own_result, *INTERRUPTIONS, self._withdrawn, resizing.extra_claim_lost)

    def start(self, decision: Decision, attempt: AttemptState) -> None:
        if not self._was_resumed(decision, attempt):
            stamp = _stamp(decision, attempt)
            self._patch(decision, f"resume {stamp}", {"suspend": False}, {labels.ATTEMPT: stamp})
        resizing.take_new_slots(decision, attempt, self.job.pod_count)

    def stop(self, decision: Decision, attempt: AttemptState, result: AttemptResult) -> bool:
        """Suspend the Job, and delete the pods that its controller then leaves."""
        progress = attempt.progress
        if not self.job.status.ended:
            # Its controller would give the pods their own grace, which a kubelet never shortens.
            pods_first = result.grace_seconds is not None and progress.objects.requested_at is None
            if pods_first and not super().stop(decision, attempt, result):
                decision.again_at = decision.now
                return False
            self._suspend(decision)
            since = progress.failing_since = progress.failing_since or decision.now
            overdue = self.job.suspended and decision.timed_out(since, _SUSPENDING)
            if any(pod.active for pod in decision.pods(attempt)) and not overdue:
                return False
        return super().stop(decision, attempt, result)

    def update_claims(self, decision: Decision, attempt: AttemptState) -> None:
        super().update_claims(decision, attempt)
        if attempt.progress.result is None:
            unplaced = sum(each.pod.uid not in attempt.progress.pins for each in self.work.waiting)
            resizing.resize(decision, attempt, self.job.pod_count, unplaced)

    def finalize(self, decision: Decision, end: TerminalStatus) -> bool:
        """Leave the Job suspended and annotated, so that it is not adopted again at once."""
        is_out = self.job.status.ended or end.reason in (_MOVED, _ESCAPED)
        if is_out or labels.STOPPED in self.job.annotations:
            return True
        self._patch(decision, "stop", {"suspend": True}, {labels.STOPPED: end.message})
        return False

    def _own_result(self, *_: object) -> AttemptResult | None:
        status = self.job.status
        if status.failure:
            return AttemptResult.of(NextAction.FAIL, status.failure)
        return completion() if status.succeeded else None

    def _withdrawn(self, decision: Decision, attempt: AttemptState) -> AttemptResult | None:
        """The Job was suspended or scaled to zero, or does not create its pods."""
        job, pods, limit = self.job, decision.pods(attempt), decision.settings.start_timeout
        if job.suspended and self._was_resumed(decision, attempt):
            if labels.STOPPED in job.annotations:
                return AttemptResult.of(NextAction.RETIRE, _STOPPED)
            return AttemptResult(NextAction.REQUEUE, "Suspended", "Someone else suspended its Job.")
        if job.paused and all(pod.finished for pod in pods):
            message = "Its Job's parallelism was set to 0."
            return AttemptResult(NextAction.REQUEUE, "ScaledToZero", message)
        is_short = len(attempt.pods) < min(attempt.size, job.pod_count or 1)
        if is_short and not attempt.progress.ready and decision.timed_out(attempt.placed_at, limit):
            made = f"Its Job made {len(pods)} of {attempt.size} pods in {format_duration(limit)}"
            message = f"{made}; the Job's events may say why."
            return AttemptResult(NextAction.PAUSE, NO_PODS, message)
        return None

    def _was_resumed(self, decision: Decision, attempt: AttemptState) -> bool:
        """Whether the watcher has seen it resumed for this attempt."""
        return self.job.annotations.get(labels.ATTEMPT) == _stamp(decision, attempt)

    def _add_gate(self, decision: Decision) -> Reason:
        """Return why it waits meanwhile. Kubernetes allows this only until the Job first starts."""
        job = self.job
        gates = dict.fromkeys([*job.template.pod.gates, labels.GATE])
        ours = {labels.ADOPTED_JOB: job.uid, labels.QUEUE: queue_named(job.labels)}
        spec: Json = {"schedulingGates": [{"name": name} for name in gates]}
        if tolerations := tolerations_for(job.template, self.settings):
            spec["tolerations"] = tolerations
        self._patch(decision, "gate", {"template": {"metadata": {"labels": ours}, "spec": spec}})
        request = decision.progress.adoption_request("gate")
        if request.error and "field is immutable" in request.error.message:
            request.error = _STARTED  # Kubernetes' own message quotes the whole template
        return request.error or ADOPTING

    def _suspend(self, decision: Decision) -> None:
        if not self.job.suspended:
            self._patch(decision, f"suspend {decision.status.attempts}", {"suspend": True})

    def _patch(
        self, decision: Decision, purpose: str, spec: Json, annotations: Json | None = None
    ) -> None:
        request = decision.progress.adoption_request(purpose)
        if decision.may_repeat(request.requested_at, _AFTER_REFUSAL if request.refusal else RETRY):
            request.requested_at = decision.now
            # With the uid, the API server refuses it for another Job of the same name.
            metadata = {"uid": self.job.uid, "annotations": annotations or {}}
            patch = {"metadata": metadata, "spec": spec}
            decision.calls.append(Patch(request, self.job.ref, patch))


def _stamp(decision: Decision, attempt: AttemptState) -> str:
    return f"{decision.observed.identity.uid}/{attempt.number}"
