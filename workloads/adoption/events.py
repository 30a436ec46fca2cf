"""Kubernetes events about adopted work, for an owner who only uses `kubectl describe`."""

from datetime import timedelta

from controlplane.cluster.labels import GATE
from workloads.adoption.demand import ADOPTING, MALFORMED, WAITING_FOR_PODS
from workloads.adoption.work import AdoptedWork, pod_ref
from workloads.lifecycle.actions import EmitEvent
from workloads.lifecycle.decision import Decision, WorkloadEvent
from workloads.lifecycle.records import Reason, Ref
from workloads.lifecycle.summary import QUEUED
from workloads.phases import Phase

REPEAT_EVERY = timedelta(minutes=30)  # Kubernetes forgets an event after an hour
_MOST_PODS = 64  # of one gang; each event is a write to etcd


def emit_events(decision: Decision, work: AdoptedWork) -> None:
    """Emit each transition once, and each lasting state when it begins and then at intervals."""
    decision.calls += _transitions(decision, work)
    adoption = decision.progress.adoption_state()
    period = int(decision.now.timestamp() // REPEAT_EVERY.total_seconds())
    emitted, adoption.emitted = adoption.emitted, {}
    for event in _lasting_states(decision, work):
        # The figures in a wait change all the time; the words of a fault do not.
        gist = event.what.message if event.warning else event.what.reason
        adoption.emitted[event.about.uid] = f"{period} {gist[:200]}"
        if emitted.get(event.about.uid) != adoption.emitted[event.about.uid]:
            decision.calls.append(event)


def _transitions(decision: Decision, work: AdoptedWork) -> list[EmitEvent]:
    """That it was placed, and that Cellwright stops it."""
    if stop := decision.observed.stop:
        events = [WorkloadEvent(stop, warning=True)] if decision.edited else []
    else:
        reasons = {"Placed", *(attempt.reason for attempt in decision.status.current_attempts)}
        events = [event for event in decision.events if event.what.reason in reasons]
    objects = _waiting_objects(work)
    if work.job is None:
        running = [pod for pod in decision.observed.pods if pod.active and GATE not in pod.gates]
        objects = [*map(pod_ref, running), *objects][:_MOST_PODS]
    return [EmitEvent(about, event.what, event.warning) for event in events for about in objects]


def _lasting_states(decision: Decision, work: AdoptedWork) -> list[EmitEvent]:
    """That a pod is malformed or has no slot, and why the work waits."""
    status = decision.status
    events = [
        EmitEvent(pod_ref(each.pod), Reason(MALFORMED, why), warning=True)
        for each, why in work.left_out[:_MOST_PODS]
    ]
    if status.open_attempts:
        progress = status.open_attempts[0].progress
        if not (work.job or progress.result):
            why = f"{work.title} runs, and has no place free for this pod."
            what = Reason(WAITING_FOR_PODS, why)
            surplus = [each.pod for each in work.waiting if each.pod.uid not in progress.pins]
            events += [EmitEvent(pod_ref(pod), what) for pod in surplus[:_MOST_PODS]]
    elif status.waiting and status.reason not in (QUEUED.reason, ADOPTING.reason):
        what, is_fault = Reason(status.reason, status.message), status.phase is Phase.ERROR
        events += [EmitEvent(about, what, is_fault) for about in _waiting_objects(work)]
    return events


def _waiting_objects(work: AdoptedWork) -> list[Ref]:
    return [work.job.ref] if work.job else [pod_ref(e.pod) for e in work.waiting[:_MOST_PODS]]
