"""What holds for every list and record of the admin."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts.admin_base import BaseAdmin
from controlplane.accounts.models import Token, User
from controlplane.accounts.tokens import create_token
from controlplane.cluster.models import Installation, Node
from controlplane.foundation.admin_values import format_value
from controlplane.notifications.models import Channel, Delivery

MARKUP = "<img src=x>"
DJANGOS_WORDS = re.compile(r"\bGpus?\b|[ap]\.m\.|to (view|change)<|icon-(yes|no)|uperuser status")
VALUES = {
    "nothing": (None, "–"),
    "no items": ({}, "–"),
    "zero": (0, "0"),
    "false": (False, "No"),
    "thousands": (1104, "1,104"),
    "a fraction": (0.187, "0.19"),
    "a round fraction": (100.0, "100"),
    "a time": (datetime(2027, 3, 5, 16, 4, 9, tzinfo=UTC), "<time>2027-03-05 16:04 UTC</time>"),
    "a document": ({"a": ["<b>"]}, "<pre>a:\n- &lt;b&gt;\n</pre>"),
}


def url(model, view, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}", args=arguments)


def listed(page):
    return list(page.context["cl"].result_list)


@pytest.mark.parametrize(("value", "written"), VALUES.values(), ids=VALUES)
def test_values_are_written_as_on_the_dashboard(value, written):
    assert format_value(value) == written


def test_every_list_and_record_is_in_our_words_and_keeps_text_and_secrets(paths, sign_in):
    client, root = sign_in("admin"), User.objects.get(username="admin")
    token, _ = create_token(root, MARKUP, actor=root)
    channel = Channel.objects.create(name="ops", email_owner=True, error=MARKUP)
    Delivery.objects.create(channel=channel, title=MARKUP, data={MARKUP: MARKUP})
    pages = {}

    for model, model_admin in admin.site._registry.items():
        assert isinstance(model_admin, BaseAdmin) and (model_admin.about or model is Installation)
        visits = [url(model, "changelist")]
        visits += [url(model, "change", quote(row.pk)) for row in model.objects.order_by("-pk")[:1]]
        pages |= {path: client.get(path, follow=True) for path in visits}

    assert {page.status_code for page in pages.values()} == {200}
    assert [path for path, page in pages.items() if DJANGOS_WORDS.search(page.text)] == []
    everything = "".join(page.text for page in pages.values())
    assert "&lt;img src=x" in everything and MARKUP not in everything
    assert token.digest not in everything


def test_an_empty_list_tells_nothing_yet_from_no_match(admin_client):
    assert "None yet." in admin_client.get("/admin/accounts/team/").text
    assert "Clear the filters" in admin_client.get("/admin/accounts/team/?q=x").text


def test_tokens_are_sorted_by_a_column_and_filtered_by_state(admin_client, admin_user):
    past = timezone.now() - timedelta(days=1)
    states = {"working": {}, "revoked": {"revoked_at": past}, "expired": {"expires_at": past}}
    for name, times in states.items():
        Token.objects.create(user=admin_user, name=name, digest=name, **times)

    def names(**query):
        return [token.name for token in listed(admin_client.get(url(Token, "changelist"), query))]

    assert names(o="-1") == ["working", "revoked", "expired"]
    assert [names(state=state) for state in states] == [[state] for state in states]


def test_history_has_what_was_done_outside_the_admin(api, admin_client):
    for name in ("n1", "n2"):
        Node.objects.create(name=name)
        api.post(f"nodes/{name}/quarantine/", {})

    history = listed(admin_client.get(url(Node, "history", "n1"), follow=True))

    assert [(entry.action, entry.target_name) for entry in history] == [("node.quarantine", "n1")]
