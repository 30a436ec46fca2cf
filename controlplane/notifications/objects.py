"""Channels and deliveries in their public form, which holds no URL and no secret."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlsplit

from django.db.models import Count

from cellwright.common.durations import format_time
from controlplane.foundation.kinds import public_object
from controlplane.foundation.schema import Json
from controlplane.notifications.models import Channel, Delivery

State = Delivery.State


def channel_spec(channel: Channel) -> Json:
    """Applying it again changes nothing."""
    email = {"to": channel.email_to, "owner": channel.email_owner}
    return {
        "team": channel.team.name if channel.team else None,
        "events": channel.events or None,
        **({"webhook": {}} if channel.webhook_url else {"email": email}),
        "enabled": channel.enabled,
    }


def destination(channel: Channel) -> str:
    """Enough to tell channels apart. A webhook's path and password are secrets."""
    if not channel.webhook_url:
        return ", ".join([*channel.email_to, *(["the owner"] if channel.email_owner else [])])
    parts = urlsplit(channel.webhook_url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def backlog(channels: Sequence[Channel]) -> Counter[tuple[int, str]]:
    """By channel and state, the deliveries that have not arrived."""
    rows = Delivery.objects.filter(channel__in=channels, state__in=[State.PENDING, State.FAILED])
    counts = rows.values_list("channel", "state").annotate(Count("pk"))
    return Counter({(channel, state): count for channel, state, count in counts})


def channel_objects(channels: Sequence[Channel]) -> list[Json]:
    counts = backlog(channels)
    return [_channel_object(channel, counts) for channel in channels]


def channel_object(channel: Channel) -> Json:
    return channel_objects([channel])[0]


def _channel_object(channel: Channel, counts: Counter[tuple[int, str]]) -> Json:
    metadata = {
        "name": channel.name,
        "uid": str(channel.uid),
        "generation": channel.version,
        "creationTimestamp": format_time(channel.created_at),
    }
    status = {
        "destination": destination(channel),
        "signed": bool(channel.webhook_secret),
        "pending": counts[channel.pk, State.PENDING],
        "failed": counts[channel.pk, State.FAILED],
        "deliveredAt": format_time(channel.delivered_at),
        "failingSince": format_time(channel.failing_since),
        "error": channel.error or None,
    }
    return public_object("NotificationChannel", metadata, channel_spec(channel), status)


def delivery_object(delivery: Delivery) -> Json:
    uid = str(delivery.uid)
    metadata = {"name": uid, "uid": uid, "creationTimestamp": format_time(delivery.created_at)}
    spec = {
        "channel": delivery.channel.name,
        "recipient": delivery.recipient or None,
        "event": delivery.event,
        "title": delivery.title,
        "message": delivery.message,
        "data": delivery.data,
    }
    next_at = max(delivery.due_at, delivery.channel.paused_until)
    status = {
        "phase": delivery.state,
        "attempts": delivery.attempts,
        "attemptedAt": format_time(delivery.attempted_at),
        "nextAttemptAt": format_time(next_at) if delivery.state == State.PENDING else None,
        "error": delivery.error or None,
    }
    return public_object("Notification", metadata, spec, status)
