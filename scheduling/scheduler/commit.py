"""All that one scheduling cycle writes, in one transaction that checks the lease."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import OperationalError, connection, transaction

from controlplane.foundation import queries
from controlplane.foundation.queries import (
    Delete,
    insert,
    prepared_change,
    update_rows,
    upsert_rows,
)
from controlplane.foundation.schema import Json
from scheduling import inbox
from scheduling.columns import QueueFigures
from scheduling.models import Allocation, Claim, Preemption, Queue, QueueCells
from scheduling.scheduler.lease import TERM, SchedulerLease
from scheduling.signals import claims_changed, preemptions_started

SCHEDULERS_COLUMNS = (
    "state",
    "placements",
    "slots",
    "guaranteed",
    "placed_at",
    "overdue_at",
    "waiting",
    "eviction",
    "booking",
)

# PostgreSQL's lock_not_available and deadlock_detected.
_LOST_A_LOCK = ("55P03", "40P01")
_TRIES = 20


@dataclass(slots=True)
class CycleWrites:
    now: datetime
    change_ids: list[int] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    moved: list[Claim] = field(default_factory=list)  # those whose allocations are written anew
    released: list[Claim] = field(default_factory=list)
    new_preemptions: list[Preemption] = field(default_factory=list)
    finished_preemption_ids: list[int] = field(default_factory=list)
    called_off: list[Preemption] = field(default_factory=list)
    statuses: dict[str, QueueFigures] = field(default_factory=dict)
    queue_cells: list[QueueCells] = field(default_factory=list)
    queues_gone: list[str] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        return self == CycleWrites(self.now)


@dataclass(slots=True)
class Unsaved:
    """What has changed in the scheduler's cache, and is not yet among a cycle's writes."""

    touched: set[str] = field(default_factory=set)  # claim ids
    released: list[Claim] = field(default_factory=list)
    finished: list[int] = field(default_factory=list)  # the keys of Preemptions

    def move_to(self, writes: CycleWrites) -> set[str]:
        """Returns the ids of the touched claims."""
        touched = self.touched
        writes.released, writes.finished_preemption_ids = self.released, self.finished
        self.touched, self.released, self.finished = set(), [], []
        return touched


def commit(writes: CycleWrites, lease: SchedulerLease) -> None:
    """Raises LeaseLost or a database error, after which the engine is ahead of the database."""
    for tries_left in reversed(range(_TRIES)):
        try:
            with transaction.atomic():
                _limit_locks()
                lease.renew()
                _write(writes)
        except OperationalError as error:
            if not tries_left or getattr(error.__cause__, "sqlstate", None) not in _LOST_A_LOCK:
                raise
            time.sleep(0.01)
        else:
            return


def _limit_locks() -> None:
    """Workers lock claims in an order of their own, so we give way before that can deadlock.

    And a scheduler that freezes inside a transaction must not keep its standby from the lease.
    The limits last as long as the outermost transaction, so they are set only where that is ours.
    """
    if connection.vendor == "postgresql" and not connection.savepoint_ids:
        queries.fetch(
            "SELECT set_config('lock_timeout', '250ms', true),"
            " set_config('idle_in_transaction_session_timeout', %s, true)",
            [f"{TERM.seconds}s"],
        )


def _write(writes: CycleWrites) -> None:
    Preemption.objects.bulk_create(writes.new_preemptions)
    update_rows(Claim, [_claim_row(claim) for claim in writes.claims])
    _drop_allocations([claim.uid for claim in (*writes.moved, *writes.released)])
    insert(row for claim in writes.moved for row in allocations_of(claim))
    if ids := writes.finished_preemption_ids:
        Preemption.objects.under_way().filter(pk__in=ids).update(finished_at=writes.now)
    Preemption.objects.bulk_update(writes.called_off, ["evidence", "finished_at"])
    _write_queues(writes)
    inbox.discard(writes.change_ids)
    if writes.claims:
        claims_changed.send(sender=Claim, claims=writes.claims)
    if writes.new_preemptions:
        preemptions_started.send(sender=Preemption, preemptions=writes.new_preemptions)


def _claim_row(claim: Claim) -> Json:
    row = {column: getattr(claim, column) for column in ("uid", *SCHEDULERS_COLUMNS)}
    claim.eviction = claim.eviction  # picks up the key that a new record has just been given
    return row | {"eviction": claim.eviction_id}


@prepared_change
def _drop_allocations(claims: list[UUID]) -> Delete:
    return Delete(Allocation.objects.filter(claim__in=claims))


def _write_queues(writes: CycleWrites) -> None:
    statuses = [{"name": name, "status": status} for name, status in writes.statuses.items()]
    update_rows(Queue, statuses, key="name")
    cells = [{"queue": c.queue, "cells": c.cells, "pinned": c.pinned} for c in writes.queue_cells]
    upsert_rows(QueueCells, cells)
    if writes.queues_gone:
        QueueCells.objects.filter(queue__in=writes.queues_gone).delete()


def allocations_of(claim: Claim) -> list[Allocation]:
    reserved = claim.booking["phase"] == "Reserving"
    devices: dict[str, set[int]] = defaultdict(set)
    if reserved or claim.slots:
        for slot in claim.booking["slots"]:
            devices[slot["node"]].update(slot["gpus"])
    shared = any(pods["share"] for pods in claim.demand["pod_sets"])
    return [
        Allocation(
            claim_id=claim.uid,
            node=node,
            gpus=len(indices),
            devices=sorted(indices),
            shared=shared,
            reserved=reserved,
        )
        for node, indices in devices.items()
    ]
