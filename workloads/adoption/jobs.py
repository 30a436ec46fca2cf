"""The patches that Cellwright makes to an adopted Job.

The gate in its template is what holds its pods back. So a patch that is late, or a Job that
someone else resumes, can start nothing.
"""

from datetime import timedelta

from controlplane.cluster import labels
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.schema import Json
from workloads.adoption.demand import tolerations_for
from workloads.adoption.source import JobView
from workloads.adoption.terms import queue_named
from workloads.lifecycle.actions import PatchJob
from workloads.lifecycle.bundles import refusal
from workloads.lifecycle.decision import RETRY, Decision
from workloads.lifecycle.records import AdoptionState, AttemptState, Bundle

_AFTER_REFUSAL = timedelta(seconds=30)


def custody_of(decision: Decision) -> AdoptionState:
    progress = decision.status.progress
    progress.custody = progress.custody or AdoptionState()
    return progress.custody


def request_for(decision: Decision, purpose: str) -> Bundle:
    """One for a new purpose is made at once; only repeats are paced."""
    custody = custody_of(decision)
    if custody.purpose != purpose:
        custody.request, custody.purpose = Bundle(), purpose
    return custody.request


def gate(decision: Decision, job: JobView, settings: SettingsSpec) -> None:
    """Kubernetes allows this only until the Job first starts."""
    gates = dict.fromkeys([*job.template.pod.gates, labels.GATE])
    marks = {labels.ADOPTED_JOB: job.uid, labels.QUEUE: queue_named(job.labels)}
    spec: Json = {"schedulingGates": [{"name": name} for name in gates]}
    if tolerations := tolerations_for(job.template, settings):
        spec["tolerations"] = tolerations
    template = {"metadata": {"labels": marks}, "spec": spec}
    _patch(decision, job, "gate", {"template": template})


def was_resumed(decision: Decision, job: JobView, gang: AttemptState) -> bool:
    """Whether the watcher has seen it resumed for this attempt."""
    return job.annotations.get(labels.ATTEMPT) == _stamp(decision, gang)


def resume(decision: Decision, job: JobView, gang: AttemptState) -> None:
    stamp = _stamp(decision, gang)
    _patch(decision, job, f"resume {stamp}", {"suspend": False}, {labels.ATTEMPT: stamp})


def suspend(decision: Decision, job: JobView) -> None:
    if not job.suspended:
        _patch(decision, job, f"suspend {decision.status.attempts}", {"suspend": True})


def leave_stopped(decision: Decision, job: JobView, why: str) -> bool:
    """True once it is marked, so that it is not adopted again."""
    if labels.STOPPED not in job.annotations:
        _patch(decision, job, "stop", {"suspend": True}, {labels.STOPPED: why})
    return labels.STOPPED in job.annotations


def _stamp(decision: Decision, gang: AttemptState) -> str:
    return f"{decision.observed.blueprint.identity.uid}/{gang.number}"


def _patch(
    decision: Decision, job: JobView, purpose: str, spec: Json, annotations: Json | None = None
) -> None:
    request = request_for(decision, purpose)
    if decision.may_repeat(request.asked_at, _AFTER_REFUSAL if refusal(request) else RETRY):
        request.asked_at = decision.now
        # With the uid, the API server refuses it for another Job of the same name.
        metadata = {"uid": job.uid, "annotations": annotations or {}}
        decision.calls.append(PatchJob(request, job.name, {"metadata": metadata, "spec": spec}))
