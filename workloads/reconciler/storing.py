"""Writing decisions: one transaction for a whole batch, and only what changed."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from cellwright.common.text import storable
from controlplane.cluster.models import Event
from controlplane.foundation.queries import insert, insert_all, prepared, update_rows
from controlplane.foundation.schema import Json
from scheduling import claims
from scheduling.growth import one_more_pod
from workloads.lifecycle.actions import (
    ClaimAction,
    Delegate,
    GiveBack,
    Grow,
    RecordEviction,
    Release,
    ReportClaim,
    Requeue,
    SetDuration,
    Submit,
)
from workloads.lifecycle.decision import Decision
from workloads.models import Attempt, KeptLog, Workload
from workloads.planning import claim_for
from workloads.reconciler import kueue
from workloads.reconciler.rows import WorkloadRows, attempt_columns, status_columns
from workloads.signals import workloads_changed

Decided = tuple[WorkloadRows, Decision]


@transaction.atomic
def store_decisions(decided: Sequence[Decided], holder: UUID) -> list[Decided]:
    """Returns those that stand. One made before an edit or a cancel is dropped and made again."""
    generations = _lock(decided, holder)
    standing = [
        (case, decision)
        for case, decision in decided
        if generations.get(case.workload.pk) == case.workload.generation
    ]
    moved = [case.workload for case, made in standing if made.status.phase != case.workload.phase]
    _save(standing)
    released = []
    for case, decision in standing:
        for action in decision.claims:
            _change_claim(case, decision, action)
        released += [UUID(each.uid) for each in decision.claims if isinstance(each, Release)]
    claims.release_claims(released)
    insert(event for each in standing for event in _events(*each))
    if moved:
        workloads_changed.send(Workload, workloads=moved)
    _forget([case.workload for case, decision in standing if decision.forget])
    return [(case, decision) for case, decision in standing if not decision.forget]


@transaction.atomic
def store_answers(decided: Sequence[Decided], logs: Sequence[KeptLog], holder: UUID) -> None:
    """Keep what the cluster said. That is true whatever users have asked for in the meantime."""
    held = _lock(decided, holder)
    _save([(case, decision) for case, decision in decided if case.workload.pk in held])
    KeptLog.objects.bulk_create(
        [log for log in logs if log.workload_id in held],
        update_conflicts=True,
        unique_fields=["workload", "pod"],
        update_fields=["text"],
    )


def _lock(decided: Sequence[Decided], holder: UUID) -> dict[int, int]:
    """The generation of each workload that this worker still holds."""
    return dict(_generations([case.workload.pk for case, _ in decided], holder))


@prepared
def _generations(keys: list[int], holder: UUID) -> QuerySet[Workload, tuple[int, int]]:
    rows = Workload.objects.filter(pk__in=keys, lease_holder=holder)
    return rows.select_for_update(no_key=True).order_by("pk").values_list("pk", "generation")


def _save(decided: Sequence[Decided]) -> None:
    changes: list[tuple[Workload | Attempt, Json]] = []
    opened = []
    for case, decision in decided:
        changes.append((case.workload, status_columns(decision.status)))
        for gang in decision.status.gangs:
            columns = attempt_columns(gang)
            if gang.number in case.attempts:
                changes.append((case.attempts[gang.number], columns))
            else:
                case.attempts[gang.number] = Attempt(workload=case.workload, **columns)
                opened.append(case.attempts[gang.number])
    _update(changes)
    insert_all(opened)


def _update(changes: Sequence[tuple[Workload | Attempt, Json]]) -> None:
    """One statement for all the rows in which the same columns have changed."""
    alike = defaultdict(list)
    for row, columns in changes:
        if changed := {name: new for name, new in columns.items() if getattr(row, name) != new}:
            vars(row).update(changed)
            alike[type(row), tuple(changed)].append({"id": row.pk, **changed})
    for (model, _), rows in alike.items():
        update_rows(model, rows)


def _change_claim(case: WorkloadRows, decision: Decision, action: ClaimAction) -> None:
    demand = decision.observed.blueprint.claim_spec(decision.status.progress)
    match action:
        case Submit(uid):
            claim_for(case.workload, UUID(uid), demand)
        case Requeue(uid, keep_nodes, avoid_nodes):
            claims.update_claim(case.claims[uid], demand)
            claims.requeue_claim(case.claims[uid], avoid_nodes, keep_nodes)
        case Grow(uid, beside):
            claim_for(case.workload, UUID(uid), one_more_pod(demand, beside))
        case GiveBack(uid, indices):
            claims.give_back_slots(case.claims[uid], indices)
        case SetDuration(uid, seconds) if uid in case.claims:
            claims.update_claim(case.claims[uid], duration=seconds)
        case Delegate(uid, first_report, priority_class):
            claim_for(case.workload, UUID(uid), demand, first_report)
            kueue.want_priority_class(priority_class)
        case ReportClaim(uid, news):
            claims.report_claim(UUID(uid), news)
        case RecordEviction(uid) if uid in case.claims:
            kueue.record_eviction(case.claims[uid], action)


def _events(case: WorkloadRows, decision: Decision) -> list[Event]:
    return [
        Event(
            subject=str(case.workload.uid),
            type=Event.Type.WARNING if note.warning else Event.Type.NORMAL,
            reason=note.reason[:64],
            message=storable(note.message),
            at=decision.now,
        )
        for note in decision.events
    ]


def _forget(workloads: Sequence[Workload]) -> None:
    if workloads:
        Event.objects.filter(subject__in=[str(each.uid) for each in workloads]).delete()
        Workload.objects.filter(pk__in=[each.pk for each in workloads]).delete()
