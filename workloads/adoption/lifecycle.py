"""The whole decision about one adopted Job, pod or gang."""

import uuid
from dataclasses import replace

from controlplane.cluster import labels
from controlplane.cluster.settings_spec import SettingsSpec
from workloads.adoption import attempt, jobs
from workloads.adoption.demand import ADOPTION_OFF, WAITING_FOR_PODS, adopts
from workloads.adoption.events import tell_owner
from workloads.adoption.resizing import Resizing
from workloads.adoption.source import JobView, Kind, Source, pod_ref
from workloads.adoption.terms import queue_named
from workloads.lifecycle import attempts, bookings, bundles, summary, workload
from workloads.lifecycle.actions import Submit
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import ObservedState
from workloads.lifecycle.preparation import prepare
from workloads.lifecycle.records import (
    AttemptResult,
    AttemptState,
    Booking,
    NextAction,
    Reason,
    Status,
    TerminalStatus,
)
from workloads.phases import Phase

_ADOPTING = Reason("Adopting", "Its Job is being given Cellwright's gate.")
_STARTED = Reason(
    "AlreadyStarted", "Its Job has already started once, so it cannot take the gate. Make it anew."
)
_NO_FAULT = (WAITING_FOR_PODS, ADOPTION_OFF, _ADOPTING.reason)
# After these the Job is no longer this workload's to touch.
_MOVED, _ESCAPED = "QueueChanged", "ResumedByAnother"
_PHASES = {
    NextAction.COMPLETE: Phase.COMPLETE,
    NextAction.FAIL: Phase.FAILED,
    NextAction.RETIRE: Phase.TERMINATED,
}


