from datetime import timedelta

import pytest
from django.core import serializers
from django.db import IntegrityError, connection, connections, transaction
from django.db.utils import ConnectionHandler
from django.test import RequestFactory
from django.utils import timezone

from controlplane.accounts import append_only, audit
from controlplane.accounts.addresses import client_address
from controlplane.accounts.models import AuditEntry
from controlplane.environment import networks
from tests.support.installation import manifest

CHANGES = [f"UPDATE {append_only.TABLE} SET actor = 'x'", f"DELETE FROM {append_only.TABLE}"]


def assert_append_only(database):
    for statement in CHANGES:
        refused = pytest.raises(IntegrityError, match="append-only")
        with refused, transaction.atomic(database.alias), database.cursor() as cursor:
            cursor.execute(statement)


def test_postgresql_refuses_changes_before_and_after_pruning(db):
    now = timezone.now()
    AuditEntry.objects.create(action="old", at=now - timedelta(days=2))
    AuditEntry.objects.create(action="new")
    assert_append_only(connection)

    assert [audit.prune(now - timedelta(days=1)) for _ in range(2)] == [1, 0]

    assert {entry.action for entry in AuditEntry.objects.all()} == {"new", "audit.prune"}
    assert_append_only(connection)


@pytest.fixture
def sqlite(django_db_blocker):
    made = ConnectionHandler(
        {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
    )
    database = connections["sqlite"] = made["default"]
    database.alias = "sqlite"
    with django_db_blocker.unblock():
        with database.schema_editor() as editor:
            editor.create_model(AuditEntry)
        yield database
    del connections["sqlite"]


def test_sqlite_refuses_changes_except_while_it_is_lifted(sqlite):
    entries = AuditEntry.objects.using("sqlite")
    append_only.protect_after_migrating("sqlite")
    entries.create(action="first")
    with pytest.raises(KeyError), append_only.deletes_allowed(sqlite):
        raise KeyError
    assert_append_only(sqlite)

    with append_only.deletes_allowed(sqlite), sqlite.cursor() as cursor:
        cursor.execute(CHANGES[1])

    entries.create(action="second")
    assert_append_only(sqlite)
    assert entries.get().action == "second"


def test_no_secret_reaches_the_log(api):
    secret = "s3cr3t-" * 4
    env = [{"name": "KEY", "value": secret}]
    job = manifest("Workload", "w", {"image": "i", "entrypoint": f"run {secret}", "env": env})
    hook = {"url": f"https://u:{secret}@hooks.invalid/{secret}?k={secret}", "secret": secret}
    run = {"image": "i", "numNodes": 1, "env": env, "framework": {"exec": {"command": [secret]}}}
    others = [
        manifest("NotificationChannel", "c", {"webhook": hook}),
        manifest("WorkloadRun", "r", run),
    ]
    reply = api.post("apply/", [manifest("Queue", "default", {}), job, *others])
    uid = reply.json()["items"][1]["object"]["metadata"]["uid"]
    edit = {"spec": {"env": [{"name": "OTHER", "value": secret}]}}
    assert api.patch(f"workloads/{uid}/", edit).status_code == 200
    slips = {"spec": {"env": env}, "password": secret, "note": f"see https://u:{secret}@host"}
    audit.record(None, "careless", "caller", pasted=[api.token], **slips)

    log = serializers.serialize("json", AuditEntry.objects.all())

    assert all(
        action in log for action in ("workload.edit", "channel.create", "workloadrun.create")
    )
    assert secret not in log and api.token not in log


CLIENT, PROXY = "198.51.100.7", "10.0.0.1"
# The peer, its X-Forwarded-For, and the client's address.
HOPS = {
    "no proxy": (CLIENT, None, CLIENT),
    "a client's own word": (CLIENT, "192.0.2.1", CLIENT),
    "one proxy": (PROXY, CLIENT, CLIENT),
    "two proxies, and a lie before them": (PROXY, f"192.0.2.1, {CLIENT}, 10.9.9.9", CLIENT),
    "a client inside the network": (PROXY, "10.9.9.9", "10.9.9.9"),
    "a port": (PROXY, f"{CLIENT}:4711", CLIENT),
    "IPv6": (f"::ffff:{PROXY}", "[2001:db8::1]:4711", "2001:db8::1"),
    "no header": (PROXY, None, PROXY),
    "no address": (PROXY, f"{CLIENT}, <b>", PROXY),
}


@pytest.mark.parametrize(("peer", "header", "expected"), HOPS.values(), ids=HOPS)
def test_the_clients_address(settings, monkeypatch, peer, header, expected):
    monkeypatch.setenv("CELLWRIGHT_TRUSTED_PROXIES", "10.0.0.0/8, ::1")
    settings.TRUSTED_PROXIES = networks("TRUSTED_PROXIES")
    headers = {"X-Forwarded-For": header} if header else {}
    assert client_address(RequestFactory().get("/", headers=headers, REMOTE_ADDR=peer)) == expected


def test_an_entry_has_the_address_behind_the_proxy(api, settings, monkeypatch):
    monkeypatch.setenv("CELLWRIGHT_TRUSTED_PROXIES", "127.0.0.1")
    settings.TRUSTED_PROXIES = networks("TRUSTED_PROXIES")
    api.post("users/", {"username": "ada"}, headers={"X-Forwarded-For": CLIENT})
    assert AuditEntry.objects.get(action="user.create").address == CLIENT
