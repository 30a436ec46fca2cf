"""Both of Kueue's API versions, as our own outline of their fields, choices and defaults."""

import pytest
import yaml

from controlplane.cluster import heartbeats
from controlplane.cluster.models import Event
from scheduling.kueue.sync import sync_kueue
from tests.scheduling.kueue.samples import queue_config
from tests.scheduling.world import queue_document
from tests.support.kueue import installed, small_definition
from tests.support.schemas import (
    ANYTHING,
    NUMBER,
    QUANTITY,
    STRINGS,
    TEXT,
    choice,
    fields,
    listed,
    with_fields,
)

# It has no GPUs and no cohort, and its queue draws on flavors with and without a topology.
CPU_CONFIG = """
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoQueueConfig
metadata: {name: kaiwo}
spec:
  topologies:
  - metadata: {name: hall}
    spec:
      levels: [{nodeLabel: example.com/row}, {nodeLabel: kubernetes.io/hostname}]
  resourceFlavors:
  - {name: plain}
  - {name: wired, nodeLabels: {kaiwo/nodepool: wired}, topologyName: hall}
  clusterQueues:
  - name: etl
    spec:
      namespaceSelector: {}
      queueingStrategy: BestEffortFIFO
      resourceGroups:
      - coveredResources: [cpu, memory]
        flavors:
        - name: plain
          resources: [{name: cpu, nominalQuota: 6000m}, {name: memory, nominalQuota: 20Gi}]
        - name: wired
          resources: [{name: cpu, nominalQuota: "10"}, {name: memory, nominalQuota: 12Gi}]
  workloadPriorityClasses:
  - {metadata: {name: nightly}, value: 1000, description: Must end by morning}
"""
HOLD = choice("None", "Hold", "HoldAndDrain")


def cluster_queue(version):
    is_old = version == "v1beta1"
    limits = dict.fromkeys(["nominalQuota", "borrowingLimit", "lendingLimit"], QUANTITY)
    quota = fields("name", "nominalQuota", name=TEXT, **limits)
    flavor = fields("name", "resources", name=TEXT, resources=listed(quota))
    group = fields("flavors", coveredResources=listed(TEXT), flavors=listed(flavor))
    borrowing = fields(policy=choice("Never", "LowerPriority"), maxPriorityThreshold=NUMBER)
    preemption = fields(
        reclaimWithinCohort=choice("Never", "LowerPriority", "Any"),
        withinClusterQueue=choice("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
        borrowWithinCohort=borrowing | {"default": {}},
    )
    fungibility = fields(
        whenCanBorrow=choice("Borrow" if is_old else "MayStopSearch", "TryNextFlavor"),
        whenCanPreempt=choice("TryNextFlavor", "Preempt" if is_old else "MayStopSearch"),
    )
    check = fields("name", name=TEXT, onFlavors=listed(TEXT))
    return fields(
        **{"cohort" if is_old else "cohortName": TEXT},
        resourceGroups=listed(group),
        namespaceSelector=ANYTHING,
        queueingStrategy=choice("BestEffortFIFO", "StrictFIFO"),
        stopPolicy=HOLD,
        preemption=preemption | {"default": {}},
        flavorFungibility=fungibility | {"default": {}},
        fairSharing=fields(weight=QUANTITY),
        admissionChecksStrategy=fields(admissionChecks=listed(check)),
    )


def strict_definition(kind, version):
    marks = dict.fromkeys(["key", "value", "effect"], TEXT)
    flavor = fields(
        nodeLabels=STRINGS,
        nodeTaints=listed(fields("key", "effect", **marks)),
        tolerations=listed(fields(operator=TEXT, **marks)),
        topologyName=TEXT,
    )
    properties = {
        "Topology": {"spec": fields("levels", levels=listed(fields(nodeLabel=TEXT)))},
        "ResourceFlavor": {"spec": flavor},
        "ClusterQueue": {"spec": cluster_queue(version)},
        "LocalQueue": {"spec": fields(clusterQueue=TEXT, stopPolicy=HOLD)},
        "WorkloadPriorityClass": {"value": NUMBER, "description": TEXT},
        "Workload": {"spec": ANYTHING},
    }
    return with_fields(small_definition(kind, version), **properties[kind])


def test_a_config_without_gpus_gives_limits_summed_over_its_flavors(api, nodes):
    items = api.post("apply/", CPU_CONFIG).json()["items"]
    specs = {item["object"]["metadata"]["name"]: item["object"]["spec"] for item in items}
    assert (specs["etl"]["quota"], specs["etl"]["limits"]) == ([], {"cpu": "16", "memory": "32Gi"})
    assert specs["nightly"]["value"] == 1000


@pytest.mark.parametrize(("version", "cohort"), [("v1beta1", "cohort"), ("v1beta2", "cohortName")])
def test_each_version_accepts_all_that_is_synced(api, kube, nodes, version, cohort):
    def status():
        sync_kueue()
        return api.get("settings/").json()["status"]["kueue"]

    with installed(kube, version, strict_definition) as kueue:
        theirs = kueue.create("ClusterQueue", "theirs", spec={})
        assert api.patch("settings/", {"spec": {"admission": "kueue"}}).status_code == 200
        own = queue_document("own", quota=[{"gpuModel": "h100", "gpus": 8}], weight=2, hold=True)
        for document in (yaml.safe_load(CPU_CONFIG), queue_config(), own):
            assert api.post("apply/", document).status_code == 201
        synced = status()
        assert (synced["phase"], synced["problems"]) == ("READY", [])
        assert kueue.get("ClusterQueue", "vision")["spec"][cohort] == "lab"
        assert kueue.get("ResourceFlavor", "wired")["spec"]["topologyName"] == "hall"
        assert kueue.get("WorkloadPriorityClass", "nightly")["value"] == 1000
        assert kueue.get("LocalQueue", "etl")["spec"]["clusterQueue"] == "etl"
        assert kueue.get("ClusterQueue", "theirs") == theirs

        events = Event.objects.count()
        sync_kueue()
        assert Event.objects.count() == events, "the server's defaults are no drift"

    assert status()["phase"] == "FAILED", "Kueue has been uninstalled"
    assert "kueue" in [problem.part for problem in heartbeats.problems()]
    api.patch("settings/", {"spec": {"admission": "builtin"}})
    assert status() is None
    assert "kueue" not in [problem.part for problem in heartbeats.problems()]
