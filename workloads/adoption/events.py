"""Its owner may never open Cellwright, so say what happens where `kubectl describe` shows it."""

from datetime import timedelta

from controlplane.cluster.labels import GATE
from workloads.adoption.demand import MALFORMED, WAITING_FOR_PODS
from workloads.adoption.jobs import custody_of
from workloads.adoption.source import Source, pod_ref
from workloads.lifecycle.actions import EmitEvent
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.records import Reason, Ref
from workloads.lifecycle.summary import QUEUED
from workloads.phases import Phase

SAY_AGAIN = timedelta(minutes=30)  # Kubernetes forgets an event after an hour
_MOST_PODS = 64  # of one gang; each event is a write to etcd
_NOT_NEWS = (QUEUED.reason, "Adopting")


def tell_owner(decision: Decision, source: Source) -> None:
    status, custody = decision.status, custody_of(decision)
    decision.calls += _turning_points(decision, source)
    standing = [
        EmitEvent(pod_ref(each.pod), Reason(MALFORMED, why), warning=True)
        for each, why in source.left_out[:_MOST_PODS]
    ]
    if status.open_gangs:
        standing += _surplus(decision, source)
    elif status.waiting and status.reason not in _NOT_NEWS:
        what = Reason(status.reason, status.message)
        is_fault = status.phase is Phase.ERROR
        standing += [EmitEvent(about, what, is_fault) for about in _waiting_objects(source)]
    period = int(decision.now.timestamp() // SAY_AGAIN.total_seconds())
    told, custody.told = custody.told, {}
    for tell in standing:
        # The figures in a wait change all the time; the words of a fault do not.
        gist = tell.what.message if tell.warning else tell.what.reason
        custody.told[tell.about.uid] = f"{period} {gist[:200]}"
        if told.get(tell.about.uid) != custody.told[tell.about.uid]:
            decision.calls.append(tell)


def _waiting_objects(source: Source) -> list[Ref]:
    if source.job:
        return [Ref("batch/v1", "Job", source.job.name, source.job.uid)]
    return [pod_ref(each.pod) for each in source.waiting[:_MOST_PODS]]


def _turning_points(decision: Decision, source: Source) -> list[EmitEvent]:
    """That it was placed, and that Cellwright stops it."""
    reasons = {"Placed", *(gang.reason for gang in decision.status.gangs)}
    notes = [note for note in decision.events if note.reason in reasons]
    if stop := decision.observed.stop:
        is_news = decision.status.progress.generation != decision.observed.generation
        decision.status.progress.generation = decision.observed.generation
        news = [(stop, True)] if is_news else []
    else:
        news = [(Reason(note.reason, note.message), note.warning) for note in notes]
    audience = _waiting_objects(source)
    if source.job is None:
        running = [pod for pod in decision.observed.pods if pod.active and GATE not in pod.gates]
        audience = [*map(pod_ref, running), *audience][:_MOST_PODS]
    return [EmitEvent(about, what, warning) for what, warning in news for about in audience]


def _surplus(decision: Decision, source: Source) -> list[EmitEvent]:
    (gang,) = decision.status.open_gangs
    if source.job or gang.progress.ending:
        return []
    what = Reason(WAITING_FOR_PODS, f"{source.title} runs, and has no place free for this pod.")
    unplaced = [each.pod for each in source.waiting if each.pod.uid not in gang.progress.pins]
    return [EmitEvent(pod_ref(pod), what) for pod in unplaced[:_MOST_PODS]]
