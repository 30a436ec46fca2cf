"""Kueue's own schemas, in each version, and a cluster without them."""

from functools import partial

import pytest

from controlplane.cluster import heartbeats
from controlplane.cluster.installation import current_settings
from controlplane.cluster.models import Event
from scheduling.kueue.sync import sync_kueue
from tests.scheduling.kueue.samples import queue_config
from tests.scheduling.world import queue_document
from tests.support.kueue import installed, real_definition

KUEUE_MODE = {"spec": {"admission": "kueue"}}


def test_kueue_mode_without_kueue_is_refused(api, kube):
    (error,) = api.patch("settings/", KUEUE_MODE).json()["errors"]
    assert error["path"] == "spec.admission" and "not installed" in error["message"]
    assert not current_settings().delegates


def test_it_is_refused_too_while_the_cluster_cannot_be_asked(api, settings, tmp_path):
    settings.KUBECONFIG = str(tmp_path / "absent")
    assert api.patch("settings/", KUEUE_MODE).status_code == 503
    assert not current_settings().delegates


@pytest.mark.parametrize(("version", "cohort"), [("v1beta1", "cohort"), ("v1beta2", "cohortName")])
def test_kueues_schemas_accept_all_that_is_synced(api, kube, nodes, shared_data, version, cohort):
    with installed(kube, version, partial(real_definition, shared_data)) as kueue:
        theirs = kueue.create("ClusterQueue", "theirs", spec={})
        assert api.patch("settings/", KUEUE_MODE).status_code == 200
        files = sorted((shared_data / "manifests" / "kaiwo").glob("queueconfig-*.yaml"))
        own = queue_document("own", quota=[{"gpuModel": "h100", "gpus": 8}], weight=2, hold=True)
        for document in (*(path.read_text() for path in files), queue_config(), own):
            assert api.post("apply/", document).status_code == 201
        sync_kueue()
        status = api.get("settings/").json()["status"]["kueue"]
        assert (status["phase"], status["problems"]) == ("READY", [])
        assert kueue.get("ClusterQueue", "vision")["spec"][cohort] == "lab"
        assert kueue.get("ResourceFlavor", "topo-flavor")["spec"]["topologyName"] == "test-topo"
        assert kueue.get("WorkloadPriorityClass", "high-priority")["value"] == 1000
        assert kueue.get("LocalQueue", "test-queue")["spec"]["clusterQueue"] == "test-queue"
        assert kueue.get("ClusterQueue", "theirs") == theirs

        events = Event.objects.count()
        sync_kueue()
        assert Event.objects.count() == events, "the server's defaults are no drift"

    sync_kueue()
    assert api.get("settings/").json()["status"]["kueue"]["phase"] == "FAILED"
    assert "kueue" in [problem.part for problem in heartbeats.problems()]
    api.patch("settings/", {"spec": {"admission": "builtin"}})
    sync_kueue()
    assert api.get("settings/").json()["status"]["kueue"] is None
    assert "kueue" not in [problem.part for problem in heartbeats.problems()]
