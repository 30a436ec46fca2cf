import pytest
from django.core import serializers
from django.db.models import F
from django.test import Client

from controlplane.accounts import login_throttling
from controlplane.accounts.models import AuditEntry, SignInFailure, User

RIGHT, NEW = "seven idle racks", "eight busy racks"
HOME, AWAY = "192.0.2.1", "198.51.100.1"


@pytest.fixture
def ada(db):
    return User.objects.create_user("ada", password=RIGHT)


def sign_in(password=RIGHT, name="ada", address=HOME, path="/sign-in/"):
    return Client(REMOTE_ADDR=address).post(path, {"username": name, "password": password})


def is_signed_in(reply):
    return reply.client.get("/api/v1/tokens/").status_code == 200


@pytest.mark.parametrize("name", ["ada", "nobody"])
def test_five_wrong_passwords_bring_a_wait_whether_or_not_the_user_exists(ada, name):
    assert [sign_in("wrong", name).status_code for _ in range(5)] == [200] * 5

    refused = sign_in(RIGHT, name)

    assert (refused.status_code, is_signed_in(refused)) == (429, False)
    assert "Try again in" in refused.text and 0 < int(refused["Retry-After"]) <= 900
    assert is_signed_in(sign_in(address=AWAY))
    SignInFailure.objects.update(at=F("at") - login_throttling.WINDOW)
    assert is_signed_in(sign_in()) and not SignInFailure.objects.exists()


def test_guesses_from_many_places_lock_no_one_out_of_their_usual_one(ada, monkeypatch):
    monkeypatch.setattr(login_throttling, "MAX_PER_ACCOUNT", 3)
    sign_in()
    for number in range(3):
        sign_in("wrong", address=f"203.0.113.{number}")

    assert sign_in(address=AWAY).status_code == 429
    assert is_signed_in(sign_in())


def test_one_network_cannot_try_many_names(ada, monkeypatch):
    monkeypatch.setattr(login_throttling, "MAX_PER_NETWORK", 3)
    for number in range(3):
        sign_in("wrong", f"user-{number}", f"2001:db8::{number}")

    assert sign_in(address="2001:db8::ff").status_code == 429
    assert is_signed_in(sign_in(address="2001:db8:1::1"))


def test_a_password_typed_as_the_name_is_kept_nowhere(ada):
    sign_in("x", name=RIGHT)
    sign_in("wrong")

    failures = AuditEntry.objects.filter(action="user.sign-in-failed").order_by("pk")
    assert [(each.target_name, each.address) for each in failures] == [("", HOME), ("ada", HOME)]
    assert RIGHT not in serializers.serialize("json", [*failures, *SignInFailure.objects.all()])


def test_the_admin_has_no_way_in_of_its_own(ada):
    User.objects.update(is_staff=True, is_superuser=True)
    reply = sign_in(path="/admin/login/")
    assert reply["Location"].startswith("/sign-in/") and not is_signed_in(reply)
    assert sign_in().client.get("/admin/password_change/")["Location"] == "/password/"


def test_passwords_can_be_turned_off(ada, settings, client):
    settings.PASSWORD_SIGN_IN = False
    assert 'type="password"' not in client.get("/sign-in/").text
    assert not is_signed_in(sign_in())


def change_password(browser, old):
    form = {"old_password": old, "new_password1": NEW, "new_password2": NEW}
    return browser.post("/password/", form)


def test_a_new_password_ends_the_other_sign_ins_and_is_audited(ada):
    here, there = sign_in(), sign_in()

    change_password(here.client, RIGHT)

    assert (is_signed_in(here), is_signed_in(there)) == (True, False)
    assert is_signed_in(sign_in(NEW))
    assert AuditEntry.objects.get(action="user.password").actor == "ada"


def test_the_old_password_cannot_be_guessed_either(ada):
    browser = sign_in().client
    for _ in range(5):
        change_password(browser, "wrong")
    assert "Too many failed attempts" in change_password(browser, RIGHT).text


def test_an_admin_sets_a_password_under_their_own_name(ada, admin_client):
    form = {"usable_password": "true", "password1": NEW, "password2": NEW}
    admin_client.post(f"/admin/accounts/user/{ada.pk}/password/", form)

    assert is_signed_in(sign_in(NEW))
    assert AuditEntry.objects.get(action="user.password").actor == "admin"


def test_deactivating_ends_sign_ins_and_tokens_for_good(ada, api, api_as):
    signed_in, unused, token = sign_in(), sign_in(), api_as("ada")

    assert api.patch("users/ada/", {"spec": {"active": False}}).status_code == 200
    assert (is_signed_in(signed_in), is_signed_in(sign_in())) == (False, False)
    assert "deactivated" in token.get("tokens/").json()["detail"]

    api.patch("users/ada/", {"spec": {"active": True}})
    assert (is_signed_in(unused), token.get("tokens/").status_code) == (False, 401)
    assert is_signed_in(sign_in())


def test_a_sign_in_outlasts_a_change_of_the_secret_key(ada, settings):
    signed_in = sign_in()
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "n" * 50
    assert is_signed_in(signed_in)
