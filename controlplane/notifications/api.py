"""notification-channels/ and notifications/, for admins. Channels are written through apply/."""

from uuid import UUID

import django_filters as filters
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.permissions import require_admin
from controlplane.foundation.api import ApiView, Operation, each
from controlplane.foundation.errors import NotFound
from controlplane.foundation.replies import Page
from controlplane.notifications.channels import delete_channel, find_channel, retry_now, send_test
from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.objects import (
    Notification,
    NotificationChannel,
    channel_object,
    channel_objects,
    delivery_object,
)


class ChannelFilter(filters.FilterSet):
    name = filters.CharFilter()
    team = filters.CharFilter("team__name")


class DeliveryFilter(filters.FilterSet):
    channel = filters.CharFilter("channel__name")
    event = filters.CharFilter()
    phase = filters.ChoiceFilter("state", choices=Delivery.State.choices)


class Channels(ApiView):
    filterset_class = ChannelFilter

    @Operation("listNotificationChannels", "List channels", Page[NotificationChannel])
    def get(self, request: Request) -> Response:
        require_admin(self.actor, "manage notifications")
        return self.page(Channel.objects.select_related("team"), channel_objects, order="name")


class ChannelDetail(ApiView):
    @Operation("getNotificationChannel", "Read a channel", NotificationChannel)
    def get(self, request: Request, name: str) -> Response:
        return Response(channel_object(find_channel(name, actor=self.actor)))

    @Operation("deleteNotificationChannel", "Delete a channel")
    def delete(self, request: Request, name: str) -> Response:
        delete_channel(find_channel(name, actor=self.actor), actor=self.actor)
        return Response(status=204)


class SendTest(ApiView):
    @Operation(
        "testNotificationChannel", "Queue a test message", Page[Notification], statuses=(202,)
    )
    def post(self, request: Request, name: str) -> Response:
        deliveries = send_test(find_channel(name, actor=self.actor), actor=self.actor)
        return Response(Page[Notification](items=map(delivery_object, deliveries), next=None), 202)


class Retry(ApiView):
    @Operation(
        "retryNotifications",
        "Send again what has not arrived",
        NotificationChannel,
        statuses=(202,),
    )
    def post(self, request: Request, name: str) -> Response:
        channel = find_channel(name, actor=self.actor)
        retry_now(channel, actor=self.actor)
        return Response(channel_object(channel), 202)


class Deliveries(ApiView):
    filterset_class = DeliveryFilter

    @Operation("listNotifications", "List notifications, newest first", Page[Notification])
    def get(self, request: Request) -> Response:
        require_admin(self.actor, "manage notifications")
        return self.page(Delivery.objects.select_related("channel"), each(delivery_object))


class DeliveryDetail(ApiView):
    @Operation("getNotification", "Read a notification", Notification)
    def get(self, request: Request, uid: UUID) -> Response:
        require_admin(self.actor, "manage notifications")
        if found := Delivery.objects.select_related("channel").filter(uid=uid).first():
            return Response(delivery_object(found))
        raise NotFound(f"There is no notification {uid}.")


_ONE = "notification-channels/<str:name>"
urlpatterns = [
    path("notification-channels/", Channels.as_view(), name="notification-channels"),
    path(f"{_ONE}/", ChannelDetail.as_view(), name="notification-channel"),
    path(f"{_ONE}/test/", SendTest.as_view(), name="notification-channel-test"),
    path(f"{_ONE}/retry/", Retry.as_view(), name="notification-channel-retry"),
    path("notifications/", Deliveries.as_view(), name="notifications"),
    path("notifications/<uuid:uid>/", DeliveryDetail.as_view(), name="notification"),
]
