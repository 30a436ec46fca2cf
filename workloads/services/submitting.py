"""Accepting a workload. Nothing here waits on the cluster."""

import secrets
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.accounts import audit
from controlplane.accounts.models import User
from controlplane.cluster.installation import current_settings, installation_id
from controlplane.cluster.models import Event
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.errors import Conflict, Invalid, NotFound
from controlplane.foundation.kinds import Applied, Result
from controlplane.foundation.queries import insert, insert_one, prepared
from controlplane.foundation.schema import Json
from scheduling.claims import check_feasible
from scheduling.engine import ClaimKind
from scheduling.models import Queue
from scheduling.permissions import require_namespace, require_submit
from scheduling.previews import StartOutlook, preview_claim
from scheduling.queues import find_queue, keep_queue
from workloads.controllers import enqueue
from workloads.lifecycle.blueprint import Blueprint
from workloads.lifecycle.bookings import demand_revision
from workloads.lifecycle.records import Booking, Bundle, Leftover, Progress, Ref
from workloads.lifecycle.summary import QUEUED
from workloads.models import Workload
from workloads.objects import workload_object
from workloads.phases import Phase
from workloads.planning import blueprint_of, claim_for, identity_of, plan_for
from workloads.reconciler.kueue import KueueFacts
from workloads.render import WORKERS, Plan
from workloads.render.kueue import render_for_kueue
from workloads.services.companions import check_companions
from workloads.services.further_faults import further_faults
from workloads.spec import Manifest, read_workload
from workloads.volumes import attach_volumes

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so that no word comes out
_NAME_LENGTH = 63
# The scheduler's answer normally brings the first reconcile sooner.
_FIRST_LOOK = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class Submitted:
    workload: Workload
    result: Result
    warnings: list[str] = field(default_factory=list)
    rendered: list[Json] | None = None


def apply_workload(document: Json, *, actor: User | None, dry_run: bool = False) -> Applied:
    done = submit_workload(document, actor=actor, dry_run=dry_run)
    shown = workload_object(done.workload, new=done.result is Result.CREATED)
    return Applied(done.result, shown, done.warnings, done.rendered)


def submit_workload(document: object, *, actor: User | None, dry_run: bool = False) -> Submitted:
    """The same spec under an unfinished workload's name gives that workload, unchanged."""
    with suppress(IntegrityError):  # the same name, or a volume's, was taken just now
        return _submit(document, actor, dry_run)
    try:
        return _submit(document, actor, dry_run)
    except IntegrityError as error:
        raise Conflict("Its name, or a volume's, is being taken just now; try again.") from error


@transaction.atomic
def _submit(document: object, actor: User | None, dry_run: bool) -> Submitted:
    settings = current_settings()
    manifest, queue, warnings = _read(document, actor, settings)
    workload = _namesake(manifest)
    result = Result.UNCHANGED
    if workload is None:
        plan = checked_plan(manifest, queue, settings)
        warnings += plan.warnings
        workload, result = _store(manifest, plan, actor, queue, settings), Result.CREATED
        audit.record(actor, "workload.submit", workload, queue=queue.name, gpus=workload.gpus)
    else:
        warnings += _require_same(workload, manifest, actor)
    rendered = _rendered(workload, settings) if dry_run else None
    transaction.set_rollback(dry_run)
    return Submitted(workload, result, warnings, rendered)


def preview_workload(document: object, *, actor: User) -> tuple[Plan, list[str], StartOutlook]:
    """Would this start now? It makes the checks of a submit, and writes nothing."""
    settings = current_settings()
    manifest, queue, warnings = _read(document, actor, settings)
    plan = checked_plan(manifest, queue, settings)
    demand = replace(plan.demand, namespace=manifest.metadata.namespace or "")
    return plan, [*warnings, *plan.warnings], preview_claim(queue, demand)


