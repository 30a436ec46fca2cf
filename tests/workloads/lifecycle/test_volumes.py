import pytest

from controlplane.foundation.conditions import find_condition
from tests.workloads.lifecycle.story import Story
from workloads.lifecycle.actions import CheckVolumes
from workloads.lifecycle.records import VolumeReport
from workloads.phases import Phase


def mounts(name):
    return [{"claimName": name, "mountPath": "/data"}]


def report(story, **found):
    (check,) = story.asked(CheckVolumes)
    names = list(check.claim_names)
    story.answer(check, VolumeReport(story.observed.now, names=names, **found))
    return story.step()


@pytest.fixture
def story():
    return Story(gpus=1, mounts=mounts("corpus"))


def test_an_edit_of_the_mounts_forgets_what_was_known_of_the_old_ones(story):
    zone = {"key": "zone", "operator": "In", "values": ["a"]}
    report(story, node_terms=[[{"matchExpressions": [zone]}]])
    story.edit(mounts=mounts("other"))
    story.step()
    assert story.asked(CheckVolumes)[0].claim_names == ["other"] and not story.claims

    report(story, node_terms=[[{"matchExpressions": [zone]}]])
    story.edit(mounts=[])
    story.step()
    assert story.status.progress.volume_report is None
    assert not find_condition(story.status.conditions, "PvcReady")


def test_a_volume_that_fails_to_be_made_for_its_first_pod_is_named_and_not_the_scheduler(story):
    report(story, unbound=["corpus"])
    story.place("a")
    story.pod("a-1", gates=[])
    story.step(10)
    report(story, unbound=["corpus"], warning="The zone has no disks left.")
    story.step(120)
    assert story.finish_removal() == Phase.ERROR
    assert story.status.reason == "VolumeNotBound" and "no disks" in story.status.message
    assert not story.claims
