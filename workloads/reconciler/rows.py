"""Between database rows and the records that the life cycle decides on."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db.models import Model, QuerySet
from django.utils import timezone

from controlplane.cluster.heartbeats import healthy_since
from controlplane.cluster.installation import current_settings, installation_id
from controlplane.cluster.models import Node, NodeProblem, OwnedObject, Pod
from controlplane.cluster.pod_rules.admission import AdmissionRules
from controlplane.cluster.pod_rules.admission_cache import admission_rules_in
from controlplane.foundation.queries import prepared
from controlplane.foundation.schema import Json
from scheduling.claims import NEVER_FITS
from scheduling.engine import from_json
from scheduling.kueue.reports import Report
from scheduling.models import Claim
from workloads.lifecycle.observed import ClaimView, Eviction, ObjectView, ObservedState, PodView
from workloads.lifecycle.records import AttemptProgress, AttemptState, Progress, Reason, Status
from workloads.models import Attempt, Workload
from workloads.phases import Phase
from workloads.planning import blueprint_of, is_outdated, settle_plan
from workloads.reconciler.kueue import KueueFacts

View = TypeVar("View", PodView, ObjectView)

_STATUS_COLUMNS = [each.name for each in fields(Status) if each.name != "gangs"]
_ATTEMPT_COLUMNS = [each.name for each in fields(AttemptState)]


@dataclass(slots=True)
class WorkloadRows:
    """A workload's rows, as they are stored."""

    workload: Workload
    attempts: dict[int, Attempt]  # the open ones, by number
    claims: dict[str, Claim]

    def status(self) -> Status:
        values = _copied(self.workload, _STATUS_COLUMNS)
        values["phase"] = Phase(values["phase"])
        values["progress"] = msgspec.convert(values["progress"], Progress)
        return Status(**values, gangs=[_gang(attempt) for attempt in self.attempts.values()])


class Snapshot:
    """Everything about a batch of workloads, read in a fixed number of queries."""

    def __init__(self, workloads: Sequence[Workload]) -> None:
        uids = [workload.uid for workload in workloads]
        self.now = timezone.now()
        self.installation = installation_id()
        self.settings = current_settings()
        self.watching_since = healthy_since("watcher")
        self.cases = [WorkloadRows(workload, {}, {}) for workload in workloads]
        by_key = {case.workload.pk: case for case in self.cases}
        by_uid = {case.workload.uid: case for case in self.cases}
        for attempt in _open_attempts(list(by_key)):
            by_key[attempt.workload_id].attempts[attempt.number] = attempt
        for claim in _claims(uids):
            by_uid[claim.holder].claims[str(claim.uid)] = claim
        self._objects = _views(uids, OwnedObject, ObjectView)
        self._pods = _views(uids, Pod, PodView)
        self._down = _down_nodes({node for case in self.cases for node in self._nodes(case)})

    def observed(self, case: WorkloadRows) -> ObservedState:
        workload = case.workload
        is_waiting = not (case.attempts or workload.finished_at)
        refusal = settle_plan(workload, self.settings, self._rules(case)) if is_waiting else None
        is_troubled = any(each.progress["bundle"]["trouble"] for each in case.attempts.values())
        return ObservedState(
            now=self.now,
            refusal=refusal,
            outdated=is_troubled and is_outdated(workload, self._rules(case)),
            blueprint=blueprint_of(workload, self.installation),
            settings=self.settings.lifecycle,
            watching_since=self.watching_since,
            generation=workload.generation,
            stop=Reason(**workload.stop) if workload.stop else None,
            deleted=workload.deleted_at is not None,
            keeps_pods=workload.internal,
            claims=[_claim_view(claim) for claim in case.claims.values()],
            pods=self._pods[workload.uid],
            objects=self._objects[workload.uid],
            down_nodes={node: self._down[node] for node in self._nodes(case) & self._down.keys()},
            kueue=self._kueue.view(workload) if self._concerns_kueue(case) else None,
        )

    def _rules(self, case: WorkloadRows) -> AdmissionRules:
        return self._admission[case.workload.namespace]

    @cached_property
    def _admission(self) -> dict[str, AdmissionRules]:
        return admission_rules_in({case.workload.namespace for case in self.cases})

    def _concerns_kueue(self, case: WorkloadRows) -> bool:
        """Certification and adopted work are the engine's in either mode."""
        if self.settings.delegates:
            return not (case.workload.internal or case.workload.adopted)
        return any(attempt.progress.get("delegation") for attempt in case.attempts.values())

    @cached_property
    def _kueue(self) -> KueueFacts:
        objects = [each.uid for some in self._objects.values() for each in some]
        pods = [each.uid for some in self._pods.values() for each in some]
        return KueueFacts(self.settings, objects + pods)

    def _nodes(self, case: WorkloadRows) -> set[str]:
        placed = (slot["node"] for attempt in case.attempts.values() for slot in attempt.slots)
        return {*placed, *(pod.node_name for pod in self._pods[case.workload.uid])} - {""}


