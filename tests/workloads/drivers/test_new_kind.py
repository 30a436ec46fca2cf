"""One more file among the drivers, `new_kind/sweep.py`, is enough to run a new kind of Job."""

import sys
from pathlib import Path

import pytest

from controlplane.cluster import labels
from controlplane.cluster.kube.capabilities import OPTIONAL_KINDS, serves
from controlplane.operations.permissions import Feature, permissions_for
from scheduling.models import Claim
from tests.support import wait_for
from tests.support.kube import node_name_of
from tests.support.kuberay import loose_definition
from tests.workloads.kueue.test_attempts import ADMITTED, KueueStory
from tests.workloads.lifecycle.story import Story
from tests.workloads.render.support import facts, refusals, workload
from workloads import drivers
from workloads.lifecycle.actions import Create, Remove, Requeue
from workloads.lifecycle.observed import Eviction, ObjectView
from workloads.phases import Phase
from workloads.render import make_plan
from workloads.spec import read_workload

SWEEP = "example.com/v1/Sweep"
METADATA = {"labels": {"example.com/kind": "sweep"}}
PAIR = {"metadata": METADATA, "replicas": 2, "gpusPerReplica": 4}


@pytest.fixture
def new_driver(monkeypatch):
    """As if the file had been in the package when the process started."""
    folders = [*drivers.__path__, str(Path(__file__).with_name("new_kind"))]
    monkeypatch.setattr(drivers, "__path__", folders)
    drivers.owned_drivers.cache_clear()
    added = drivers.custom_resources() - OPTIONAL_KINDS
    OPTIONAL_KINDS.update(added)
    yield
    OPTIONAL_KINDS.difference_update(added)
    drivers.owned_drivers.cache_clear()
    del sys.modules["workloads.drivers.sweep"]


@pytest.fixture
def definition(kube):
    body = loose_definition("Sweep")
    body["metadata"]["name"], body["spec"]["group"] = "sweeps.example.com", "example.com"
    kube.create(body)
    yield
    kube.delete("CustomResourceDefinition", "sweeps.example.com")
    wait_for(lambda: not kube.get("CustomResourceDefinition", "sweeps.example.com"))


def test_it_is_planned_made_watched_and_run_to_its_end(new_driver, definition, plant, kube):
    wait_for(lambda: serves("example.com/v1", "Sweep"))
    search = plant.submit("search", **PAIR)
    (sweep,) = plant.until(lambda: kube.list(SWEEP))
    name, template = sweep["metadata"]["name"], sweep["spec"]["template"]

    # The test is the kind's controller, and the kubelet.
    for trial in range(sweep["spec"]["trials"]):
        metadata = {**template["metadata"], "name": f"{name}-{trial}", "namespace": "default"}
        kube.create({**template, "apiVersion": "v1", "kind": "Pod", "metadata": metadata})
    plant.until(lambda: list(map(node_name_of, kube.pods(search.uid))) == ["n1", "n1"])
    pods = [kube.run_pod(pod) for pod in kube.pods(search.uid)]
    plant.until_phase(search, "RUNNING")
    for pod in pods:
        kube.finish_pod(pod)
    kube.patch(SWEEP, name, {"status": {"state": "Done"}})

    plant.until_phase(search, "COMPLETE")
    assert (search.attempts, kube.list(SWEEP), Claim.objects.count()) == (1, [], 0)


def test_it_is_preempted_queued_again_and_fails_as_its_status_says(new_driver):
    story = Story(**PAIR)
    assert story.run("a", "b") is Phase.RUNNING
    story.evict(Eviction("Borrowed", "Its GPUs were only lent."))
    story.step()
    assert [ref.kind for ref in story.asked(Remove)[0].refs] == ["Sweep"]
    assert story.finish_removal() is Phase.PENDING and story.asked(Requeue)

    story.run("c", "d")
    story.controller(2, state="Broken", why="No trial converged.")
    story.step()
    assert story.finish_removal() is Phase.FAILED
    assert (story.status.reason, story.status.message) == ("SweepFailed", "No trial converged.")


def test_an_orphan_of_its_kind_is_swept(new_driver):
    story = Story(**PAIR)
    story.status.attempts = 1
    story.objects[1] = ObjectView("late", "Sweep", "w-1", {labels.ATTEMPT: "1"})
    story.step()
    (ref,) = story.asked(Remove)[0].refs
    assert (ref.api_version, ref.kind, ref.uid) == ("example.com/v1", "Sweep", "late")


def test_kueue_can_admit_it(new_driver):
    story = KueueStory(**PAIR)
    made = story.asked(Create)[0].objects[-1]
    assert (made["kind"], made["spec"]["suspend"]) == ("Sweep", True)
    assert story.kueue_says(ADMITTED) is Phase.STARTING
    story.controller(state="Done")
    story.step()
    assert story.finish_removal() is Phase.COMPLETE


def test_it_is_refused_where_its_operator_is_missing(new_driver):
    manifest = read_workload(workload(METADATA, entrypoint="search"))[0]
    assert refusals(make_plan, manifest, facts(has_operator=False)) == {
        "spec": "Sweep needs the Sweeper operator, and this cluster does not have it."
    }


def test_detach_looks_at_it(new_driver):
    kinds = {kind for _, kind in drivers.custom_resources(with_children=True)}
    assert kinds == {"Sweep", "RayJob", "RayService", "RayCluster"}


@pytest.mark.parametrize("kind", [*drivers.owned_drivers(), "Sweep"])
def test_each_driver_has_its_rows_in_the_list_of_permissions(new_driver, kind):
    group, resource = drivers.owned_drivers()[kind].api_version.split("/")[0], f"{kind.lower()}s"
    rows = [each for each in permissions_for(list(Feature)) if each.group == group]
    granted = {verb for each in rows if resource in each.resources for verb in each.verbs}
    assert granted >= {"get", "list", "watch", "create", "delete"}
