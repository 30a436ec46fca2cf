"""Queues and priority classes, through the API."""

import threading

import pytest
import yaml
from django.db import connection, transaction

from controlplane.accounts.models import AuditEntry, Membership, Team, User
from controlplane.foundation.errors import Conflict, Forbidden, Invalid
from scheduling.models import Queue
from scheduling.permissions import can_manage, require_submit, submittable_queues
from scheduling.queues import delete_queue
from tests.scheduling.world import World, queue_document
from tests.support import wait_for
from workloads.services import submit_workload


def apply(client, *documents, query=""):
    return client.post(f"apply/{query}", yaml.safe_dump_all(documents))


def errors(response):
    assert 400 <= response.status_code < 500, response.content
    return {error["path"]: error["message"] for error in response.json()["errors"]}


def quotas():
    return {queue.name: queue.status.get("quotaGpus") for queue in Queue.objects.all()}


def test_a_new_quota_is_taken_from_the_default_queue_and_shown_at_once(world, api):
    world.add_nodes(4)
    response = api.post("queues/", queue_document("research", 20, teams=["ml"]))
    assert response.status_code == 201
    assert response.json()["status"]["quotaGpus"] == 20
    assert response.json()["status"]["namespaces"] == ["research"]
    assert "no team ml" in response["Warning"]
    assert quotas() == {"default": 12, "research": 20}

    world.run()
    first = api.get("queues/research/cells/", limit=1).json()
    cells = first["items"] + api.items(first["next"])
    assert [(cell["level"], cell["gpus"]) for cell in cells] == [("rack", 16), ("half-node", 4)]


def test_a_reply_can_be_applied_again(world, api):
    world.add_nodes(4)
    quota = [
        {"cells": {"level": "node", "count": 1}},
        {"pinned": {"level": "rack", "name": "rack-1"}},
    ]
    world.queue("a", quota=quota, minRunTime="90s", limits={"cpu": 64}, idle={"enabled": True})
    queue = api.get("queues/a/").json()
    assert queue["status"]["quotaGpus"] == 24
    assert apply(api, queue).json()["items"][0]["result"] == "unchanged"
    assert api.post("queues/", queue).status_code == 200
    assert api.post("queues/", queue_document("a", 8)).status_code == 409


def test_a_quota_beyond_the_hardware_is_refused_saying_what_is_left(world, api):
    world.add_nodes(4)
    world.queue("a", 20)
    response = apply(api, queue_document("fine", 1), queue_document("b", 12))
    assert "11" in errors(response)["spec.quota[0]"]
    assert response.json()["errors"][0]["document"] == 2
    assert set(quotas()) == {"a", "default"}


@pytest.mark.parametrize("order", [1, -1], ids=["receiver first", "giver first"])
def test_one_file_moves_quota_between_queues(world, api, order):
    world.add_nodes(4)
    world.queue("a", 8)
    world.queue("b", 24)
    documents = [queue_document("a", 24), queue_document("b", 8)]
    assert apply(api, *documents[::order]).status_code == 200
    assert quotas() == {"a": 24, "b": 8, "default": 0}


def test_after_losing_hardware_a_queue_can_be_edited_and_lowered_but_not_raised(world, api):
    world.add_nodes(4)
    world.queue("a", 32)
    world.remove_node("n3")

    def patch(**spec):
        return api.patch("queues/a/", {"spec": spec})

    assert patch(hold=True).status_code == 200
    assert patch(quota=[{"gpus": 28}]).status_code == 200
    assert "spec.quota[0]" in errors(patch(quota=[{"gpus": 30}]))
    world.run()
    assert world.status("a")["shortfallGpus"] == 4
    assert Queue.objects.get(name="a").settings.hold


def test_a_queue_is_accepted_before_the_cluster_has_been_reached(world, api):
    (item,) = apply(api, queue_document("a", 16)).json()["items"]
    assert item["object"]["status"]["quotaGpus"] is None
    assert "not checked" in item["warnings"][0]

    world.add_nodes(1)
    world.run()
    assert (world.status("a")["quotaGpus"], world.status("a")["shortfallGpus"]) == (16, 8)


def test_a_missing_profile_is_warned_of(api):
    (item,) = apply(api, queue_document("a", profile="nope")).json()["items"]
    assert "no resource profile nope" in item["warnings"][0]


BAD_SPECS = {
    "two forms in a line": ({"quota": [{"gpus": 1, "cells": {"level": "node"}}]}, "spec.quota[0]"),
    "no form in a line": ({"quota": [{"gpuModel": "h100"}]}, "spec.quota[0]"),
    "negative count": ({"quota": [{"gpus": -1}]}, "spec.quota[0].gpus"),
    "unknown model": ({"quota": [{"gpuModel": "h900", "gpus": 1}]}, "spec.quota[0]"),
    "unknown level": ({"quota": [{"cells": {"level": "aisle"}}]}, "spec.quota[0]"),
    "unknown pin": ({"quota": [{"pinned": {"name": "n9"}}]}, "spec.quota[0]"),
    "one node pinned twice": ({"quota": [{"pinned": {"name": "n0"}}] * 2}, "spec.quota[1]"),
    "no weight": ({"weight": 0}, "spec.weight"),
    "misspelt key": ({"borow": False}, "spec.borow"),
    "bad namespace": ({"namespaces": ["Not_A_Name"]}, "spec.namespaces[0]"),
    "bad duration": ({"minRunTime": "soon"}, "spec.minRunTime"),
    "bad quantity": ({"limits": {"memory": "lots"}}, "spec.limits.memory"),
}


