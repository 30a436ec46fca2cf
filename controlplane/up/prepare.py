"""Migrates the database, and makes sure that the admin has a password and a token."""

import json
import re
from contextlib import suppress

from django.core.management import call_command
from django.db import OperationalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from controlplane.accounts import tokens
from controlplane.accounts.models import User
from controlplane.accounts.users import create_user
from controlplane.cluster.installation import current_settings, update_settings
from controlplane.cluster.models import Heartbeat, Node
from controlplane.sandbox import hardware
from controlplane.sandbox.control_plane import read_ports
from controlplane.sandbox.processes import write_private
from controlplane.sandbox.simulation import exporter_urls
from controlplane.up import demo
from controlplane.up.data_dir import DataDir, State
from controlplane.up.options import UpError

ADMIN = "admin"
_SANDBOX_EXPORTER = re.compile(r"http://127\.0\.0\.1:\d+/nodes/[^/]+/metrics")


def run(data: DataDir, url: str, target: str) -> None:
    state = data.load()
    state.sandbox = target == "sandbox"
    _migrate()
    _check_same_cluster(state.sandbox)
    state.postgresql = connection.vendor == "postgresql"
    admin = _ensure_admin(state)
    client = {"url": url, "token": _saved_token(data) or _new_token(admin)}
    write_private(data.client_file, json.dumps(client, indent=2) + "\n")
    data.save(state)
    if state.sandbox:
        _list_exporters(state.size.layout, read_ports(data.sandbox)["exporters"])
    Heartbeat.objects.all().delete()  # or /readyz would count the last run's processes as alive


def _migrate() -> None:
    try:
        executor = MigrationExecutor(connection)
    except OperationalError as error:
        raise UpError(f"Cannot open the database: {error}") from None
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", interactive=False)


def _check_same_cluster(in_sandbox: bool) -> None:
    """Check the database itself, since any data folder can point at a PostgreSQL database."""
    nodes = Node.objects.values_list("labels", flat=True)[:100]
    if in_sandbox and nodes and not any(hardware.SIMULATED_LABEL in labels for labels in nodes):
        raise UpError("This database belongs to a real cluster. Give its --kubeconfig.")
    if not in_sandbox and demo.is_present():
        raise UpError(
            "This database holds the sandbox's demo, which must not reach a real cluster. "
            "Give another --database-url."
        )


@transaction.atomic
def _ensure_admin(state: State) -> User:
    admin = User.objects.filter(username=ADMIN).first()
    if admin is None:
        admin = create_user(ADMIN, actor=None, admin=True)
        state.admin_password = state.admin_password or State().admin_password
        admin.set_password(state.admin_password)
        admin.save(update_fields=["password"])
    elif state.admin_password and not admin.check_password(state.admin_password):
        state.admin_password = None  # it was changed, and the new one is not ours to keep
    return admin


def _new_token(admin: User) -> str:
    """Issue a token, or return "" if the admin was deactivated, which a restart must not undo."""
    return tokens.issue_token(admin, "cellwright up") if admin.is_active else ""


def _saved_token(data: DataDir) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        secret = str(json.loads(data.client_file.read_bytes())["token"])
        token = tokens.find_token(secret)
        if token and not (token.revoked_at or token.is_expired):
            return secret
    return None


def _list_exporters(layout: hardware.Layout, port: int) -> None:
    """Replace the sandbox's entries in the settings, and leave the admin's own."""
    metrics = current_settings().metrics
    if metrics.prometheus:
        return
    others = [
        each.dump() for each in metrics.endpoints if not _SANDBOX_EXPORTER.fullmatch(each.url)
    ]
    ours = [{"url": url, "node": node} for node, url in exporter_urls(layout.nodes(), port).items()]
    update_settings({"metrics": {"endpoints": [*ours, *others]}}, actor=None)