@transaction.atomic
def submit_internal(
    document: Json,
    *,
    held_to: Sequence[str] | None = None,
    evict: bool = False,
    owner: User | None = None,
) -> Workload:
    """Run a certification's job: outside any queue, with worker i on `held_to[i]` if given.

    It evicts only borrowers, unless `evict`. Its pods stay until it is deleted.
    """
    manifest = _in_namespace(read_workload(document)[0], "default")
    settings = current_settings()
    plan = plan_for(manifest, None, settings)
    pod_sets = tuple(
        replace(pods, nodes=tuple(held_to)) if held_to and pods.name == WORKERS else pods
        for pods in plan.demand.pod_sets
    )
    kind = ClaimKind.CERTIFICATION
    demand = replace(plan.demand, pod_sets=pod_sets, kind=kind, evict_guaranteed=evict)
    return _store(manifest, replace(plan, demand=demand), owner, None, settings)


def checked_plan(manifest: Manifest, queue: Queue, settings: SettingsSpec) -> Plan:
    """Refuses what could never run as written. What only has to wait is accepted."""
    plan = plan_for(manifest, queue, settings)
    if never := check_feasible(queue, plan.demand):
        sized_by = "gpusPerReplica" if manifest.spec.gpus_per_replica else "gpus"
        about_gpus = "GPUs" in never[0] and (manifest.spec.gpus or manifest.spec.gpus_per_replica)
        raise manifest.invalid(f"spec.{sized_by}" if about_gpus else "spec", never[1])
    return plan


def _rendered(workload: Workload, settings: SettingsSpec) -> list[Json]:
    blueprint = blueprint_of(workload, installation_id())
    if not settings.delegates:
        return blueprint.everything()
    handover = KueueFacts(settings).handover(workload)
    attempt = render_for_kueue(blueprint.plan, blueprint.identity, 1, handover, dry=True)
    return [*blueprint.surroundings(), *attempt]


def _read(
    document: object, actor: User | None, settings: SettingsSpec
) -> tuple[Manifest, Queue, list[str]]:
    """The manifest, with its queue and namespace filled in."""
    try:
        manifest, warnings = read_workload(document)
    except Invalid as error:
        more = further_faults(document, error, partial(_check, actor=actor, settings=settings))
        raise Invalid([*error.errors, *more]) from None
    return *_in_queue(manifest, actor, settings), warnings


def _check(document: Json, actor: User | None, settings: SettingsSpec) -> None:
    plan_for(*_in_queue(read_workload(document)[0], actor, settings), settings)


def _in_queue(
    manifest: Manifest, actor: User | None, settings: SettingsSpec
) -> tuple[Manifest, Queue]:
    queue = _choose_queue(manifest, settings)
    require_submit(actor, queue)
    manifest = _in_namespace(manifest.with_spec(queue=queue.name), queue.namespaces[0])
    if manifest.metadata.namespace not in queue.namespaces:
        allowed = ", ".join(queue.namespaces)
        message = f"The queue {queue} runs its workloads in {allowed}."
        raise manifest.invalid("metadata.namespace", message)
    require_namespace(actor, manifest.metadata.namespace or "")
    return manifest, queue


def _choose_queue(manifest: Manifest, settings: SettingsSpec) -> Queue:
    *preferred, last = manifest.queue_choices(settings.default_cluster_queue_name)
    existing = Queue.objects.in_bulk(preferred, field_name="name") if preferred else {}
    try:
        return next((existing[n] for n in preferred if n in existing), None) or find_queue(last)
    except NotFound as error:
        raise manifest.invalid("spec.queue", str(error)) from None


def _in_namespace(manifest: Manifest, default: str) -> Manifest:
    namespace = manifest.metadata.namespace or default
    return replace(manifest, metadata=manifest.metadata.model_copy(update={"namespace": namespace}))


def _namesake(manifest: Manifest) -> Workload | None:
    metadata = manifest.metadata
    return _live.first(metadata.namespace or "", metadata.name) if metadata.name else None


