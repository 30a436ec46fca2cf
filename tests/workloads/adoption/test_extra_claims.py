"""The status of an adopted Job that has grown by an extra claim, decided without a cluster."""

from dataclasses import replace

from controlplane.cluster import labels
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.conditions import find_condition
from scheduling.specs import QueueSpec
from scheduling.waiting import waiting_for
from tests.workloads.lifecycle.story import IDENTITY, Story
from workloads.adoption.demand import Rules, plan_adopted
from workloads.adoption.work import AdoptedWork, GatedPod, JobView
from workloads.drivers.adopted_job import AdoptedJobDriver
from workloads.drivers.adopted_pods import AdoptedPodsDriver
from workloads.lifecycle.observed import ClaimView, Eviction, PodView
from workloads.lifecycle.records import Reason
from workloads.phases import Phase

SETTINGS = SettingsSpec()
BORROWED = Eviction("Borrowed", "Its GPUs were only lent.")
NO_ROOM = waiting_for("NoRoom", "No node has room.")


class GrownJob(Story):
    """One pod runs on the node a, on its own claim, and one on b, on a borrowed extra claim."""

    def __init__(self):
        template = PodView("", "job", {labels.ADOPTED_JOB: "uid"}, gates=[labels.GATE])
        self.job = JobView("uid", "job", GatedPod(template, {"nvidia.com/gpu": 1}))
        super().__init__()
        (self.own,) = self.claims
        self.start_pod(self.own, "a", guaranteed=True)
        resumed = {labels.ATTEMPT: f"{IDENTITY.uid}/1"}
        self.job = replace(self.job, suspended=False, annotations=resumed, pod_count=2)
        self.extra = "extra"
        self.start_pod(self.extra, "b", guaranteed=False)
        assert (self.status.phase, len(self.status.placement)) == (Phase.RUNNING, 2)

    def step(self, seconds=0):
        work = AdoptedWork.of_job("job", self.job, [])
        if self.job and not self.status.open_attempts:
            self.change(plan=plan_adopted(work, Rules(SETTINGS, QueueSpec(), {}))[0])
        if self.job:
            self.change(driver=AdoptedJobDriver(work, SETTINGS, None, self.job, "default"))
        else:
            self.change(driver=AdoptedPodsDriver(work, SETTINGS, None))
        return super().step(seconds)

    def start_pod(self, claim, node, *, guaranteed):
        slots = [{"podSet": "workers", "index": 0, "node": node, "gpus": 1}]
        self.claims[claim] = ClaimView(claim, 1, slots, self.observed.now, guaranteed)
        self.add_pod(node, 1)
        self.pod(node, node_name=node, gates=[], phase="Running")
        self.step()

    def evict_extra(self):
        self.claims[self.extra] = replace(self.claims[self.extra], eviction=BORROWED)


def test_the_eviction_of_an_extra_claim_stops_the_whole_job():
    story = GrownJob()
    story.evict_extra()
    assert (story.step(), story.status.reason) == (Phase.PENDING, "Borrowed")
    assert story.claims.keys() == {story.own, story.extra}, "its pods still run"


def test_another_cause_is_shown_before_the_eviction_of_an_extra_claim():
    story = GrownJob()
    story.evict_extra()
    story.change(down_nodes={"a": None})
    story.step()
    assert story.status.reason == "NodeLost"


def test_a_deleted_job_ends_as_deleted_although_its_extra_claim_is_evicted():
    story = GrownJob()
    story.job = None
    story.evict_extra()
    story.step()
    story.finish_removal()
    assert (story.step(), story.status.reason) == (Phase.TERMINATED, "JobDeleted")
    assert not story.claims


def test_a_borrowed_extra_claim_counts_against_the_guarantee_until_the_job_is_ended():
    story = GrownJob()
    assert story.status.guaranteed is False
    story.change(stop=Reason("Cancelled", "It was cancelled."))
    assert (story.step(), story.status.guaranteed) == (Phase.TERMINATING, True)


def test_only_its_own_claim_makes_it_unschedulable():
    def schedulable():
        story.step()
        return find_condition(story.status.conditions, "Schedulable")["status"]

    story = GrownJob()
    story.claims[story.extra] = ClaimView(story.extra, 1, waiting=NO_ROOM, never_fits=True)
    assert schedulable() == "True"
    story.claims[story.own] = ClaimView(story.own, 1, waiting=NO_ROOM, never_fits=True)
    assert schedulable() == "False"
