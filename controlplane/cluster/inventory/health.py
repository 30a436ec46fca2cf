"""Why nodes are Bad. Each reason is raised and cleared on its own evidence."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from controlplane.accounts import audit
from controlplane.accounts.models import User
from controlplane.accounts.permissions import require_admin
from controlplane.cluster.models import Event, Node, NodeProblem
from controlplane.cluster.signals import nodes_changed, problems_raised

Reason = NodeProblem.Reason


def raise_problem(
    node: Node | str,
    reason: str,
    message: str,
    subject: str = "",
    drain_at: datetime | None = None,
) -> bool:
    """Make a node Bad, or change what a problem says. Returns whether anything changed."""
    with transaction.atomic():
        if drain_at is None and reason == Reason.HARDWARE_FAULT:
            drain_at = timezone.now()
        problem, created = NodeProblem.objects.get_or_create(
            node_id=str(node),
            reason=reason,
            subject=subject,
            defaults={"message": message, "drain_at": drain_at},
        )
        if created:
            Event.objects.bulk_create([raised_event(problem)])
            problems_raised.send(sender=NodeProblem, problems=[problem])
        else:
            if problem.drain_at and reason == Reason.HARDWARE_FAULT:
                drain_at = problem.drain_at
            if (problem.message, problem.drain_at) == (message, drain_at):
                return False
            NodeProblem.objects.filter(pk=problem.pk).update(message=message, drain_at=drain_at)
        nodes_changed.send(sender=Node, names={str(node)})
    return True


def clear_problems(problems: Iterable[NodeProblem]) -> bool:
    cleared = list(problems)
    if cleared:
        NodeProblem.objects.filter(pk__in=[problem.pk for problem in cleared]).delete()
        Event.objects.bulk_create(map(cleared_event, cleared))
        nodes_changed.send(sender=Node, names={problem.node_id for problem in cleared})
    return bool(cleared)


def quarantine(
    node: Node, *, actor: User | None, message: str = "", drain_at: datetime | None = None
) -> None:
    """Give a node no new work. From `drain_at`, what runs on it is queued again."""
    require_admin(actor, "quarantine a node")
    message = message or f"Quarantined by {actor or 'Cellwright'}."
    with transaction.atomic():
        if raise_problem(node, Reason.QUARANTINED, message, drain_at=drain_at):
            audit.record(actor, "node.quarantine", node, message=message, drainAt=drain_at)


def release(node: Node, *, actor: User | None) -> bool:
    """An admin's word that a node is fit. What Kubernetes says of it stays.

    A hardware fault comes back only on new evidence, or if the exporter goes on calling the card
    broken. Returns whether there was anything to clear.
    """
    require_admin(actor, "release a node")
    with transaction.atomic():
        problems = list(node.problems.exclude(reason__in=[Reason.NOT_READY, Reason.CORDONED]))
        if problems:
            audit.record(actor, "node.release", node, cleared=sorted({p.reason for p in problems}))
        return clear_problems(problems)


def raised_event(problem: NodeProblem) -> Event:
    return Event(
        subject=problem.node_id,
        type=Event.Type.WARNING,
        reason=problem.reason,
        message=problem.message,
    )


def cleared_event(problem: NodeProblem) -> Event:
    message = f"No longer holds: {problem.message or problem.reason}"
    return Event(subject=problem.node_id, reason=f"{problem.reason}Cleared", message=message)
