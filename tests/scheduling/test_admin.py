from html.parser import HTMLParser

import pytest

from controlplane.accounts.models import AuditEntry, User
from controlplane.foundation.schema import Schema
from controlplane.foundation.schema.base import field_types
from scheduling.admin.queue_form import SECTIONS
from scheduling.models import Claim, PriorityClass, Queue
from scheduling.specs import QueueSpec

QUEUES = "/admin/scheduling/queue/"
CLASSES = "/admin/scheduling/priorityclass/"


class Page(HTMLParser):
    """A page whose form can be sent as a browser would send it."""

    def __init__(self, client, url, response=None):
        super().__init__()
        self.client, self.url, self.values = client, url, {}
        self.response = response or client.get(url)
        self.text = self.response.content.decode()
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        kind = given.get("type")
        if tag == "select":
            self._select = given["name"]
        elif tag == "option" and "selected" in given:
            self.values[self._select] = given["value"]
        elif tag == "input" and kind == "checkbox" and "checked" in given:
            self.values.setdefault(given["name"], []).append(given.get("value", "on"))
        elif tag == "input" and kind not in ("checkbox", "submit") and "name" in given:
            self.values[given["name"]] = given.get("value", "")

    def send(self, changes=None):
        response = self.client.post(self.url, self.values | (changes or {}))
        return Page(self.client, self.url, response)

    @property
    def saved(self):
        return self.response.status_code == 302


def edit(client, name):
    return Page(client, f"{QUEUES}{Queue.objects.get(name=name).pk}/change/")


def test_a_quota_is_saved_only_after_its_preview(world, admin_client):
    world.add_nodes(4)
    world.queue("a", 16)
    claim = world.submit("a", gpus=8, pods=2)
    world.run()

    preview = edit(admin_client, "a").send({"quota-0-count": "12"})
    for fact in ("1 × node of 8 h100", "1 × half-node of 4 h100", "20 h100", claim.title):
        assert fact in preview.text
    assert world.status("a")["quotaGpus"] == 16

    another = preview.send({"quota-0-count": "8"})
    assert not another.saved
    assert another.send().saved
    assert world.status("a")["quotaGpus"] == 8
    assert AuditEntry.objects.get(action="queue.update").actor == "admin"


def test_a_new_queue_takes_every_form_of_quota(world, admin_client):
    world.add_nodes(4)
    fields = {
        "name": "lab",
        "namespaces": "lab, lab-dev",
        "quota-0-form": "cells",
        "quota-0-level": "rack",
        "quota-0-count": "1",
        "quota-1-form": "pinned",
        "quota-1-level": "node",
        "quota-1-pinned": "n0",
        "mounts-0-claimName": "datasets",
        "mounts-0-mountPath": "/data",
        "idle.enabled": "true",
    }
    assert Page(admin_client, f"{QUEUES}add/").send(fields).send().saved
    queue = Queue.objects.get(name="lab")
    assert (queue.status["quotaGpus"], queue.namespaces) == (24, ["lab", "lab-dev"])
    assert queue.settings.defaults.mounts[0].mount_path == "/data"
    assert queue.settings.idle.enabled and queue.settings.idle.allow_opt_out


@pytest.mark.parametrize("name", ["default", "full"])
def test_saving_an_untouched_form_changes_nothing(world, admin_client, name):
    world.add_nodes(4)
    world.queue(
        "full",
        quota=[{"gpus": 0}, {"cells": {"level": "node", "count": 2}}, {"pinned": {"name": "n0"}}],
        teams=["ml", "cv"],
        limits={"cpu": "500m", "gpus": 0},
        idle={"enabled": False, "threshold": 2.5, "ttl": "1h"},
        defaults={"mounts": [{"claimName": "d", "mountPath": "/d", "readOnly": True}]},
        allow={"hostPath": True, "serviceAccounts": ["robot"]},
        borrow=False,
        kueue={"cohort": "", "drainOnHold": True},
    )
    assert edit(admin_client, name).send().saved
    assert not AuditEntry.objects.filter(action="queue.update").exists()


