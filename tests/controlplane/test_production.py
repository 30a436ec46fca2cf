"""The production settings, each time in a process of their own."""

import io
import json
import os
import secrets
import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command

from controlplane import environment
from controlplane.accounts.models import User
from controlplane.sandbox.processes import LOOPBACK, free_port
from tests.support.api import Api

HOST = "cellwright.example.com"
COMPLETE = {
    "SECRET_KEY": secrets.token_hex(32),
    "ALLOWED_HOSTS": HOST,
    "DATABASE_URL": "sqlite://:memory:",
    "REDIS_URL": f"redis://{LOOPBACK}:{free_port()}",
}


def in_production(script, **variables):
    env = {name: text for name, text in os.environ.items() if not name.startswith("CELLWRIGHT_")}
    env |= {f"CELLWRIGHT_{name}": text for name, text in variables.items()}
    env["DJANGO_SETTINGS_MODULE"] = "controlplane.production"
    return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)


REFUSED = {
    "nothing": ({}, list(COMPLETE)),
    "no key": (COMPLETE | {"SECRET_KEY": ""}, ["SECRET_KEY"]),
    "no hosts": (COMPLETE | {"ALLOWED_HOSTS": " , "}, ["ALLOWED_HOSTS"]),
    "a short key, and debug": (
        COMPLETE | {"SECRET_KEY": "x", "DEBUG": "1"},
        ["SECRET_KEY", "DEBUG"],
    ),
}


@pytest.mark.parametrize(("variables", "named"), REFUSED.values(), ids=REFUSED)
def test_it_refuses_to_start_and_names_every_cause(variables, named):
    done = in_production("import controlplane.wsgi", **variables)
    causes = done.stderr.rpartition("will not start in production:")[2].strip().splitlines()
    assert done.returncode == 1
    assert [cause.split()[0] for cause in causes] == [f"CELLWRIGHT_{name}" for name in named]


VISIT = f"""
import json, django
from django.core.management import call_command
from django.test import Client
django.setup()
call_command("check", deploy=True, fail_level="WARNING", stdout=open("/dev/null", "w"))
def get(path, host="{HOST}", **headers):
    reply = Client().get(path, headers={{"Host": host, **headers}})
    secure = [name for name, cookie in reply.cookies.items() if cookie["secure"]]
    return reply.status_code, "Strict-Transport-Security" in reply, secure
print(json.dumps({{
    "probe": get("/healthz", "192.0.2.1:8000"),
    "scrape": get("/metrics", "192.0.2.1:8000"),
    "plain": get("/sign-in/"),
    "proxied": get("/sign-in/", x_forwarded_proto="https"),
    "other host": get("/sign-in/", "other.invalid", x_forwarded_proto="https"),
}}))
"""


def test_the_deployment_checks_are_clean_and_only_probes_skip_tls(tmp_path):
    (key := tmp_path / "key").write_text(COMPLETE["SECRET_KEY"] + "\n")

    done = in_production(VISIT, **COMPLETE | {"SECRET_KEY": "", "SECRET_KEY_FILE": str(key)})

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "probe": [200, False, []],
        "scrape": [401, False, []],
        "plain": [301, False, []],
        "proxied": [200, True, ["csrftoken"]],
        "other host": [400, True, []],
    }


def test_a_secret_is_read_as_it_is_from_a_variable_or_a_file(monkeypatch, tmp_path):
    monkeypatch.setenv("CELLWRIGHT_SAMPLE", "$HOME")
    assert environment.secret("SAMPLE") == "$HOME"

    monkeypatch.setenv("CELLWRIGHT_SAMPLE_FILE", str(tmp_path / "sample"))
    with pytest.raises(ImproperlyConfigured, match="not both"):
        environment.secret("SAMPLE")
    monkeypatch.delenv("CELLWRIGHT_SAMPLE")
    with pytest.raises(ImproperlyConfigured, match="Cannot read CELLWRIGHT_SAMPLE_FILE"):
        environment.secret("SAMPLE")
    (tmp_path / "sample").write_bytes("\ufeffa b\r\n".encode())
    assert environment.secret("SAMPLE") == "a b"


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (environment.networks, "ingress"),
        (environment.origin, "example.com"),
        (environment.origin, "https://example.com/cellwright"),
        (environment.issuer, "http://login.example.com"),
    ],
)
def test_a_bad_value_is_refused_by_name(monkeypatch, read, text):
    monkeypatch.setenv("CELLWRIGHT_SAMPLE", text)
    with pytest.raises(ImproperlyConfigured, match="CELLWRIGHT_SAMPLE"):
        read("SAMPLE")


def manage(*arguments):
    call_command(*arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue().strip()


def test_the_first_admin_needs_no_terminal_and_a_restart_resets_nothing(db, settings):
    with pytest.raises(CommandError, match="Set CELLWRIGHT_ADMIN_PASSWORD"):
        manage("create_admin")
    settings.ADMIN_PASSWORD = "password"
    with pytest.raises(CommandError, match="too common"):
        manage("create_admin")
    first, second = Api("a" * 32), Api("b" * 32)
    settings.ADMIN_PASSWORD, settings.ADMIN_TOKEN = "seven idle racks", first.token
    manage("create_admin")
    assert first.post("users/", {"username": "ada"}).status_code == 201

    settings.ADMIN_PASSWORD, settings.ADMIN_TOKEN = "eight busy racks", second.token
    manage("create_admin")
    manage("create_admin")

    assert User.objects.get(username="admin").check_password("seven idle racks")
    assert (first.get("audit/").status_code, second.get("audit/").status_code) == (401, 200)
    reader = Api(manage("create_token", "ada", "--scope=read", "--expires-in=1h"))
    assert reader.items("tokens/")[0]["spec"]["scopes"] == ["read"]


@pytest.mark.parametrize(("pooler", "kept"), [("false", "1 False 3"), ("true", "None True 3")])
def test_behind_a_pooler_nothing_is_kept_on_the_server_and_the_urls_options_win(pooler, kept):
    script = (
        "from django.conf import settings; database = settings.DATABASES['default'];"
        "print(database['OPTIONS']['prepare_threshold'], database['DISABLE_SERVER_SIDE_CURSORS'],"
        " database['OPTIONS']['connect_timeout'])"
    )
    url = f"postgres://{LOOPBACK}/never-opened?connect_timeout=3"
    done = in_production(script, **COMPLETE | {"DATABASE_URL": url, "DATABASE_POOLER": pooler})
    assert done.stdout.strip() == kept, done.stderr
