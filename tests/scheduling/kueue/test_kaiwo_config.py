"""A KaiwoQueueConfig, applied with built-in admission."""

import pytest
import yaml

from controlplane.cluster.installation import current_settings
from controlplane.cluster.models import Namespace
from scheduling.kueue.kaiwo_queues import fit_priorities
from scheduling.models import PriorityClass, Queue
from tests.scheduling.kueue.samples import queue_config

pytestmark = pytest.mark.usefixtures("nodes")


def apply(api, config):
    reply = api.post("apply/", config)
    assert reply.status_code in (200, 201), reply.json()
    return {item["object"]["metadata"]["name"]: item for item in reply.json()["items"]}


def test_its_parts_become_queues_priority_classes_and_settings(api):
    items = apply(api, queue_config())
    vision, speech = (items[name]["object"] for name in ("vision", "speech"))
    assert vision["spec"]["quota"] == [{"gpuModel": "h100", "gpus": 8}]
    assert vision["spec"]["limits"] == {"gpus": 12}, "it may borrow CPU without end"
    expected = {"borrow": True, "strictOrder": True, "weight": 1.5, "hold": False}
    assert vision["spec"].items() >= expected.items()
    assert vision["status"]["namespaces"] == ["default", "vision-lab"]
    assert speech["spec"]["quota"] == [{"gpuModel": "mi300x", "gpus": 4}]
    assert (speech["spec"]["borrow"], speech["spec"]["limits"]) == (
        False,
        {"memory": "1Ti", "gpus": 4},
    )
    values = dict(PriorityClass.objects.values_list("name", "value"))
    assert values == {"scavenger": 0, "usual": 100, "urgent": 999, "dire": 1000}
    assert "Kueue gets 5000" in items["urgent"]["warnings"][0]
    assert current_settings().topology is None, "Kaiwo's own labels are detected"
    assert {item["result"] for item in apply(api, queue_config()).values()} == {"unchanged"}


def test_what_only_kueue_can_honour_is_named(api):
    said = " ".join(apply(api, queue_config())["vision"]["warnings"])
    for field in ("preemption", "flavorFungibility", "admissionChecks", "lendingLimit", "taints"):
        assert field in said


def test_applying_again_keeps_teams_and_stops_no_queue(api):
    apply(api, queue_config())
    api.patch("queues/vision/", {"spec": {"teams": ["eyes"]}})
    config = queue_config()
    del config["spec"]["clusterQueues"][1], config["spec"]["resourceFlavors"][1]
    items = apply(api, config)
    assert items["vision"]["object"]["spec"]["teams"] == ["eyes"]
    assert "speech is no longer listed" in items["cluster"]["warnings"][0]
    assert len(current_settings().kueue.resource_flavors) == 2, "speech still names its flavor"

    api.delete("queues/speech/")
    apply(api, config)
    assert [flavor.name for flavor in current_settings().kueue.resource_flavors] == ["hopper"]
    assert set(Queue.objects.values_list("name", flat=True)) == {"default", "vision"}


def test_a_flavor_without_labels_a_namespace_selector_and_a_topology_of_its_own(api):
    Namespace.objects.create(name="lab-a", labels={"team": "a"})
    Namespace.objects.create(name="lab-b", labels={"team": "b"})
    config = queue_config()
    speech = config["spec"]["clusterQueues"][1]["spec"]
    speech["namespaceSelector"] = {"matchLabels": {"team": "b"}}
    config["spec"]["resourceFlavors"][1]["nodeLabels"] = {}
    config["spec"]["topologies"][0]["spec"]["levels"] = [{"nodeLabel": "example.com/pod"}]
    applied = apply(api, config)
    assert "replaces the detected topology" in applied["cluster"]["warnings"][-1]
    spec = applied["speech"]["object"]["spec"]
    assert (spec["namespaces"], spec["quota"]) == (["lab-b"], [{"gpuModel": "mi300x", "gpus": 4}])
    assert current_settings().topology == ["example.com/pod"]


_VISION = ("clusterQueues", 0, "spec")
_GROUP = (*_VISION, "resourceGroups", 0)
_GPUS = (*_GROUP, "flavors", 0, "resources", 0)
_LEVELS = ("topologies", 0, "spec", "levels")
_HOSTNAME_FIRST = [{"nodeLabel": "kubernetes.io/hostname"}, {"nodeLabel": "rack"}]
BAD = {
    "quota beyond the hardware": ((*_GPUS, "nominalQuota"), 17, "[0].spec.resourceGroups"),
    "a misplaced key": (("clusterQueues", 0, "cohort"), "lab", "clusterQueues[0].cohort"),
    "a negative quota": ((*_GPUS, "nominalQuota"), -1, "resources[0].nominalQuota"),
    "lending what it lacks": ((*_GPUS, "lendingLimit"), 9, "flavors[0].resources[0]"),
    "an uncovered resource": ((*_GROUP, "coveredResources"), ["cpu"], "resourceGroups[0]"),
    "borrowing with no cohort": ((*_VISION, "cohort"), None, "clusterQueues[0].spec"),
    "a queue twice": (("clusterQueues", 1, "name"), "vision", "spec.clusterQueues"),
    "hostname above a rack": (_LEVELS, _HOSTNAME_FIRST, "topologies[0].spec.levels"),
    "a topology over no nodes": (("resourceFlavors", 0, "nodeLabels"), {}, "resourceFlavors[0]"),
}


@pytest.mark.parametrize(("steps", "value", "path"), BAD.values(), ids=BAD)
def test_a_bad_config_is_refused_by_path_and_changes_nothing(api, steps, value, path):
    config = queue_config()
    place = config["spec"]
    for step in steps[:-1]:
        place = place[step]
    place[steps[-1]] = value
    (error,) = api.post("apply/", yaml.safe_dump(config)).json()["errors"]
    assert error["path"].endswith(path) and error["line"]
    assert (Queue.objects.count(), PriorityClass.objects.count()) == (1, 0)
    assert current_settings().kueue.resource_flavors == []


def test_only_admins_apply_it(api_as):
    assert api_as("ada").post("apply/", queue_config()).status_code == 403


def test_priorities_keep_their_order():
    assert fit_priorities([-5, -1, 0, 7, 1000, 2000]) == {
        -5: 0,
        -1: 1,
        0: 2,
        7: 7,
        1000: 999,
        2000: 1000,
    }


def test_kaiwos_own_configs_apply_unchanged(api, shared_data):
    folder = shared_data / "manifests" / "kaiwo"
    topology = apply(api, (folder / "queueconfig-topology.yaml").read_text())
    assert topology["test-queue"]["object"]["spec"]["limits"] == {"cpu": "8", "memory": "16Gi"}
    priorities = apply(api, (folder / "queueconfig-priorities.yaml").read_text())
    assert priorities["high-priority"]["object"]["spec"]["value"] == 1000
    assert priorities["workload-priority-class-test-queue"]["object"]["spec"]["quota"] == []
