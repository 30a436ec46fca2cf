from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.accounts.models import Team, Token, User
from controlplane.foundation.api import applied_response
from controlplane.foundation.documents import MAX_BYTES
from controlplane.foundation.kinds import Applied, Result
from controlplane.foundation.models import StoredReply

KEY = {"Idempotency-Key": "build-17"}

FAILURES = {
    "no such route": (lambda api: api.get("nothing/"), 404, "nothing"),
    "no such version": (lambda api: api.get("/api/v2/teams/"), 404, "v2"),
    "no slash": (lambda api: api.post("apply", "a: 1"), 404, "slash"),
    "not a uid": (lambda api: api.delete("tokens/1/"), 404, "tokens/1/"),
    "wrong method": (lambda api: api.get("apply/"), 405, "POST"),
    "unknown filter": (lambda api: api.get("teams/", nmae="a"), 400, "Did you mean 'name'"),
    "unknown option": (lambda api: api.post("apply/", "a: 1", dry_run=1), 400, "'dryRun'"),
    "unclear option": (lambda api: api.post("apply/", "a: 1", dryRun=""), 400, "true or false"),
    "repeated option": (lambda api: api.post("apply/", "", dryRun=[1, 0]), 400, "more than once"),
    "bad filter": (lambda api: api.get("audit/", since="monday"), 400, "since"),
    "end of time": (lambda api: api.get("audit/", until="9999-12-31T23:00-05:00"), 400, "9998"),
    "end of time in a body": (
        lambda api: api.post("tokens/", {"name": "a", "expiresAt": "9999-12-31T23:00:00-05:00"}),
        400,
        "9998",
    ),
    "NUL in a filter": (lambda api: api.get("teams/", name="\0"), 400, "NUL"),
    "limit too high": (lambda api: api.get("teams/", limit=1001), 400, "1000"),
    "bad cursor": (lambda api: api.get("tokens/", cursor="YQ=="), 400, "cursor"),
    "no body": (lambda api: api.post("users/"), 400, "found 0"),
    "too large": (lambda api: api.post("apply/", b"#" * (MAX_BYTES + 1)), 413, "8 MiB"),
    "wrong host": (lambda api: api.get("teams/", headers={"Host": "a b"}), 400, "HOST"),
    "wrong scheme": (
        lambda api: api.get("teams/", headers={"Authorization": "Token x"}),
        401,
        "Bearer",
    ),
}


@pytest.mark.parametrize(("send", "status", "words"), FAILURES.values(), ids=FAILURES)
def test_every_failure_is_problem_details(api, send, status, words):
    reply = send(api)
    assert (reply.status_code, reply["Content-Type"]) == (status, "application/problem+json")
    assert reply.json().keys() == {"type", "title", "status", "detail", "errors"}
    assert words in reply.json()["detail"]


def test_a_crash_is_problem_details_that_give_nothing_away(api):
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {Team._meta.db_table} RENAME TO gone")
    reply = api.get("teams/")
    assert (reply.status_code, reply["Content-Type"]) == (500, "application/problem+json")
    assert b"accounts_team" not in reply.content


def test_pages_are_stable_under_writes(api):
    Team.objects.bulk_create(Team(name=name) for name in "bcdef")
    page = api.get("teams/", limit=2).json()
    names = [team["metadata"]["name"] for team in page["items"]]
    Team.objects.filter(name__in="bc").delete()
    Team.objects.create(name="a")
    while page["next"]:
        page = api.get(page["next"]).json()
        names += [team["metadata"]["name"] for team in page["items"]]
    assert names == list("bcdef")


def test_a_list_that_is_no_table_is_paged_too(api):
    first = api.get("certification-categories/", limit=2).json()
    second = api.get(first["next"]).json()
    assert first["items"] + second["items"] == api.items("certification-categories/")[:4]


@pytest.mark.parametrize("route", ["teams/", "users/", "tokens/", "audit/"])
def test_a_page_costs_no_query_for_each_row(api, api_as, route, django_assert_max_num_queries):
    for number in range(10):
        api_as(f"u{number}")
        Team.objects.create(name=f"t{number}").members.set(User.objects.all())
    with django_assert_max_num_queries(5):
        assert len(api.items(route)) >= 10


def test_parallel_repeats_of_a_post_make_one_object(transactional_db, api):
    together = Barrier(20)

    def post(_):
        together.wait()
        try:
            return api.post("tokens/", {"name": "once"}, headers=KEY)
        finally:
            connection.close()

    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(post, range(20)))
    uid = str(Token.objects.get(name="once").uid)
    assert {(each.status_code, each.json()["metadata"]["uid"]) for each in replies} == {(201, uid)}
    assert sum("Idempotent-Replayed" in each for each in replies) == 19


def test_a_key_belongs_to_one_request_of_one_user_for_a_day(api, api_as):
    api.post("tokens/", {"name": "a"}, headers=KEY)
    assert api.post("tokens/", {"name": "b"}, headers=KEY).status_code == 409
    theirs = api_as("ada").post("tokens/", {"name": "a"}, headers=KEY)
    assert theirs.json()["spec"]["user"] == "ada"
    StoredReply.objects.update(created_at=timezone.now() - timedelta(hours=25))
    assert api.post("tokens/", {"name": "b"}, headers=KEY).status_code == 201


def test_a_failed_request_does_not_use_up_its_key(api):
    body = {"name": "ci", "user": "ada"}
    assert api.post("tokens/", body, headers=KEY).status_code == 400
    api.post("users/", {"username": "ada"})
    assert api.post("tokens/", body, headers=KEY).status_code == 201


def test_a_repeated_key_in_a_body_stores_nothing(api):
    (error,) = api.post("users/", "username: a\nusername: b").json()["errors"]
    assert (error["path"], error["line"]) == ("username", 2)
    assert User.objects.count() == 1


def test_a_time_may_have_any_utc_offset(api):
    far = "2200-01-01T23:30:00+23:30"
    token = api.post("tokens/", {"name": "a", "expiresAt": far})
    assert token.json()["spec"]["expiresAt"] == "2200-01-01T00:00:00Z"
    assert api.items("audit/", until=far) and not api.items("audit/", since=far)


def test_options_names_the_methods_of_a_route(api, client):
    reply = api.request("OPTIONS", "queues/")
    assert (reply.status_code, reply["Allow"]) == (200, "GET, POST, HEAD, OPTIONS")
    assert client.options("/healthz").status_code == 405


def test_a_probe_ignores_parameters(client):
    assert client.get("/healthz?verbose").json() == {"status": "ok"}


def test_users_text_stays_text_in_a_warning_header():
    reply = applied_response(Applied(Result.CREATED, {}, ['a"\r\nb: é']))
    assert reply["Warning"] == r'299 - "a\"\r\nb: \xe9"'