def test_every_part_of_the_spec_has_a_field():
    paths = set()
    for name, (kind, *_) in field_types(QueueSpec).items():
        nested = isinstance(kind, type) and issubclass(kind, Schema)
        paths |= {f"{name}.{inner}" for inner in field_types(kind)} if nested else {name}
    fields = {path for section in SECTIONS.values() for path in section}
    fields |= {path for path in paths if path.startswith("kueue.")}  # kept, and set by `apply`
    assert paths - fields == {"quota", "defaults.mounts"}  # the two tables


BAD_FIELDS = {
    "too many GPUs": ({"quota-0-count": "99"}, "16"),
    "cells without a level": ({"quota-0-form": "cells"}, "Needed for"),
    "a bad duration": ({"minRunTime": "soon"}, "is not a duration"),
    "a bad namespace": ({"namespaces": "ok <b>"}, "&lt;b&gt;"),
    "a relative mount": ({"mounts-0-claimName": "d", "mounts-0-mountPath": "d"}, "errorlist"),
}


@pytest.mark.parametrize(("fields", "shown"), BAD_FIELDS.values(), ids=BAD_FIELDS)
def test_what_the_service_refuses_is_shown_in_the_form(world, admin_client, fields, shown):
    world.add_nodes(2)
    world.queue("a", 8)
    page = edit(admin_client, "a").send(fields)
    assert "Nothing was saved" in page.text and shown in page.text
    assert Queue.objects.get(name="a").version == 1


def test_an_admin_is_told_before_overwriting_anothers_edit(world, admin_client):
    world.queue("a")
    mine = edit(admin_client, "a")
    assert edit(admin_client, "a").send({"hold": "on"}).saved

    warned = mine.send({"weight": "3"})
    assert "admin changed hold after you opened the page" in warned.text
    assert Queue.objects.get(name="a").settings.weight == 1
    assert warned.send().saved
    assert Queue.objects.get(name="a").settings.weight == 3


def test_deleting_follows_the_services_rules(world, admin_client):
    url = f"{QUEUES}{world.queue('a').pk}/delete/"
    claim = world.submit("a")
    assert claim.title in admin_client.post(url, {"post": "yes"}).content.decode()
    world.finish(claim)
    assert admin_client.post(url, {"post": "yes"}).status_code == 302
    assert AuditEntry.objects.filter(action="queue.delete").exists()
    assert admin_client.get(f"{QUEUES}{Queue.objects.get().pk}/delete/").status_code == 403


def test_a_quota_too_long_for_a_form_is_kept(db, admin_client):
    lines = [{"gpuModel": f"model-{number}", "gpus": 1} for number in range(150)]
    queue = Queue.objects.create(name="many", spec={"quota": lines})

    assert Page(admin_client, f"{QUEUES}{queue.pk}/change/").send({"description": "New"}).saved

    queue.refresh_from_db()
    assert (queue.spec["description"], queue.spec["quota"]) == ("New", lines)


def test_priority_classes_are_checked_and_not_overwritten(world, admin_client):
    add = Page(admin_client, f"{CLASSES}add/")
    assert not add.send({"name": "High!", "value": "2000"}).saved
    assert add.send({"name": "high", "value": "100"}).saved
    page = Page(admin_client, f"{CLASSES}{PriorityClass.objects.get().pk}/change/")
    assert page.send({"value": "200"}).saved
    assert "its value is now 200" in page.send({"value": "300"}).text
    assert AuditEntry.objects.filter(action__startswith="priority-class").count() == 2


def test_the_schedulers_records_can_be_read_but_not_changed(world, admin_client):
    claim = world.submit()
    world.run()
    for listing in ("claim", "preemption", "queue"):
        assert admin_client.get(f"/admin/scheduling/{listing}/").status_code == 200
    url = f"/admin/scheduling/claim/{claim.pk}/"
    assert admin_client.get(f"{url}change/").status_code == 200
    assert admin_client.post(f"{url}change/", {"priority": 9}).status_code == 403
    assert admin_client.post(f"{url}delete/", {"post": "yes"}).status_code == 403
    assert Claim.objects.get().priority == 0


def test_staff_who_are_not_admins_cannot_open_a_queue(world, client):
    client.force_login(User.objects.create_user("sam", is_staff=True))
    assert edit(client, "default").response.status_code == 403
