"""What the holder of a claim calls. Each runs inside the holder's transaction, and can be repeated.

A new attempt starts exactly when a claim's state is Placed and its `placements` has risen.
"""

import uuid
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from controlplane.foundation.queries import insert_one
from scheduling import inbox
from scheduling.engine import ClaimSpec, to_json
from scheduling.kueue.reports import Report
from scheduling.models import Claim, Queue

# Older failures are forgotten, so that an unlucky gang does not come to avoid every node.
_MOST_AVOIDED = 32


@transaction.atomic(savepoint=False)
def submit_claim(
    *,
    holder: uuid.UUID,
    title: str,
    queue: Queue | None,
    demand: ClaimSpec,
    uid: uuid.UUID | None = None,
    queued_at: datetime | None = None,
    delegation: Report | None = None,
) -> Claim:
    """Queue a gang. The demand's id, name, queue and queued_at are filled in here.

    With a `delegation` Kueue admits it, and the scheduler only records what its holder reports.
    """
    claim = Claim(
        uid=uid or uuid.uuid4(),
        holder=holder,
        title=title,
        queue=queue,
        queued_at=queued_at or timezone.now(),
        delegation=to_json(delegation) if delegation else None,
    )
    _set_demand(claim, replace(demand, queue=queue.name if queue else ""))
    insert_one(claim)
    inbox.post(inbox.Topic.CLAIM, [claim.uid])
    return claim


@transaction.atomic(savepoint=False)
def update_claim(claim: Claim, demand: ClaimSpec | None = None, **changes: Any) -> None:
    """Replace the demand, or some of its fields: `priority=5`, `borrow=False`, `duration=60`.

    A running claim keeps its pod sets until it queues again.
    """
    old = claim.spec
    new = replace(demand, queue=old.queue, avoid_nodes=old.avoid_nodes) if demand else old
    _set_demand(claim, replace(new, **changes))
    if claim.spec != old:
        row = Claim.objects.filter(pk=claim.pk)
        row.update(demand=claim.demand, gpus=claim.gpus, priority=claim.priority)
        inbox.post(inbox.Topic.CLAIM, [claim.uid])


def give_back_slots(claim: Claim, indices: Iterable[int]) -> None:
    """Free some slots of a running claim of one pod set. Their pods must have finished or gone."""
    (pods,) = claim.spec.pod_sets
    given_back = tuple(sorted({*pods.given_back, *indices}))
    update_claim(claim, pod_sets=(replace(pods, given_back=given_back),))


@transaction.atomic(savepoint=False)
def report_claim(uid: uuid.UUID, report: Report) -> None:
    """Say how far a claim that Kueue admits has come."""
    Claim.objects.filter(pk=uid).update(delegation=to_json(report))
    inbox.post(inbox.Topic.CLAIM, [uid])


@transaction.atomic(savepoint=False)
def release_claims(uids: Collection[uuid.UUID]) -> None:
    """Give the claims up for good. Their pods must be gone."""
    if uids:
        Claim.objects.filter(pk__in=uids).delete()
        inbox.post(inbox.Topic.CLAIM, uids)


@transaction.atomic(savepoint=False)
def requeue_claim(claim: Claim, avoid_nodes: Iterable[str] = (), keep_nodes: bool = False) -> None:
    """Queue again, at its old position. The pods of placement `claim.placements` must be gone.

    With `keep_nodes` it restarts whole, on its healthy nodes and replacements for the others.
    """
    avoided = tuple(dict.fromkeys([*claim.spec.avoid_nodes, *avoid_nodes]))[-_MOST_AVOIDED:]
    _set_demand(claim, replace(claim.spec, avoid_nodes=avoided))
    # Conditional, so that a repeat cannot take away a later placement.
    current = Claim.objects.filter(
        pk=claim.pk, placements=claim.placements, vacated__lt=claim.placements
    )
    claim.state, claim.vacated, claim.keep_nodes = Claim.State.WAITING, claim.placements, keep_nodes
    if current.update(
        state=claim.state, vacated=claim.vacated, keep_nodes=keep_nodes, demand=claim.demand
    ):
        inbox.post(inbox.Topic.CLAIM, [claim.uid])


def _set_demand(claim: Claim, demand: ClaimSpec) -> None:
    spec = replace(
        demand, id=str(claim.uid), name=claim.title, queued_at=claim.queued_at.timestamp()
    )
    claim.demand, claim.gpus, claim.priority = to_json(spec), spec.gpus, spec.priority
