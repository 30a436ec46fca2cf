"""Releases and deletes pods that someone else has created: one pod, a gang, or a deleted Job's."""

from collections.abc import Sequence

from workloads.adoption.driver import INTERRUPTIONS, AdoptedDriver
from workloads.adoption.resizing import extra_claim_lost
from workloads.adoption.work import Kind, pod_ref
from workloads.lifecycle import object_groups
from workloads.lifecycle.checks import Check, completion, first_result
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.pods import failure_of, first_failure
from workloads.lifecycle.records import (
    AGAIN,
    AttemptResult,
    AttemptState,
    NextAction,
    TerminalStatus,
)


class AdoptedPodsDriver(AdoptedDriver):
    def result_while_waiting(self, decision: Decision) -> AttemptResult | None:
        adoption = decision.progress.adoption_state()
        if self.work.kind is Kind.JOB:
            return self._job_deleted()
        if self.work.gated:
            adoption.podless_since = None
            return None
        if not decision.status.attempts:
            return _pods_deleted("Its pods were deleted, or left the queue, before they started.")
        # It keeps its position in the queue for a while, for the pods that its controller makes.
        adoption.podless_since = adoption.podless_since or decision.now
        if decision.timed_out(adoption.podless_since, decision.settings.start_timeout):
            message = "It was stopped, and no new pods were made."
            return AttemptResult(NextAction.RETIRE, "NoNewPods", message)
        return None

    def checks(self) -> Sequence[Check]:
        # Its own end comes first, so that finished work never runs again.
        return (self._finished, self._interrupted, extra_claim_lost)

    def start(self, decision: Decision, attempt: AttemptState) -> None:
        """The pods exist already."""

    def stop(self, decision: Decision, attempt: AttemptState, result: AttemptResult) -> bool:
        gone = super().stop(decision, attempt, result)
        if gone and result.next_action in (NextAction.REQUEUE, NextAction.RESTART):
            # It must not take GPUs from others until it has pods again.
            result.next_action = NextAction.RELEASE
        return gone

    def finalize(self, decision: Decision, end: TerminalStatus) -> bool:
        """Delete a cancelled workload's gated pods, which would be adopted again at once."""
        if decision.observed.stop is None:
            return True
        # Only the pods of this moment: a controller may replace them for ever.
        is_first = decision.progress.adoption_state().purpose != "delete"
        request = decision.progress.adoption_request("delete")
        if is_first:
            request.refs = [pod_ref(each.pod) for each in self.work.gated]
        object_groups.remove(decision, request, None)
        return not any(ref.uid in self.work.gated_by_uid for ref in request.refs)

    def _finished(self, decision: Decision, attempt: AttemptState) -> AttemptResult | None:
        pods, is_job = decision.pods(attempt), self.work.kind is Kind.JOB
        if not ((attempt.pods or is_job) and all(pod.finished for pod in pods)):
            return None
        if lost := attempt.progress.first_loss:
            return self._job_deleted() if is_job else _pods_deleted(f"Pod {lost} was deleted.")
        succeeded = sum(each["phase"] == "Succeeded" for each in attempt.pods)
        if succeeded < attempt.size and (pod := first_failure(pods)):
            return AttemptResult.of(NextAction.FAIL, failure_of(pod))
        if succeeded:
            return completion()
        return self._job_deleted() if is_job else _pods_deleted("Its pods were deleted.")

    def _interrupted(self, decision: Decision, attempt: AttemptState) -> AttemptResult | None:
        result = first_result(INTERRUPTIONS, decision, attempt)
        if result is None and not (decision.pods(attempt) or self.work.waiting):
            return _pods_deleted("Its pods were deleted before they started.")
        if result and result.next_action in AGAIN and self.work.kind is not Kind.GANG:
            result.next_action = NextAction.RETIRE  # a pod runs once; its replacement queues anew
        return result

    def _job_deleted(self) -> AttemptResult:
        message = f"{self.work.title} was deleted, or left the queue."
        return AttemptResult(NextAction.RETIRE, "JobDeleted", message)


def _pods_deleted(message: str) -> AttemptResult:
    return AttemptResult(NextAction.RETIRE, "PodsDeleted", message)
