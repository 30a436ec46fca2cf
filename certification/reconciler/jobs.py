"""A Job's life: its dependencies and workload, watching it, judging its log, and clearing up."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from cellwright.common.durations import format_duration
from certification.controllers import POLL, RUNS
from certification.logs.goodput import summarize
from certification.logs.measurement import LogKind, Measurement
from certification.logs.profile import LogProfileSpec
from certification.logs.training import Segment
from certification.models import Certification, Job
from certification.planning.render import render_dependencies, render_workload
from certification.reconciler import dependencies
from certification.reconciler.leasing import Lease, reconcile_each
from certification.reconciler.monitor import unhealthy_nodes
from certification.reconciler.reading import PodLogs
from certification.records import Record
from certification.spec.options import Evict
from certification.spec.template import Placement
from certification.states import CANCELLED, Outcome, Phase
from certification.verdicts.stalls import find_stall
from certification.verdicts.thresholds import Finding, Judgement, judge
from controlplane.cluster.installation import current_settings
from controlplane.cluster.kube.client import connect
from controlplane.cluster.kube.errors import (
    ClusterError,
    Missing,
    ObserveOnly,
    Rejected,
    Unreachable,
)
from controlplane.cluster.models import Node, Pod
from controlplane.foundation.errors import CellwrightError, NotFound
from controlplane.foundation.reconciling import Batch
from workloads import phases, services
from workloads.models import Attempt, Workload

_POD_WAIT = timedelta(minutes=5)
_SOON = timedelta(seconds=2)
_NO_PROGRAM = (126, 127)  # a shell's exit codes, which blame the image and not the node


class Progress(Record):
    """What is remembered between passes."""

    attempt: int = 0  # of the present workload
    earlier: list[Segment] = []  # training, before the last restart
    segments: list[Segment] = []
    read_to: dict[str, float] = {}
    sampled_at: datetime | None = None
    blocked_since: datetime | None = None
    ended_at: datetime | None = None  # when its workload was first seen to have succeeded


def reconcile_jobs(batch: Batch[Job]) -> None:
    reconcile_each(batch, _reconcile)


def _reconcile(job: Job, lease: Lease[Job]) -> datetime | None:
    return None if job.cleaned_at else _JobPass(job, lease).run()


class _JobPass:
    def __init__(self, job: Job, lease: Lease[Job]) -> None:
        self.job, self.lease = job, lease
        self.plan = job.workflow.plan
        self.options = self.plan.options
        self.certification = job.workflow.certification
        self.identity = dependencies.identity_of(job.workflow, job)
        self.progress = Progress.load(job.progress)
        self.now = timezone.now()
        self.again_at = self.now + POLL
        present = Workload.objects.filter(deleted_at=None)
        self.workload = present.filter(uid=job.workload_uid).first() if job.workload_uid else None
        self.attempt: Attempt | None = self.workload.history.last() if self.workload else None

    def run(self) -> datetime | None:
        job = self.job
        if job.finished_at is None:
            shown = (job.reason, job.message)
            self._advance()
            self._save(notify=shown != (job.reason, job.message))
        if job.finished_at is not None:
            self._clean_up(job.finished_at)
        return None if job.cleaned_at else self.again_at

    def _save(self, *, notify: bool) -> None:
        self.job.progress = self.progress.dump()
        with transaction.atomic():
            self.lease.save()
            if notify:
                Certification.objects.filter(pk=self.certification.pk).mark_due()
                RUNS.wake()

    def _wake_at(self, moment: datetime) -> None:
        self.again_at = min(self.again_at, moment)

    def _advance(self) -> None:
        workload = self.workload
        if who := self.certification.cancelled_by:
            self._end(Outcome.NOT_RUN, CANCELLED, f"Cancelled by {who}.")
        elif self.job.workload_uid is None:
            self._create()
        elif workload is None:
            self._fail(Outcome.NOT_RUN, "WorkloadFailed", "Its workload was deleted.")
        else:
            self._note_attempt()
            (self._on_end if workload.finished else self._watch)(workload)

    def _on_end(self, workload: Workload) -> None:
        # What a node says long after its pods have ended is no longer about this test.
        is_fresh = self.now - (workload.finished_at or self.now) < POLL
        if is_fresh and self.job.started_at and self._found_unhealthy():
            return
        if workload.phase == phases.Phase.COMPLETE:
            self._judge()
        else:
            self._on_failure(workload)

    def _create(self) -> None:
        job = self.job
        shared, own = render_dependencies(self.plan, self.identity)
        try:
            dependencies.create_all(shared + own)
        except (Unreachable, ObserveOnly) as error:
            job.enter(Phase.IN_PROGRESS, "WorkloadCreationError", str(error))
            return
        except Rejected as error:
            self._end(Outcome.NOT_RUN, "DependencyCreationError", str(error))
            return
        pinned = self.options.placement is Placement.PINNED
        document = render_workload(
            self.plan,
            self.identity,
            size=len(job.nodes) if pinned else self.plan.nodes_per_job,
            mnnvl=job.mnnvl,
            restart=job.workloads_created,
            among=() if pinned else sorted(job.workflow.domains),
        )
        try:
            with transaction.atomic():
                workload = services.submit_internal(
                    document,
                    held_to=job.nodes if pinned else None,
                    evict=self.options.evict is Evict.ALL,
                    owner=self.certification.owner,
                )
                job.workload_uid = workload.uid
                job.workloads_created += 1
                job.enter(Phase.IN_PROGRESS, "WorkloadCreated", "Its workload is queued.")
                self._save(notify=False)
            self._wake_at(self.now + _SOON)  # by then the scheduler has said why it waits
        except CellwrightError as error:
            self._end(Outcome.NOT_RUN, "JobCreationError", str(error))

    def _note_attempt(self) -> None:
        """An eviction starts the workload again, and its clocks and log with it."""
        attempt, job = self.attempt, self.job
        if attempt is None:
            return
        if attempt.number != self.progress.attempt:
            self._begin_again(attempt.number)
        job.nodes = job.nodes if self.options.placement is Placement.PINNED else _nodes_of(attempt)
        job.started_at = job.started_at or attempt.running_at

    def _begin_again(self, attempt: int) -> None:
        past = self.progress.earlier + self.progress.segments
        self.progress = Progress(attempt, past if self.options.enable_checkpoint else [])

    def _watch(self, workload: Workload) -> None:
        attempt = self.attempt
        if self._lost_a_node(workload):
            return
        if attempt is None or attempt.running_at is None or attempt.reason:
            self._wait(workload)
            return
        self.progress.blocked_since = None
        self.job.enter(Phase.IN_PROGRESS, "WorkloadRunning", "It is running.")
        limit = self.options.timeout_per_job
        if limit and self.now >= attempt.running_at + limit:
            if self._has_succeeded():
                return
            message = f"It did not finish within {format_duration(limit)}."
            self._read_what_there_is()
            self._end(Outcome.FAILED, "JobTimedOut", message)
        elif not self._found_unhealthy():
            if limit:
                self._wake_at(attempt.running_at + limit)
            self._sample(attempt.running_at)

    def _has_succeeded(self) -> bool:
        """Asks the cluster: after an outage, a workload that ended in time still looks running."""
        names = [pod["name"] for pod in self.attempt.pods] if self.attempt else []
        namespace = self.identity.namespace
        pods = (connect().get("v1", "Pod", namespace, name) for name in self.lease.renewing(names))
        return bool(names) and all(pod and pod["status"]["phase"] == "Succeeded" for pod in pods)

    def _wait(self, workload: Workload) -> None:
        """Waiting counts against no node. It ends only if the Job cannot start at all."""
        why = workload.message or "Its workload is queued."
        present = Node.objects.filter(name__in=self.job.nodes, ready=True)
        if down := sorted(set(self.job.nodes) - set(present.values_list("name", flat=True))):
            why = f"The node {down[0]} is gone or not ready."
        blocked = bool(down) or workload.phase == phases.Phase.ERROR
        since = self.progress.blocked_since = (
            (self.progress.blocked_since or self.now) if blocked else None
        )
        if since and self.now - since >= current_settings().lifecycle.start_timeout:
            self._end(Outcome.NOT_RUN, "WorkloadFailed", f"It could not start. {why}")
        elif self.attempt and self.attempt.running_at and not workload.waiting and not blocked:
            self._wake_at(self.now + _SOON)  # it is ending
        else:
            self.job.enter(Phase.IN_PROGRESS, "WorkloadPending", why)

    def _lost_a_node(self, workload: Workload) -> bool:
        """A node that dies under the test has failed it."""
        if not workload.history.filter(reason="NodeLost", running_at__isnull=False).exists():
            return False
        down = Node.objects.filter(name__in=self.job.nodes, ready=False)
        names = down.values_list("name", flat=True)
        return self._condemn(dict.fromkeys(names, "It stopped answering mid-test."))

    def _found_unhealthy(self) -> bool:
        if not (expression := self.plan.health_check):
            return False
        nodes = self.lease.renewing(self.job.nodes)
        return self._condemn(unhealthy_nodes(self.job, expression, nodes))

    def _condemn(self, unhealthy: dict[str, str]) -> bool:
        if unhealthy:
            message = " ".join(f"{node}: {why}" for node, why in sorted(unhealthy.items())[:8])
            self.job.unhealthy_nodes = unhealthy
            self.job.set_condition("HardwareFailed", True, "HardwareFailureDetected", message)
            self._end(Outcome.FAILED, "WorkloadFailed", message)
        return bool(unhealthy)

    def _logs(self) -> PodLogs:
        pods = self.attempt.pods if self.attempt else []
        return PodLogs(self.plan, self.identity.namespace, pods, self.lease.renewing)

    def _sample(self, running_at: datetime) -> None:
        progress, interval = self.progress, self.options.sample_interval or POLL
        if not self.plan.measures:
            return
        if self.now < (due := (progress.sampled_at or running_at) + interval):
            self._wake_at(due)
            return
        progress.sampled_at = self.now
        self._wake_at(self.now + interval)
        try:
            self._read(provisional=True)
        except ClusterError as error:  # an unread log is no sign of a stall
            self.job.set_condition("Measured", False, "MeasurementCreationError", str(error))
            return
        self.job.set_condition("Measured", False, "Measuring", "These figures are provisional.")
        if progress.segments:
            every = self.plan.profiles.get(LogKind.TRAINING, LogProfileSpec()).log_interval
            times = running_at.timestamp(), self.now.timestamp()
            stall = find_stall(progress.segments[-1], self.options, every, *times)
            if stall and not self._has_succeeded():
                self._fail(Outcome.FAILED, "WorkloadStalled", stall)

    def _read(self, *, provisional: bool = False) -> Measurement:
        logs, progress = self._logs(), self.progress
        measurement = logs.measure(provisional=provisional)
        if LogKind.TRAINING in self.plan.measures:
            # The final reading starts from the top, so it does not depend on the samples.
            segments, read_to = (progress.segments, progress.read_to) if provisional else ([], {})
            progress.segments, progress.read_to = logs.train(segments, read_to)
            measurement.training = summarize(progress.earlier + progress.segments)
        self.job.measurement, self.job.values = measurement.dump(), measurement.values()
        return measurement

    def _read_what_there_is(self) -> Measurement | None:
        """After a failure some pods are gone, and then the last sample has to do."""
        with suppress(ClusterError):
            measurement = self._read()
            self.job.set_condition("Measured", True, "JobFailed", "The figures are final.")
            return measurement
        return None

    def _judge(self) -> None:
        job, progress = self.job, self.progress
        progress.ended_at = progress.ended_at or self.now
        try:
            measurement = self._read()
        except ClusterError as error:
            patience = self.options.measurement_timeout or timedelta(0)
            if self.now < progress.ended_at + patience and not isinstance(error, Missing):
                job.enter(Phase.IN_PROGRESS, "MeasurementCreationError", str(error))
                self._wake_at(self.now + _SOON)
                return
            job.measurement, job.values = None, {}
            judgement = Judgement(Finding.NO_DATA, f"Its log could not be read: {error}")
            job.set_condition("Measured", True, "LogsUnavailable", judgement.message)
        else:
            judgement = judge(measurement, self.plan.thresholds(job.mnnvl))
            job.warnings += measurement.warnings()
            reason = "NoDataCollected" if judgement.finding is Finding.NO_DATA else "JobSucceeded"
            job.set_condition("Measured", True, reason, "The figures are final.")
        job.finding = judgement.finding.value
        job.set_condition("ValidationFailed", judgement.failed, job.finding, judgement.message)
        outcome = Outcome.PASSED
        if judgement.failed:
            has_evidence = judgement.finding in (Finding.VIOLATED, Finding.FAULT)
            outcome = Outcome.FAILED if has_evidence else Outcome.UNMEASURED
        self._end(outcome, "WorkloadCompleted", judgement.message, Phase.SUCCEEDED)

    def _on_failure(self, workload: Workload) -> None:
        ran = self.attempt is not None and self.attempt.running_at is not None
        measurement = self._read_what_there_is() if ran else None
        message, outcome = workload.message, Outcome.FAILED
        if not ran or workload.phase != phases.Phase.FAILED:
            outcome = Outcome.NOT_RUN
        elif measurement and measurement.shows_fault:
            message = f"{measurement.problem} {message}"
        elif measurement and measurement.dcgm:  # dcgmi could not reach its host engine, say
            message, outcome = f"{measurement.problem} {message}", Outcome.UNMEASURED
        elif self.attempt and any(p.get("exitCode") in _NO_PROGRAM for p in self.attempt.pods):
            outcome = Outcome.UNMEASURED
        self._fail(outcome, "WorkloadFailed", message)

    def _fail(self, outcome: Outcome, reason: str, message: str) -> None:
        """Restart from a checkpoint if there is one, and a restart is left."""
        job, options = self.job, self.options
        saved = summarize([Segment(), *self.progress.earlier, *self.progress.segments])
        restarts_left = job.workloads_created <= (options.max_restarts or 0)
        if not (options.enable_checkpoint and restarts_left and saved.last_checkpoint_step):
            self._end(outcome, reason, message)
            return
        if reason == "WorkloadStalled":  # the silence was lost time too
            self.progress.segments[-1].stopped_at = self.now.timestamp()
        note = f"Restarted from step {saved.last_checkpoint_step}. {message}"
        job.warnings.append(note)
        job.enter(Phase.IN_PROGRESS, "WorkloadPending", note)
        job.workload_uid = None
        self._begin_again(0)
        with transaction.atomic():
            self._delete_workload()
            self._save(notify=False)
        self._wake_at(self.now)

    def _end(
        self, outcome: Outcome, reason: str, message: str, phase: Phase = Phase.FAILED
    ) -> None:
        if outcome is not Outcome.PASSED and reason != CANCELLED:
            self.job.failure_log = self._logs().failure_log(message)
        self.job.outcome = outcome.value
        self.job.enter(phase, reason, message)

    def _delete_workload(self) -> None:
        if self.workload:
            with suppress(NotFound), transaction.atomic():
                services.delete_workload(self.workload, actor=None, volumes=True)

    def _clean_up(self, finished_at: datetime) -> None:
        job = self.job
        self._delete_workload()
        pods = Pod.objects.filter(workload_uid=job.workload_uid)
        if job.workload_uid and pods.exists() and self.now < finished_at + _POD_WAIT:
            return
        dependencies.delete_all(render_dependencies(self.plan, self.identity)[1])
        job.cleaned_at = self.now
        self._save(notify=True)


def _nodes_of(attempt: Attempt) -> list[str]:
    return sorted({slot["node"] for slot in attempt.slots if slot["gpus"]})