class Adopted:
    def __init__(
        self, observed: ObservedState, status: Status, source: Source, settings: SettingsSpec
    ) -> None:
        pods = attempt.with_pinned(source, observed.pods, status.open_gangs)
        # The claims by which a Job has grown are its Resizing's to tend, and hidden from the rest.
        own = {gang.progress.claim for gang in status.open_gangs}
        self._further = [claim for claim in observed.claims if own and claim.uid not in own]
        claims = [claim for claim in observed.claims if not own or claim.uid in own]
        self._decision = Decision(replace(observed, pods=pods, claims=claims), status)
        self._resizing: Resizing | None = None
        self._source, self._settings = source, settings

    def decide(self, queue: str, blocker: Reason | None) -> Decision:
        """Updates the status in place. `blocker` is what keeps its demand out of the line."""
        decision, status = self._decision, self._decision.status
        # Under Kueue, what runs ends as it was admitted, and what is cancelled must still stop.
        is_seen_out = bool(status.open_gangs or decision.observed.stop)
        if status.finished_at is None:
            self._live(queue, blocker)
            tell_owner(decision, self._source)
        if self._settings.observing or not (adopts(self._settings) or is_seen_out):
            decision.calls.clear()
        decision.forget = decision.observed.deleted and status.finished_at is not None
        return decision

    def _live(self, queue: str, blocker: Reason | None) -> None:
        decision, progress = self._decision, self._decision.status.progress
        was_ready = {gang.number for gang in decision.status.gangs if gang.progress.ready}
        if gangs := decision.status.open_gangs:
            self._advance(gangs[0])
        elif not (progress.finale or decision.observed.stop):
            progress.finale = self._outcome_while_waiting(queue)
            if progress.finale is None:
                blocker = self._stand_in_line(decision.observed.refusal or blocker)
        summary.summarize_placement(decision)
        if end := workload.coming_end(decision):
            workload.finish(decision, end, ready=self._let_go(end))
        else:
            workload.judge_schedulable(decision)
            workload.watch_duration(decision, was_ready)
            self._summarize(blocker)
            if self._resizing and decision.status.open_gangs:
                self._resizing.summarize()
        if decision.status.finished_at is None and (
            error := jobs.custody_of(decision).request.error
        ):
            decision.status.reason, decision.status.message = error.reason, error.message

    def _advance(self, gang: AttemptState) -> None:
        decision = self._decision
        self._resizing = Resizing(decision, gang, self._further)
        attempt.advance(decision, self._source, gang, self._resizing, self._settings)
        if not (gang.ended_at and (ending := gang.progress.ending)):
            return
        if self._source.job is None and ending.then in (NextAction.REQUEUE, NextAction.RESTART):
            # It has no pods now, and must not take GPUs from others until it has again.
            ending = replace(ending, then=NextAction.RELEASE)
        bookings.follow_up(decision, gang, ending)
        decision.again_at = decision.now

    def _outcome_while_waiting(self, queue: str) -> TerminalStatus | None:
        source = self._source
        ending = self._job_ending(queue) if source.kind is Kind.JOB else self._pods_ending()
        return (
            TerminalStatus(_PHASES[ending.then], ending.reason, ending.message) if ending else None
        )

    def _job_ending(self, queue: str) -> AttemptResult | None:
        job = self._source.job
        if (ending := attempt.outcome_of_job(self._source)) or job is None:
            return ending
        if labels.STOPPED in job.annotations:
            return AttemptResult(
                NextAction.RETIRE, "Stopped", f"Its Job was annotated {labels.STOPPED}."
            )
        if (named := queue_named(job.labels)) not in ("", queue):
            return AttemptResult(NextAction.RETIRE, _MOVED, f"Its Job now names the queue {named}.")
        if not (job.suspended or job.is_gated):
            message = "Someone resumed its Job before it was gated, so it runs outside the queue."
            return AttemptResult(NextAction.RETIRE, _ESCAPED, message)
        return None

    def _pods_ending(self) -> AttemptResult | None:
        decision, custody = self._decision, jobs.custody_of(self._decision)
        if self._source.gated:
            custody.podless_since = None
            return None
        if not decision.status.attempts:
            message = "Its pods were deleted, or left the queue, before they started."
            return AttemptResult(NextAction.RETIRE, "PodsDeleted", message)
        # It keeps its turn for a while, for the pods that its controller makes next.
        custody.podless_since = custody.podless_since or decision.now
        if decision.timed_out(custody.podless_since, decision.observed.settings.start_timeout):
            return AttemptResult(
                NextAction.RETIRE, "NoNewPods", "It was stopped, and no new pods were made."
            )
        return None

    def _stand_in_line(self, blocker: Reason | None) -> Reason | None:
        decision, job = self._decision, self._source.job
        if decision.observed.refusal:
            decision.may_repeat(None)  # a change of its queue nudges no workload
        elif job and adopts(self._settings) and not self._source.fault:
            unheld = self._hold(job)
            blocker = blocker or unheld
        if blocker := blocker or prepare(decision):
            for claim in decision.observed.claims:
                bookings.release(decision, claim.uid)
        else:
            self._keep_claim()
        return blocker

    def _hold(self, job: JobView) -> Reason | None:
        """Keep it gated and suspended. It claims nothing before it has the gate."""
        decision = self._decision
        if not job.is_gated:
            jobs.gate(decision, job, self._settings)
            request = jobs.custody_of(decision).request
            if request.error and "field is immutable" in request.error.message:
                request.error = _STARTED  # Kubernetes' own words quote the whole template
            return request.error or _ADOPTING
        if job.suspended:
            jobs.request_for(decision, "")  # nothing is asked of it now
        jobs.suspend(decision, job)
        return None

    def _keep_claim(self) -> None:
        decision, progress = self._decision, self._decision.status.progress
        plan = decision.observed.blueprint.plan
        revision = bookings.demand_revision(plan, progress.volume_report)
        for claim in decision.observed.claims:
            booking = progress.bookings.get(claim.uid)
            if booking is None or booking.revision != revision:
                bookings.release(decision, claim.uid)
                continue
            if claim.slots and claim.placements > booking.placements:
                booking.placements = claim.placements
                self._advance(attempts.new_attempt(decision, claim))
            return
        if progress.paused_until is None or decision.reached(progress.paused_until):
            progress.paused_until = progress.setback = None
            uid = str(uuid.uuid4())
            progress.bookings = {uid: Booking(revision)}
            decision.claims.append(Submit(uid))

    def _let_go(self, end: TerminalStatus) -> bool:
        """True once nothing is left that would be adopted again at once."""
        decision, source = self._decision, self._source
        if source.job:
            is_over = source.job.verdict.ended or end.reason in (_MOVED, _ESCAPED)
            return is_over or jobs.leave_stopped(decision, source.job, end.message)
        if decision.observed.stop is None:
            return True
        # Only the pods of this moment: a controller may replace them for ever.
        is_first = jobs.custody_of(decision).purpose != "delete"
        request = jobs.request_for(decision, "delete")
        if is_first:
            request.refs = [pod_ref(each.pod) for each in source.gated]
        bundles.remove(decision, request, None)
        return not {ref.uid for ref in request.refs} & {each.pod.uid for each in source.gated}

    def _summarize(self, blocker: Reason | None) -> None:
        decision = self._decision
        if blocker is None or blocker.reason not in _NO_FAULT:
            summary.summarize_live(decision, blocker)
            return
        summary.show(decision, Phase.PENDING, blocker.reason, blocker.message)
        waiting = {"reason": blocker.reason, "message": blocker.message, "blockedBy": []}
        decision.status.waiting = waiting
        decision.set_condition("Admitted", False, "Pending", "It has no place yet.")