@prepared
def _live(namespace: str, name: str) -> QuerySet[Workload]:
    return Workload.objects.unfinished().filter(deleted_at=None, namespace=namespace, name=name)


def _require_same(workload: Workload, manifest: Manifest, actor: User | None) -> list[str]:
    """Returns warnings."""
    if actor and not Workload.objects.visible_to(actor).filter(pk=workload.pk).exists():
        raise Conflict(f"Someone else's workload is named {workload}; choose another name.")
    if workload.phase == Phase.TERMINATING:
        raise Conflict(f"{workload} is still stopping; wait for that, or choose another name.")
    if workload.spec != manifest.spec.dump():
        advice = "Edit or cancel it, or choose another name."
        raise Conflict(f"{workload} is unfinished and has another spec. {advice}")
    return [
        f"metadata.{key} differ from those of the existing {workload}, which keeps its own."
        for key in ("labels", "annotations")
        if getattr(workload, key) != getattr(manifest.metadata, key)
    ]


def _store(
    manifest: Manifest, plan: Plan, owner: User | None, queue: Queue | None, settings: SettingsSpec
) -> Workload:
    if queue:
        keep_queue(queue)
    metadata = manifest.metadata
    workload = Workload(
        name=metadata.name or _generated(metadata.generate_name or ""),
        namespace=metadata.namespace or "",
        owner=owner,
        queue=queue,
        queue_name=queue.name if queue else "",
        internal=queue is None,
        labels=metadata.labels,
        annotations=metadata.annotations,
        spec=manifest.spec.dump(),
        plan=plan.dump(),
        type=plan.type,
        gpus=plan.gpus,
        phase=Phase.DOWNLOADING if plan.download else Phase.PENDING,
        reason=QUEUED.reason,
        message=QUEUED.message,
        waiting={"reason": QUEUED.reason, "message": QUEUED.message, "blockedBy": []},
        due_at=timezone.now() + _FIRST_LOOK,
    )
    # Where nothing has to be prepared it is queued here, which saves a pass of the reconciler.
    is_ready = not (plan.provisional or plan.download or plan.mounted_claims(workload.name))
    replaced = _replaced_jobs(workload) if plan.keeps_name else []
    is_ready &= not (plan.companions or replaced)
    is_ready &= not (queue and settings.delegates)  # the reconciler hands it to Kueue
    claims = [uuid.uuid4() for _ in range(plan.gangs if is_ready else 0)]
    bookings = {str(uid): Booking(demand_revision(plan, None)) for uid in claims}
    progress = Progress(bookings=bookings, namesake=Bundle(replaced))
    workload.progress = msgspec.to_builtins(progress)
    insert_one(workload)
    attach_volumes(workload, plan)
    check_companions(workload, plan)
    demand = Blueprint(plan, identity_of(workload, installation_id())).claim_spec(progress)
    for uid in claims:
        claim_for(workload, uid, demand)
    where = f" to the queue {queue}" if queue else ""
    message = f"Submitted{where} by {owner or 'Cellwright'}."
    insert([Event(subject=str(workload.uid), reason="Submitted", message=message)])
    if not claims:
        enqueue([workload.uid])
    return workload


def _replaced_jobs(workload: Workload) -> list[Ref]:
    """The ended Job that the last workload of this name has left for kubectl's sake."""
    earlier = Workload.objects.filter(namespace=workload.namespace, name=workload.name)
    stored = earlier.order_by("-pk").values_list("progress__leftovers", flat=True).first()
    leftovers = msgspec.convert(stored or [], list[Leftover])
    return [ref for each in leftovers for ref in each.bundle.refs if ref.name == workload.name]


def _generated(prefix: str) -> str:
    suffix = "".join(secrets.choice(_NAME_LETTERS) for _ in range(5))
    return prefix[: _NAME_LENGTH - len(suffix)] + suffix