@pytest.mark.parametrize(("spec", "path"), BAD_SPECS.values(), ids=BAD_SPECS)
def test_a_bad_spec_is_refused_by_path(world, api, spec, path):
    world.add_nodes(2)
    assert list(errors(api.post("queues/", queue_document("a", **spec)))) == [path]


def test_a_queue_given_twice_or_renamed_is_refused(world, api):
    twice = apply(api, queue_document("a"), queue_document("a", hold=True))
    assert "twice" in errors(twice)["metadata.name"]
    renamed = api.patch("queues/default/", {"metadata": {"name": "other"}})
    assert "renamed" in errors(renamed)["metadata.name"]


def test_dry_runs_store_nothing(world, api):
    world.add_nodes(2)
    before = quotas()
    (item,) = apply(api, queue_document("a", 8), query="?dryRun=true").json()["items"]
    assert item["object"]["status"]["quotaGpus"] == 8
    assert api.post("queues/?dryRun=true", queue_document("a", 8)).status_code == 200
    api.patch("queues/default/?dryRun=true", {"spec": {"quota": []}})
    assert quotas() == before


def test_an_edit_with_a_stale_etag_is_refused_and_edits_are_audited(world, api):
    etag = {"If-Match": api.get("queues/default/")["ETag"]}
    statuses = [
        api.patch("queues/default/", {"spec": {"weight": n}}, headers=etag).status_code
        for n in (2, 3)
    ]
    assert statuses == [200, 412]
    entry = AuditEntry.objects.get(action="queue.update")
    assert (entry.actor, entry.details["changes"]) == ("root", {"weight": {"from": 1, "to": 2}})


def test_only_an_empty_queue_can_be_deleted_and_its_quota_comes_back(world, api):
    world.add_nodes(1)
    world.queue("a", 8)
    claim = world.submit("a")
    refusal = api.delete("queues/a/")
    assert refusal.status_code == 409 and claim.title in refusal.json()["detail"]
    assert api.delete("queues/default/").status_code == 409

    world.finish(claim)
    assert api.delete("queues/a/").status_code == 204
    assert api.get("queues/a/").status_code == 404
    world.run()
    assert quotas() == {"default": 8}


def race(first, second):
    """`second` starts before `first` commits, and must wait for it. Returns its refusals."""
    refusals = []

    def run_second():
        try:
            second()
        except (Conflict, Invalid) as error:
            refusals.append(error)
        finally:
            connection.close()

    def second_waits():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    other = threading.Thread(target=run_second)
    with transaction.atomic():
        first()
        other.start()
        wait_for(second_waits)
    other.join()
    return refusals


def test_of_a_submit_and_its_queues_deletion_the_later_is_refused(transactional_db):
    world = World()
    world.add_nodes(1)
    world.queue("a")
    world.queue("b")

    def submit(queue):
        spec = {"queue": queue, "image": "train:1", "gpus": 1}
        document = {"apiVersion": "cellwright/v1", "kind": "Workload", "spec": spec}
        submit_workload({**document, "metadata": {"name": queue}}, actor=None)

    [refusal] = race(lambda: delete_queue("a", actor=None), lambda: submit("a"))
    assert str(refusal) == "The queue a has just been deleted."
    [refusal] = race(lambda: submit("b"), lambda: delete_queue("b", actor=None))
    assert "has unfinished workloads" in str(refusal)


def test_two_admins_cannot_promise_the_same_gpus(transactional_db):
    world = World()
    world.add_nodes(1)
    refusals = race(lambda: world.queue("first", 8), lambda: world.queue("second", 8))
    assert refusals and quotas() == {"default": 0, "first": 8}


def test_members_read_and_only_admins_write(world, member):
    world.queue("a")
    assert [q["metadata"]["name"] for q in member.items("queues/")] == ["a", "default"]
    writes = [
        member.post("queues/", queue_document("b")),
        member.patch("queues/a/", {"spec": {"open": True}}),
        member.delete("queues/a/"),
        member.post("queues/a/preview/", {}),
        member.delete("priority-classes/high/"),
        apply(member, queue_document("b")),
    ]
    assert {response.status_code for response in writes} == {403}


@pytest.mark.parametrize(
    ("role", "submits", "manages"),
    [("lead", True, True), ("member", True, False), ("viewer", False, False), (None, False, False)],
)
def test_what_each_role_may_do_in_its_teams_queue(world, role, submits, manages):
    queue, user = world.queue("a", teams=["ml"]), User.objects.create_user("mia")
    world.queue("commons", open=True)
    # Leading another team must count for nothing here.
    Membership.objects.create(team=Team.objects.create(name="other"), user=user, role="lead")
    if role:
        Membership.objects.create(team=Team.objects.get(name="ml"), user=user, role=role)

    assert {q.name for q in submittable_queues(user)} == {"commons", *["a"] * submits}
    assert can_manage(user, queue, owner=None) == manages
    assert can_manage(user, queue, owner=user)
    if submits:
        require_submit(user, queue)
    else:
        with pytest.raises(Forbidden, match="members of ml"):
            require_submit(user, queue)


def test_priority_classes_are_applied_listed_and_deleted(world, api):
    def priority_class(value):
        return {**queue_document("high"), "kind": "PriorityClass", "spec": {"value": value}}

    results = [apply(api, priority_class(n)).json()["items"][0]["result"] for n in (9, 9, 10)]
    assert results == ["created", "unchanged", "updated"]
    assert "spec.value" in errors(apply(api, priority_class(1001)))
    assert api.get("priority-classes/high/").json()["spec"]["value"] == 10
    assert api.delete("priority-classes/high/").status_code == 204
    assert api.items("priority-classes/") == []
