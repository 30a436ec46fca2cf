from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from scheduling.models import Claim
from tests.scheduling.world import GPU, nodes_of


def test_a_report_of_release_0_1_0_keeps_its_pods_nodes(world):
    world.add_nodes(2)
    claim = world.submit(gpus=8)
    pods = [{"pod_set": "worker", "index": 0, "node": "n1"}]
    report = {"resource": GPU, "admitted_at": world.now.isoformat(), "seats": pods}
    Claim.objects.update(delegation=report)

    migration = import_module("scheduling.migrations.0006_report_assignments").Migration
    migration.operations[0].code(apps, SimpleNamespace(connection=connection))

    world.run()
    assert nodes_of(claim) == ["n1"]
