"""Channels and deliveries as API replies, which hold no webhook URL and no secret."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlsplit

from django.db.models import Count
from pydantic import Field

from cellwright.common.durations import format_time
from controlplane.foundation.replies import Object, Reply, Time, Verbatim, metadata_of
from controlplane.foundation.schema import Json
from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.spec import ChannelSpec

State = Delivery.State


def channel_spec(channel: Channel) -> Json:
    """The spec without its secrets. Applying it leaves the channel as it is."""
    email = {"to": channel.email_to, "owner": channel.email_owner}
    return {
        "team": channel.team.name if channel.team else None,
        "events": channel.events or None,
        **({"webhook": {}} if channel.webhook_url else {"email": email}),
        "enabled": channel.enabled,
    }


def destination(channel: Channel) -> str:
    """The recipients, or the webhook's scheme and host: its path and password are secrets."""
    if not channel.webhook_url:
        return ", ".join([*channel.email_to, *(["the owner"] if channel.email_owner else [])])
    parts = urlsplit(channel.webhook_url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def backlog(channels: Sequence[Channel]) -> Counter[tuple[int, str]]:
    """Count the pending and failed deliveries, by channel and state."""
    rows = Delivery.objects.filter(channel__in=channels, state__in=[State.PENDING, State.FAILED])
    counts = rows.values_list("channel", "state").annotate(Count("pk"))
    return Counter({(channel, state): count for channel, state, count in counts})


class ChannelStatus(Reply):
    destination: str = Field(description="Without a webhook's path, which is a secret.")
    signed: bool
    pending: int
    failed: int
    delivered_at: Time | None
    failing_since: Time | None
    error: str | None


class NotificationChannel(Object):
    kind: Literal["NotificationChannel"] = "NotificationChannel"
    spec: Annotated[Json, Verbatim(ChannelSpec)]
    status: ChannelStatus


def channel_objects(channels: Sequence[Channel]) -> list[NotificationChannel]:
    counts = backlog(channels)
    return [
        NotificationChannel(
            metadata=metadata_of(channel, generation=channel.version),
            spec=channel_spec(channel),
            status=ChannelStatus.of(
                channel,
                destination=destination(channel),
                signed=bool(channel.webhook_secret),
                pending=counts[channel.pk, State.PENDING],
                failed=counts[channel.pk, State.FAILED],
            ),
        )
        for channel in channels
    ]


def channel_object(channel: Channel) -> NotificationChannel:
    return channel_objects([channel])[0]


class NotificationSpec(Reply):
    channel: str
    recipient: str | None
    event: str = Field(examples=["workload.failed"])
    title: str
    message: str
    data: Json = Field(description="It varies by event.")


class NotificationStatus(Reply):
    phase: Literal["Pending", "Delivered", "Failed"]
    attempts: int
    attempted_at: Time | None
    next_attempt_at: Time | None
    error: str | None


class Notification(Object):
    kind: Literal["Notification"] = "Notification"
    spec: NotificationSpec
    status: NotificationStatus


def delivery_object(delivery: Delivery) -> Notification:
    uid, next_at = str(delivery.uid), max(delivery.due_at, delivery.channel.paused_until)
    return Notification(
        metadata={"name": uid, "uid": uid, "creationTimestamp": format_time(delivery.created_at)},
        spec=NotificationSpec.of(delivery, channel=delivery.channel.name),
        status=NotificationStatus.of(
            delivery,
            phase=delivery.state,
            next_attempt_at=next_at if delivery.state == State.PENDING else None,
        ),
    )
