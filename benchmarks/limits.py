"""Times the refusal of requests that break a limit at their very end, under a memory cap.

Each is nearly 8 MiB of ordinary manifests with the fault last, and goes through the whole of
Django to POST apply/. Times are processor seconds of this one process.
"""

import json
import logging
import os
import resource
import time
from collections.abc import Callable, Iterator
from typing import Any

import click
import django

from benchmarks.harness.cluster import BenchmarkFailed
from benchmarks.harness.report import Target, conclude, scratch_folder
from controlplane.foundation.documents.limits import MAX_PARSE_SECONDS

MEMORY_CAP_MIB = 512
_VARIABLES = 160  # in each of 1,000 workloads
_DEEP = "[" * 65 + "]" * 65
_LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def _yaml_workload(variables: int = _VARIABLES) -> str:
    head = "apiVersion: cellwright/v1\nkind: Workload\nmetadata:\n  name: a\nspec:\n  env:\n"
    lines = (f"  - name: V_{n}\n    value: some-value-{n % 1000}\n" for n in range(variables))
    return head + "".join(lines)


def _json_workload() -> dict[str, Any]:
    env = [{"name": f"V_{n}", "value": f"some-value-{n}"} for n in range(_VARIABLES)]
    return {"apiVersion": "cellwright/v1", "kind": "Workload", "spec": {"env": env}}


def _requests() -> Iterator[tuple[str, str, str]]:
    """The bodies to post, each with a name and the words that its refusal must contain."""
    many, one = f"---\n{_yaml_workload()}" * 999, _yaml_workload(1000 * _VARIABLES)
    item = "- " + _yaml_workload().replace("\n", "\n  ").rstrip(" ")
    indented = "".join(f"{' ' * n}a:\n" for n in range(65))
    yield "size", many + "#" * 2**21, "8 MiB"
    yield "documents, YAML", many + "---\na: 1\n" * 2, "Too many documents"
    yield "documents, YAML List", f"kind: List\nitems:\n{item * 1001}", "Too many documents"
    yield "documents, JSON", json.dumps({"items": [_json_workload()] * 1001}), "Too many documents"
    yield "depth, last of many documents", f"{many}---\n{indented}", "depth limit"
    yield "depth, end of one document", f"{one}  deep: {_DEEP}\n", "depth limit"
    yield "depth, JSON", f"{json.dumps([_json_workload()] * 999)[:-1]}, {_DEEP}]", "depth limit"
    yield "aliases, last of many documents", f"{many}---\n{_LAUGHS}", "aliases"
    yield "aliases, end of one document", one + _LAUGHS, "aliases"
    yield "aliases, one of a vast value", one.replace("env:", "env: &e") + "b: *e\n", "aliases"
    directives = "".join(f"%TAG !t{n}! x\n" for n in range(400_000))
    yield "time, YAML directives", f"{directives}---\na: 1\n", "Too slow"
    yield from _in_brackets()


def _in_brackets() -> Iterator[tuple[str, str, str]]:
    """YAML's flow style: unquoted on one line, or JSON but for a trailing comma, a line a value."""
    quoted = json.dumps(_json_workload(), indent=0, separators=(",", ":")).replace("\n}", "}")
    plain = json.dumps(_json_workload()).replace('"', "")
    laughs = ", ".join(_LAUGHS.splitlines())
    for style, item in (("plain", f"{plain}, "), ("quoted", f"{quoted},\n")):
        yield f"documents, {style} in brackets", f"{{items: [{item * 1001}]}}", "Too many documents"
        yield f"depth, {style} in brackets", f"[{item * 999}{_DEEP},]", "depth limit"
        yield f"aliases, {style} in brackets", f"[{item * 999}{{{laughs}}}]", "aliases"
    yield "values, in brackets", f"a: [{'1,' * 4_000_000}]", "Too many values"


def _start_django(database: str) -> Callable[[str], Any]:
    """Returns a function that posts a body. There is no Redis, so no rate limit either."""
    os.environ.update(
        DJANGO_SETTINGS_MODULE="controlplane.settings",
        CELLWRIGHT_DATABASE_URL=f"sqlite:///{database}",
        CELLWRIGHT_REDIS_URL=f"unix://{database}.no-redis",
    )
    django.setup()
    logging.disable(logging.WARNING)  # or Django logs each refusal
    from django.core.management import call_command
    from django.test import Client

    from controlplane.accounts.models import User
    from controlplane.accounts.tokens import issue_token

    call_command("migrate", verbosity=0)
    token = issue_token(User.objects.create(username="sender"), "benchmark")
    client = Client(headers={"Authorization": f"Bearer {token}", "Host": "localhost"})
    return lambda body: client.post("/api/v1/apply/", body, "application/yaml")


@click.command(help=__doc__)
@click.option("--json", "as_json", is_flag=True)
def main(as_json: bool) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_MIB * 2**20,) * 2)
    targets, sizes = [], {}
    with scratch_folder() as folder:
        post = _start_django(str(folder / "db.sqlite3"))
        post("")  # the first request imports the views
        for name, body, words in _requests():
            began = time.process_time()
            reply = post(body)
            targets.append(
                Target(name, round(time.process_time() - began, 3), MAX_PARSE_SECONDS + 1)
            )
            sizes[name] = round(len(body) / 2**20, 1)
            if words not in (detail := reply.json()["detail"]):
                raise BenchmarkFailed(f"{name} was not refused by name: {detail[:200]}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    targets.append(Target("peak memory, MiB", round(peak), MEMORY_CAP_MIB))
    conclude({"requestMiB": sizes}, targets, as_json=as_json)


if __name__ == "__main__":
    main()
