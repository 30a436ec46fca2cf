import pytest
from django.urls import reverse

from controlplane.accounts.models import AuditEntry, User
from tests.support.forms import spec_errors, untouched
from tests.support.installation import manifest
from tests.workloads.profiles.test_rules import JEEVES
from workloads.models import ResourceProfile
from workloads.profiles.services import apply_profile


def profile(name, **spec):
    return manifest("ResourceProfile", name, spec)


def labelling(name):
    return profile(name, rules=[{"labels": {"profile": name}}])


def result(reply):
    return reply.json()["items"][0]["result"]


def test_a_profile_is_applied_read_applied_again_and_deleted(api):
    assert result(api.post("apply/", profile("jeeves", **JEEVES))) == "created"
    (stored,) = api.items("resource-profiles/")
    assert result(api.post("apply/", stored)) == "unchanged"
    assert result(api.post("apply/", profile("jeeves", strategy="HALFMEMORY"))) == "updated"
    assert api.get("resource-profiles/jeeves/").json()["spec"] == {"strategy": "halfMemory"}
    assert api.delete("resource-profiles/jeeves/").status_code == 204
    assert AuditEntry.objects.filter(action__startswith="profile.").count() == 3


def test_only_admins_change_profiles(api, api_as):
    api.post("apply/", profile("p"))
    member = api_as("ada")
    assert member.get("resource-profiles/p/").status_code == 200
    assert member.post("apply/", profile("p", region="x")).status_code == 403
    assert member.delete("resource-profiles/p/").status_code == 403


def test_a_bad_profile_is_refused_by_field(api):
    rule = {"labels": {"cellwright/workload": "x"}, "resources": {"nvidia.com/gpu": 1, "a/b": 0.5}}
    reply = api.post("apply/", profile("p", strategy="half", rules=[rule]))
    assert {error["path"] for error in reply.json()["errors"]} == {
        "spec.strategy",
        "spec.rules[0].labels.cellwright/workload",
        "spec.rules[0].resources.nvidia.com/gpu",
        "spec.rules[0].resources.a/b",
    }


def test_a_workload_takes_its_own_profile_or_its_queues_or_the_clusters(api):
    def submit(**spec):
        return api.post("apply/", manifest("Workload", "w", {"image": "i", **spec}), dryRun="true")

    def profile_used(**spec):
        job = submit(**spec).json()["items"][0]["rendered"][-1]
        return job["spec"]["template"]["metadata"]["labels"].get("profile")

    for name in ("own", "queue", "cluster"):
        api.post("apply/", labelling(name))
    assert profile_used() is None
    api.patch("settings/", {"spec": {"defaultProfile": "cluster"}})
    assert profile_used() == "cluster"
    api.patch("queues/default/", {"spec": {"profile": "queue"}})
    assert profile_used() == "queue"
    assert profile_used(profile="own") == "own"
    (error,) = submit(profile="onw").json()["errors"]
    assert error["path"] == "spec.profile" and "Did you mean 'own'" in error["message"]
    assert {api.delete(f"resource-profiles/{n}/").status_code for n in ("queue", "cluster")} == {
        409
    }


@pytest.fixture
def edit(db, client):
    """Sends the admin's form for the profile jeeves as it was first shown, with these changes."""
    apply_profile(profile("jeeves", **JEEVES), actor=None)
    client.force_login(User.objects.create_superuser("root"))
    url = reverse("admin:workloads_resourceprofile_change", args=[stored().pk])
    shown = untouched(client.get(url))
    return lambda changes: client.post(url, shown | changes)


def stored():
    return ResourceProfile.objects.get()


def test_the_admin_changes_one_field_and_keeps_the_rest(edit):
    before = stored().spec
    assert edit({"region": "north"}).status_code == 302
    assert stored().spec == before | {"region": "north"}


def test_the_admin_shows_errors_beside_their_fields(edit):
    reply = edit({"defaults.memory": "4GB", "rules.0.match.minGpus": "some"})
    assert spec_errors(reply).keys() == {"defaults.memory", "rules.0.match.minGpus"}


def test_one_admin_cannot_overwrite_another_unawares(edit):
    edit({"region": "north"})
    assert "Someone else" in edit({"region": "south"}).content.decode()
    assert stored().spec["region"] == "north"
