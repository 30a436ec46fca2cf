import json

import pytest

from controlplane.accounts import tokens
from controlplane.accounts.models import User
from controlplane.accounts.users import update_user
from controlplane.cluster.installation import current_settings, update_settings
from controlplane.up import demo, prepare
from controlplane.up.data_dir import DataDir, Size, State
from controlplane.up.options import UpError
from tests.support.inventory import add_node_row

pytestmark = pytest.mark.django_db

URL = "http://127.0.0.1:8000"


@pytest.fixture
def data(tmp_path):
    data = DataDir(tmp_path)
    data.save(State(size=Size("h100=1,cpu=1")))
    data.sandbox.mkdir()
    set_exporter_port(data, 20001)
    return data


def set_exporter_port(data, port):
    (data.sandbox / "ports.json").write_text(json.dumps({"exporters": port}))


def saved_token(data):
    return json.loads(data.client_file.read_text())["token"]


def test_a_changed_password_is_neither_reset_nor_shown(data):
    prepare.run(data, URL, "cluster")
    admin = User.objects.get(username="admin")
    assert admin.check_password(data.load().admin_password)
    admin.set_password("a better one")
    admin.save()

    prepare.run(data, URL, "cluster")
    assert data.load().admin_password is None
    assert User.objects.get(username="admin").check_password("a better one")


def test_a_deactivated_admin_stays_so_and_gets_no_token(data):
    prepare.run(data, URL, "cluster")
    update_user(User.objects.get(), {"is_active": False}, actor=None)
    prepare.run(data, URL, "cluster")
    assert (saved_token(data), User.objects.get().is_active) == ("", False)


def test_a_revoked_token_is_replaced(data):
    prepare.run(data, URL, "cluster")
    tokens.revoke_token(tokens.find_token(saved_token(data)), actor=None)
    prepare.run(data, URL, "cluster")
    assert tokens.find_token(saved_token(data)).revoked_at is None


def test_the_sandbox_exporters_follow_their_port_and_others_stay(data):
    own = "http://exporter.example:9400/metrics"
    update_settings({"metrics": {"endpoints": [own]}}, actor=None)
    prepare.run(data, URL, "sandbox")
    set_exporter_port(data, 20002)
    prepare.run(data, URL, "sandbox")
    urls = [endpoint.url for endpoint in current_settings().metrics.endpoints]
    assert urls == ["http://127.0.0.1:20002/nodes/h100-0001/metrics", own]


def test_the_database_of_a_real_cluster_is_not_given_a_sandbox(data):
    add_node_row("gpu-1")
    with pytest.raises(UpError, match="belongs to a real cluster"):
        prepare.run(data, URL, "sandbox")


def test_a_database_with_the_demo_is_not_given_a_real_cluster(data):
    demo.load(Size().layout)
    with pytest.raises(UpError, match="holds the sandbox's demo"):
        prepare.run(data, URL, "cluster")
