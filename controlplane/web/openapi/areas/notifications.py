"""Webhooks and email, and what was sent through them. For admins."""

from typing import Literal

from pydantic import Field

from controlplane.foundation.schema import Json
from controlplane.notifications.spec import ChannelSpec
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import Manifest, Object, Reply, Time


class NotificationChannelManifest(Manifest):
    kind: Literal["NotificationChannel"]
    spec: ChannelSpec


class ChannelStatus(Reply):
    destination: str = Field(description="Without a webhook's path, which is a secret.")
    signed: bool
    pending: int
    failed: int
    delivered_at: Time | None
    failing_since: Time | None
    error: str | None


class NotificationChannel(Object):
    kind: Literal["NotificationChannel"]
    spec: ChannelSpec
    status: ChannelStatus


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
    kind: Literal["Notification"]
    spec: NotificationSpec
    status: NotificationStatus


_ONE = "notification-channels/{name}/"

OPERATIONS = [
    Operation(
        "GET notification-channels/",
        "listNotificationChannels",
        "List channels",
        Page(NotificationChannel),
    ),
    Operation(f"GET {_ONE}", "getNotificationChannel", "Read a channel", NotificationChannel),
    Operation(f"DELETE {_ONE}", "deleteNotificationChannel", "Delete a channel"),
    Operation(
        f"POST {_ONE}test/",
        "testNotificationChannel",
        "Queue a test message",
        Page(Notification),
        statuses=(202,),
    ),
    Operation(
        f"POST {_ONE}retry/",
        "retryNotifications",
        "Send again what has not arrived",
        NotificationChannel,
        statuses=(202,),
    ),
    Operation(
        "GET notifications/", "listNotifications", "List them, newest first", Page(Notification)
    ),
    Operation("GET notifications/{uid}/", "getNotification", "Read one", Notification),
]
