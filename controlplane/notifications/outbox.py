"""Stores a notice as one delivery for each of its recipients. The dispatcher sends them later."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from controlplane.accounts.models import Membership
from controlplane.foundation.reconciling import enqueue_rows
from controlplane.notifications.controllers import DELIVER
from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.notices import Notice
from controlplane.notifications.spec import EventType, is_address
from scheduling.models import Queue
from workloads.models import Workload

_LONGEST_MESSAGE = 2000


def listening_for(*events: EventType) -> list[Channel]:
    """Call this before building notices: with no listener, an event then costs one query."""
    return [
        channel
        for channel in Channel.objects.filter(enabled=True)
        if any(_wants(channel, event) for event in events)
    ]


def post(notices: Sequence[Notice], channels: Collection[Channel]) -> None:
    """Call inside the event's own transaction, so that both are stored or neither is."""
    workloads = [notice.workload for notice in notices if notice.workload]
    teams = _teams_of(workloads) if any(channel.team_id for channel in channels) else {}
    deliveries = []
    for notice in notices:
        theirs = teams.get(notice.workload.pk, ()) if notice.workload else ()
        for channel in channels:
            if _wants(channel, notice.event) and channel.team_id in (None, *theirs):
                deliveries += address(notice, channel, _owners_address(notice))
    store(deliveries)


def address(notice: Notice, channel: Channel, owner: str) -> list[Delivery]:
    """One for each reader of an email, so that a bad address fails alone."""
    recipients = [""] if channel.webhook_url else list(channel.email_to)
    if channel.email_owner and is_address(owner):
        recipients.append(owner)
    return [
        Delivery(
            channel=channel,
            recipient=recipient,
            event=notice.event,
            title=notice.title,
            message=notice.message[:_LONGEST_MESSAGE],
            path=notice.path,
            data=notice.data,
        )
        for recipient in {each.lower(): each for each in recipients}.values()
    ]


def store(deliveries: list[Delivery]) -> None:
    if deliveries:
        Delivery.objects.bulk_create(deliveries, batch_size=500)
        enqueue({delivery.channel_id for delivery in deliveries})


def enqueue(channel_ids: Collection[int]) -> None:
    """Have these channels' deliveries sent once the transaction commits."""
    enqueue_rows(Channel, channel_ids)
    DELIVER.wake()


def _wants(channel: Channel, event: str) -> bool:
    return not channel.events or event in channel.events


def _owners_address(notice: Notice) -> str:
    owner = notice.workload.owner if notice.workload else None
    return owner.email if owner and owner.is_active else ""


def _teams_of(workloads: Sequence[Workload]) -> dict[int, set[int]]:
    """By workload: its queue's only team, or for a shared queue the teams that its owner is in."""
    served: dict[int | None, set[int]] = defaultdict(set)
    joined: dict[int | None, set[int]] = defaultdict(set)
    shared = set()
    queues = Queue.objects.filter(pk__in={each.queue_id for each in workloads})
    for queue, team, is_open in queues.values_list("pk", "teams", "spec__open"):
        served[queue].add(team)
        if is_open or len(served[queue]) > 1:
            shared.add(queue)
    memberships = Membership.objects.filter(user__in={each.owner_id for each in workloads})
    for user, team in memberships.exclude(role=Membership.Role.VIEWER).values_list("user", "team"):
        joined[user].add(team)
    return {
        each.pk: served[each.queue_id] & joined[each.owner_id]
        if each.queue_id in shared
        else served[each.queue_id]
        for each in workloads
    }
