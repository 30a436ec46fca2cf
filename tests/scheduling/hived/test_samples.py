"""HiveD's own example files, and what HiveD itself answered for them."""

import json

import pytest
import yaml

from scheduling.hived.gangs.annotations import SPEC
from scheduling.models import Claim, Preemption


@pytest.fixture
def samples(shared_data):
    return shared_data / "manifests" / "hived"


@pytest.fixture
def read(samples):
    return lambda name: yaml.safe_load((samples / f"{name}.yaml").read_text())


def test_every_configuration_applies_as_it_is_and_its_quota_is_whole(hived, api, samples):
    paths = sorted(samples.glob("*config*.yaml"))
    assert len(paths) == 10
    for path in paths:
        reply = api.post("apply/", path.read_bytes())
        assert reply.status_code in (200, 201), (path.name, reply.json())
        written = yaml.safe_load(path.read_text())
        again, *queues = hived.configure(written)
        assert again.result == "unchanged"
        assert hived.inspect("clusterstatus/virtualclusters/").keys() == set(
            written["virtualClusters"]
        )
        for queue in queues:
            status = hived.status(queue.object.metadata["name"])
            assert status["quotaGpus"] > 0 == status["shortfallGpus"], path.name


def test_the_inspect_api_answers_as_hived_did(hived, samples, read):
    def golden(name):
        return json.loads((samples / f"golden-basic-{name}.json").read_text())

    hived.configure(read("config-basic"))
    assert hived.inspect("clusterstatus") == golden("idle")
    hived.start("VC1", 2, name="p1", namespace="t")
    hived.start("VC2", 1, 5, name="p2", namespace="t", pinnedCellId="VC2-K80")
    hived.start("VC1", 1, -1, name="p3", namespace="t")
    assert hived.inspect("clusterstatus") == golden("busy")
    groups = sorted(golden("groups")["items"], key=lambda group: group["metadata"]["name"])
    assert hived.inspect("affinitygroups/") == {"items": groups}


def test_the_series_of_reconfigurations_ends_no_running_pod(hived, read):
    hived.configure(read("feature-config-2"))
    pods = [
        hived.start(vc, 4, leafCellType=model)
        for vc, model in [("vc1", "K80"), ("vc1", "M60"), ("default", "K80"), ("default", "K80")]
    ]
    placed = [hived.group(pod)["physicalPlacement"] for pod in pods]
    assert {"10.151.41.18": [0, 1, 2, 3]} in placed
    # How many of the four have no quota under them.
    for step, demoted in [(33, 1), (4, 0), (7, 2), (2, 0), (5, 2), (6, 1), (2, 0)]:
        hived.configure(read(f"feature-config-{step}"))
        groups = [hived.group(pod) for pod in pods]
        assert [group["physicalPlacement"] for group in groups] == placed
        assert {group["state"] for group in groups} == {"Allocated"}
        assert sum("lazyPreemptionStatus" in group for group in groups) == demoted, step
    assert not Preemption.objects.exists()


def test_the_designs_requests_are_placed_whole_and_in_its_odd_cells(hived, samples, read):
    hived.configure(read("config-design"))
    documents = yaml.safe_load_all((samples / "request-design.yaml").read_text())
    for document in documents:
        if document and document.get("kind") == "Pod":
            hived.start(None, text=document["metadata"]["annotations"][SPEC])
    assert sorted(Claim.objects.values_list("gpus", flat=True)) == [6, 6, 16, 44]
    assert hived.place(hived.pod("VC1", pinnedCellId="VC1-YQW-CT1")) == ("1.0.0.2", [8])
    taken = [hived.place(hived.pod("VC2", 4, leafCellType="DGX1-P100")) for _ in range(6)]
    assert sorted(gpus for node, gpus in taken if node == "1.0.0.0") == [[0, 2, 5, 6], [1, 3, 4, 7]]
    assert "Needs 4 GPUs" in hived.why(hived.pod("VC2", 4, leafCellType="DGX1-P100"))
