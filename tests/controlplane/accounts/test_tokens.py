from datetime import timedelta

import pytest
from django.core import serializers
from django.utils import timezone

from controlplane.accounts.models import AuditEntry, Token, User
from controlplane.accounts.throttling import RequestLimit
from controlplane.foundation.models import StoredReply
from tests.support.api import Api
from tests.support.installation import manifest


def new_token(api, **body):
    reply = api.post("tokens/", {"name": "ci", **body})
    assert reply.status_code == 201, reply.content
    return Api(reply.json()["token"])


def test_an_admin_makes_a_user_and_a_token_that_acts_as_them(api):
    assert api.post("users/", {"username": "ada"}).status_code == 201
    ada = new_token(api, user="ada")
    assert ada.get("status/").json()["user"] == {"name": "ada", "admin": False}
    (listed,) = ada.items("tokens/")
    assert listed["spec"] == {"user": "ada", "scopes": ["read", "submit"], "expiresAt": None}
    assert listed["status"]["lastUsedAt"]
    assert not User.objects.get(username="ada").has_usable_password()


@pytest.mark.parametrize(("username", "status"), [("root", 409), ("a b", 400), ("a" * 151, 400)])
def test_a_username_is_valid_and_unique(api, username, status):
    assert api.post("users/", {"username": username}).status_code == status


def test_a_secret_is_given_once_and_stored_nowhere(api):
    key = {"Idempotency-Key": "k"}
    first = api.post("tokens/", {"name": "ci"}, headers=key).json()
    again = api.post("tokens/", {"name": "ci"}, headers=key).json()
    assert again == {**first, "token": None}
    rows = [*Token.objects.all(), *StoredReply.objects.all(), *AuditEntry.objects.all()]
    assert first["token"] not in serializers.serialize("json", rows) + str(api.items("tokens/"))


def test_a_member_cannot_act_for_or_learn_of_others(api, api_as):
    ada = api_as("ada")
    (roots,) = api.items("tokens/", user="root")
    assert ada.post("tokens/", {"name": "x", "user": "root"}).status_code == 403
    assert ada.post("tokens/", {"name": "x", "user": "nobody"}).status_code == 403
    assert ada.post("tokens/", {"name": "x", "scopes": ["admin"]}).status_code == 403
    assert ada.post("users/", {"username": "eve"}).status_code == 403
    assert ada.delete(f"tokens/{roots['metadata']['uid']}/").status_code == 404
    assert ada.get("audit/").status_code == 403
    assert [user["metadata"]["name"] for user in ada.items("users/")] == ["ada"]


ENDINGS = {
    "revoked": lambda api, uid: api.delete(f"tokens/{uid}/"),
    "expired": lambda api, uid: Token.objects.filter(uid=uid).update(expires_at=timezone.now()),
    "deactivated": lambda api, uid: User.objects.filter(username="ada").update(is_active=False),
}


@pytest.mark.parametrize(("why", "end"), ENDINGS.items(), ids=ENDINGS)
def test_a_token_ends_at_once_and_says_why(api, api_as, why, end):
    ada = api_as("ada")
    end(api, ada.items("tokens/")[0]["metadata"]["uid"])
    reply = ada.get("tokens/")
    assert reply.status_code == 401
    assert why in reply.json()["detail"]


def test_scopes_hold_back_an_admins_token(api):
    reader, submitter = new_token(api, scopes=["Read"]), new_token(api, scopes=["submit"])
    assert reader.get("audit/").status_code == 200
    assert reader.post("tokens/", {"name": "more"}).status_code == 403
    assert "admin scope" in submitter.post("users/", {"username": "eve"}).json()["detail"]
    assert submitter.post("tokens/", {"name": "x", "scopes": ["admin"]}).status_code == 403
    assert new_token(submitter).post("users/", {"username": "eve"}).status_code == 403


def test_an_admins_submit_token_reaches_the_admins_queues_and_no_teams(api):
    queues = [manifest("Queue", "ours", {}), manifest("Queue", "red", {"teams": ["red"]})]
    assert api.post("apply/", [manifest("Team", "red", {}), *queues]).status_code < 300
    submitter = new_token(api, scopes=["submit"])

    def submit(queue):
        spec = {"queue": queue, "image": "busybox", "entrypoint": "true"}
        return submitter.post("workloads/", manifest("Workload", "job", spec))

    assert submit("ours").status_code == 201
    assert "admin scope" in submit("red").json()["detail"]


def test_a_members_token_cannot_make_one_that_outlives_it(api_as):
    new_token(new_token(api_as("ada"), expiresIn="1h"), name="child", expiresIn="100d")
    assert Token.objects.get(name="child").expires_at <= timezone.now() + timedelta(hours=1)


def test_a_signed_in_browser_reads_the_api_but_changes_nothing(admin_client):
    assert admin_client.get("/api/v1/users/").status_code == 200
    assert admin_client.post("/api/v1/tokens/", "name: x", "text/plain").status_code == 401


def test_each_token_has_its_own_limit_of_requests(api, api_as, broker, monkeypatch):
    monkeypatch.setattr(RequestLimit, "paused_until", 0.0)
    api.get("teams/")
    (counter,) = broker.keys("cellwright:requests:*")
    broker.incrby(counter, 11_998)
    assert api.get("teams/").status_code == 200

    refused = api.get("teams/")
    assert refused.status_code == 429
    assert "12,000 requests a minute" in refused.json()["detail"]
    assert 1 <= int(refused["Retry-After"]) <= 60
    assert api_as("root").get("teams/").status_code == 200
