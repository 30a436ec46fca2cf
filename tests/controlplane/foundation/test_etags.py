from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from tests.support.installation import manifest
from workloads.models import Workload

JOB = manifest("Workload", "train", {"image": "busybox", "entrypoint": "true"})
# By kind: the route of one object, and the nth of several different edits.
EDITS = {
    "Workload": ("workloads/{uid}/", lambda n: {"priority": n}),
    "Queue": ("queues/default/", lambda n: {"weight": n + 1}),
    "Settings": ("settings/", lambda n: {"idle": {"threshold": n}}),
    "Team": ("teams/lab/", lambda n: {"groups": {"members": [f"group-{n}"]}}),
    "User": ("users/root/", lambda n: {"email": f"root-{n}@example.com"}),
}


@pytest.fixture
def uid(api):
    documents = [manifest("Queue", "default", {}), manifest("Team", "lab", {}), JOB]
    return api.post("apply/", documents).json()["items"][-1]["object"]["metadata"]["uid"]


def test_of_parallel_edits_with_one_etag_exactly_one_is_made(transactional_db, api, uid):
    together = Barrier(4)

    def edit(path, spec, etag):
        together.wait()
        try:
            return api.patch(path, {"spec": spec}, headers={"If-Match": etag})
        finally:
            connection.close()

    for route, spec in EDITS.values():
        path = route.format(uid=uid)
        etag = api.get(path)["ETag"]
        with ThreadPoolExecutor(4) as pool:
            edits = [pool.submit(edit, path, spec(n), etag) for n in range(1, 5)]
        replies = sorted((each.result() for each in edits), key=lambda reply: reply.status_code)
        assert [each.status_code for each in replies] == [200, 412, 412, 412], route
        assert replies[0]["ETag"] == api.get(path)["ETag"] != etag, route


def test_a_change_of_status_or_a_dry_run_leaves_the_etag_good(api, uid):
    path = f"workloads/{uid}/"
    etag = api.get(path)["ETag"]
    Workload.objects.update(message="Something happened.")
    assert "ETag" not in api.patch(path, {"spec": {"priority": 5}}, dryRun="true")
    assert api.delete(path, headers={"If-Match": '"other"'}).status_code == 412
    assert api.delete(path, headers={"If-Match": f'"other", W/{etag}'}).status_code == 204


def test_an_object_made_again_has_another_etag(api):
    api.post("queues/", manifest("Queue", "lab", {}))
    old = {"If-Match": api.get("queues/lab/")["ETag"]}
    api.delete("queues/lab/")
    api.post("queues/", manifest("Queue", "lab", {}))
    assert api.delete("queues/lab/", headers=old).status_code == 412
    assert api.delete("queues/lab/", headers={"If-Match": "*"}).status_code == 204