def status_columns(status: Status) -> Json:
    return _columns(status, _STATUS_COLUMNS)


def attempt_columns(gang: AttemptState) -> Json:
    return _columns(gang, _ATTEMPT_COLUMNS)


def _columns(record: Status | AttemptState, names: Iterable[str]) -> Json:
    values = {name: getattr(record, name) for name in names}
    # Controllers write reasons of any length.
    return {
        **values,
        "reason": record.reason[:64],
        "progress": msgspec.to_builtins(record.progress),
    }


def _copied(row: Workload | Attempt, names: Iterable[str]) -> dict[str, Any]:
    return {name: copy.copy(getattr(row, name)) for name in names}


def _gang(attempt: Attempt) -> AttemptState:
    values = _copied(attempt, _ATTEMPT_COLUMNS)
    return AttemptState(
        **{**values, "progress": msgspec.convert(attempt.progress, AttemptProgress)}
    )


@prepared
def _open_attempts(workloads: list[int]) -> QuerySet[Attempt]:
    return Attempt.objects.filter(workload__in=workloads, ended_at=None)


@prepared
def _claims(holders: list[UUID]) -> QuerySet[Claim]:
    claims = Claim.objects.filter(holder__in=holders).select_related("eviction")
    return claims.order_by("queued_at", "uid")


def _views(uids: list[UUID], model: type[Model], view: type[View]) -> dict[UUID, list[View]]:
    grouped = defaultdict(list)
    for uid, *columns in _seen(uids, model=model, view=view):
        grouped[uid].append(view(*columns))
    return grouped


@prepared
def _seen(uids: list[UUID], *, model: type[Model], view: type[Any]) -> QuerySet[Any, Any]:
    rows = model._default_manager.filter(workload_uid__in=uids)
    return rows.values_list("workload_uid", *(each.name for each in fields(view)))


def _claim_view(claim: Claim) -> ClaimView:
    waits = claim.state == Claim.State.WAITING
    cause = claim.eviction if claim.state == Claim.State.EVICTING else None
    return ClaimView(
        uid=str(claim.uid),
        placements=claim.placements,
        slots=[] if waits else claim.slots,
        placed_at=claim.placed_at,
        guaranteed=claim.guaranteed,
        waiting=claim.waiting if waits else None,
        never_fits=waits and (claim.waiting or {}).get("reason") in NEVER_FITS,
        eviction=Eviction(cause.reason, cause.message, cause.requeue, cause.grace_seconds)
        if cause
        else None,
        report=from_json(claim.delegation, Report) if claim.delegation else None,
    )


def _down_nodes(names: set[str]) -> dict[str, datetime | None]:
    present = set(_present(names))
    return {**dict.fromkeys(names - present), **dict(_not_ready(present))}


@prepared
def _present(names: set[str]) -> QuerySet[Node, str]:
    return Node.objects.filter(name__in=names).order_by().values_list("name", flat=True)


@prepared
def _not_ready(names: set[str]) -> QuerySet[NodeProblem, tuple[str, datetime]]:
    problems = NodeProblem.objects.filter(node__in=names, reason=NodeProblem.Reason.NOT_READY)
    return problems.values_list("node", "since")
