"""A channel as form fields. They only carry values: `apply_channel` judges them."""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from controlplane.foundation.admin_forms import UnchangedSinceOpened
from controlplane.foundation.errors import Conflict, Invalid
from controlplane.foundation.schema import Json
from controlplane.notifications import channels, objects
from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.spec import EventType
from scheduling.admin.base import AdminsOnly, ReadOnly, actor_of

_FIELD_OF_PATH = {
    "metadata.name": "name",
    "spec.events": "events",
    "spec.webhook.url": "url",
    "spec.webhook.secret": "secret",
    "spec.email": "to",
}


def _write_only(label: str, help_text: str) -> forms.Field:
    widget = forms.PasswordInput({"size": 70, "autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class ChannelForm(UnchangedSinceOpened):
    events = forms.MultipleChoiceField(
        choices={each.value: each.value for each in EventType},
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="With none ticked, all that it may hear of.",
    )
    url = _write_only("URL", "Never shown again. Leave it empty to keep the stored one.")
    secret = _write_only("Signing secret", "16 characters or more. Empty keeps the stored one.")
    unsigned = forms.BooleanField(label="Remove the stored secret", required=False)
    to = forms.CharField(
        required=False,
        help_text="Addresses, with commas between them.",
        widget=forms.TextInput({"size": 70}),
    )
    owner = forms.BooleanField(label="Write to the workload's owner", required=False)

    class Meta:
        model = Channel
        fields = ["name", "team", "enabled"]
        help_texts = {"team": "With a team it hears only of that team's workloads."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        row = self.instance
        self.initial.update(events=row.events, to=", ".join(row.email_to), owner=row.email_owner)

    def state(self, row: Channel) -> object:
        return row.version

    def document(self) -> Json:
        data = self.cleaned_data
        spec = {
            "team": data["team"].name if data["team"] else None,
            "events": data["events"] or None,
            "enabled": data["enabled"],
        }
        if data["to"] or data["owner"]:
            spec["email"] = {"to": re.findall(r"[^,;\s]+", data["to"]), "owner": data["owner"]}
        if data["url"] or data["secret"] or "email" not in spec:
            secret = data["secret"] or ("" if data["unsigned"] else None)
            spec["webhook"] = {"url": data["url"] or None, "secret": secret}
        return {"metadata": {"name": data.get("name", self.instance.name)}, "spec": spec}

    def clean(self) -> Json:
        super().clean()
        try:
            if not self.errors:
                with transaction.atomic():
                    channels.apply_channel(self.document(), actor=None)
                    transaction.set_rollback(True)  # only a trial
        except Invalid as error:
            for fault in error.errors:
                fields = (f for path, f in _FIELD_OF_PATH.items() if fault.path.startswith(path))
                self.add_error(next(fields, None), fault.message)
        return self.cleaned_data


@admin.register(Channel)
class ChannelAdmin(AdminsOnly):
    about = "Where notices of events are sent: to a webhook, or by email."
    form = ChannelForm
    fieldsets: ClassVar[Any] = [
        (None, {"fields": ["name", "team", "events", "enabled", "seen"]}),
        ("Either a webhook", {"fields": ["url", "secret", "unsigned"]}),
        ("Or email", {"fields": ["to", "owner"]}),
    ]
    list_display = ["name", "team", "destination", "enabled", "unsent", "delivered_at", "error"]
    list_select_related = ["team"]
    actions: Any = ["send_test", "retry_now"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        unsent = Count("deliveries", filter=~Q(deliveries__state=Delivery.State.DELIVERED))
        return super().get_queryset(request).annotate(unsent_count=unsent).order_by("name")

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        actions = super().get_actions(request)
        actions.pop("delete_selected", None)  # it would go round the service
        return actions

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if obj else []

    def lookup_allowed(self, lookup: str, value: Any, request: Any = None) -> bool:
        """A filter in the page's URL could spell out a secret."""
        return not lookup.startswith("webhook") and super().lookup_allowed(lookup, value, request)

    def destination(self, channel: Channel) -> str:
        return objects.destination(channel)

    def unsent(self, channel: Any) -> str:
        listing = reverse("admin:notifications_delivery_changelist")
        link = '<a href="{}?channel__id__exact={}">{}</a>'
        return format_html(link, listing, channel.pk, f"{channel.unsent_count:,}")

    @admin.action(description="Send a test")
    def send_test(self, request: HttpRequest, chosen: QuerySet[Channel]) -> None:
        _for_each(request, chosen, channels.send_test, "A test is on its way to {}.")

    @admin.action(description="Send now what waits or was given up")
    def retry_now(self, request: HttpRequest, chosen: QuerySet[Channel]) -> None:
        _for_each(request, chosen, channels.retry_now, "What {} has not sent is on its way.")

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        return [f"Channel: {each}, and what it has not sent" for each in objs], {}, set(), []

    def save_model(self, request: HttpRequest, obj: Channel, form: Any, change: bool) -> None:
        for warning in channels.apply_channel(form.document(), actor=actor_of(request)).warnings:
            messages.warning(request, warning)
        obj.pk = Channel.objects.get(name=obj.name).pk

    def delete_model(self, request: HttpRequest, obj: Channel) -> None:
        channels.delete_channel(obj, actor=actor_of(request))


def _for_each(
    request: HttpRequest, chosen: Iterable[Channel], service: Callable[..., object], done: str
) -> None:
    for channel in chosen:
        try:
            service(channel, actor=actor_of(request))
        except Conflict as error:
            messages.error(request, str(error))
        else:
            messages.success(request, done.format(channel))


@admin.register(Delivery)
class DeliveryAdmin(ReadOnly):
    about = "Each notice that was sent, waits to be, or was given up."
    list_display = ["created_at", "channel", "recipient", "title", "state", "attempts", "error"]
    list_filter = ["state", "channel", "event"]
    list_select_related = ["channel"]
    search_fields = ["title", "recipient"]
