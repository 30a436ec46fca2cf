"""Adoption against a real API server and Job controller, with the test as kubelet."""

import pytest
from django.urls import reverse

from controlplane.cluster.installation import update_settings
from controlplane.cluster.models import Installation, Pod, QueuedJob
from controlplane.foundation.errors import Conflict
from scheduling.models import Claim
from scheduling.queues import apply_queue
from scheduling.scheduler.core import Scheduler
from tests.scheduling.world import queue_document
from tests.support import wait_for
from tests.support.adoption import GATE, add_gated_pod, add_job, told
from tests.support.kube import node_name_of
from tests.workloads.test_reconciler import Plant
from workloads.adoption.intake import take_in
from workloads.models import Workload
from workloads.services import cancel_workload, edit_workload

DEFAULT = {"cellwright/queue": "default"}
PAIR = {"gang": "train", "gang-size": 2}


class Adopter(Plant):
    def until(self, check):
        return super().until(lambda: take_in() or check())

    def restart_scheduler(self):
        self.scheduler.lease.release()
        self.scheduler = Scheduler()

    def workload(self, name, **columns):
        return self.until(lambda: Workload.objects.filter(name=name, **columns).last())

    def bound(self, kube, count):
        def pods():
            live = [pod for pod in kube.list("Pod") if pod["status"]["phase"] == "Pending"]
            bound = [pod for pod in live if node_name_of(pod)]
            return len(bound) == count and bound

        return self.until(pods)

    def finish_deletions(self, kube, check):
        def done():
            for pod in kube.list("Pod"):
                if "deletionTimestamp" in pod["metadata"]:
                    kube.remove_pod(pod)
            return check()

        return self.until(done)


def fresh(kube, obj):
    return kube.get(obj["kind"], obj["metadata"]["name"])


def test_a_cancelled_job_stays_suspended_until_its_owner_queues_it_again(plant, kube, admin_client):
    job = add_job(kube, "train.v2", labels={"kaiwo.silogen.ai/managed": "true"})
    (pod,) = plant.bound(kube, 1)
    workload = plant.workload("train-v2", gpus=8)
    assert workload.placement == [{"node": node_name_of(pod), "gpus": 8}]
    assert "train.v2" in admin_client.get(reverse("workloads:detail", args=[workload.uid])).text
    with pytest.raises(Conflict, match="adopted job"):
        edit_workload(workload, {"spec": {"priority": 1}}, actor=None)

    cancel_workload(workload, actor=None)
    plant.finish_deletions(kube, lambda: not Workload.objects.unfinished())
    assert fresh(kube, job)["spec"]["suspend"]
    assert (Workload.objects.get().phase, Claim.objects.count()) == ("TERMINATED", 0)
    assert "Cancelled" in told(kube, job)

    kube.patch("Job", "train.v2", {"metadata": {"annotations": {"cellwright/stopped": None}}})
    kube.finish_pod(plant.bound(kube, 1)[0], 3)
    assert plant.workload("train-v2", phase="FAILED").reason == "BackoffLimitExceeded"


def test_a_job_that_another_resumes_while_it_waits_starts_nothing(plant, kube):
    apply_queue(queue_document("default", hold=True), actor=None)
    job = add_job(kube, "eager", labels=DEFAULT)
    plant.workload("eager", reason="QueueHeld")
    kube.patch("Job", "eager", {"spec": {"suspend": False}})
    assert wait_for(lambda: kube.list("Pod"))[0]["spec"]["schedulingGates"] == [GATE]
    plant.until(lambda: fresh(kube, job)["spec"]["suspend"] and not kube.list("Pod"))

    kube.delete("Job", "eager")
    assert plant.workload("eager", phase="TERMINATED").reason == "JobDeleted"
    assert not Claim.objects.exists()


def test_an_overdue_job_is_ended_for_its_own_copy(plant, kube):
    job = add_job(
        kube, "first", labels=DEFAULT, annotations={"cellwright/duration": "1s"}, parallelism=2
    )
    for pod in plant.bound(kube, 2):
        kube.run_pod(pod)
    # As from `kubectl get -o yaml`: its template has the gate, and the first one's uid.
    template = fresh(kube, job)["spec"]["template"]
    marks = template["metadata"]["labels"]
    template["metadata"]["labels"] = {k: v for k, v in marks.items() if "cellwright" in k}
    update_settings({"scheduling": {"pendingThresholdForPreemption": "0s"}}, actor=None)
    add_job(kube, "copy", labels=DEFAULT, template=template)
    plant.finish_deletions(kube, lambda: Workload.objects.filter(phase="TERMINATED").exists())
    assert plant.workload("first").reason == "Overdue"
    assert "cellwright/stopped" in fresh(kube, job)["metadata"]["annotations"]
    assert plant.bound(kube, 1)[0]["metadata"]["name"].startswith("copy-")
    assert Workload.objects.count() == 2


def test_a_job_that_cannot_be_gated_says_so_and_claims_nothing(plant, kube):
    fixed = add_job(kube, "fixed", labels=DEFAULT, pod={"nodeName": "n1"})
    started = add_job(kube, "started", labels=DEFAULT, suspend=False, gpus=9)
    wait_for(lambda: fresh(kube, started)["status"].get("startTime"))
    kube.patch("Job", "started", {"spec": {"suspend": True}})
    assert "nodeName" in plant.until(lambda: told(kube, fixed).get("MalformedRequest"))
    assert "has already started" in plant.until(lambda: told(kube, started).get("AlreadyStarted"))
    assert (Workload.objects.filter(phase="ERROR").count(), Claim.objects.count()) == (2, 0)


def test_a_gang_starts_whole_without_its_malformed_pod_and_fills_a_lost_place(plant, kube):
    first = add_gated_pod(kube, "w0", terms=PAIR)
    odd = add_gated_pod(kube, "w1", terms={**PAIR, "priority": "high"})
    plant.until(lambda: "'high'" in told(kube, odd).get("MalformedRequest", ""))
    assert (plant.workload("train").phase, Claim.objects.count()) == ("ERROR", 0)

    add_gated_pod(kube, "w2", terms=PAIR)
    pods = {pod["metadata"]["name"]: node_name_of(pod) for pod in plant.bound(kube, 2)}
    assert (sorted(pods), sorted(pods.values())) == (["w0", "w2"], ["n1", "n2"])

    kube.patch("Pod", "w1", {"metadata": {"annotations": {"cellwright/priority": None}}})
    plant.until(lambda: "no place free" in told(kube, odd).get("WaitingForPods", ""))
    plant.restart_scheduler()
    kube.remove_pod(first)
    plant.until(lambda: node_name_of(fresh(kube, odd)) == pods["w0"])
    for pod in kube.list("Pod"):
        kube.finish_pod(pod)
    assert plant.workload("train", phase="COMPLETE").attempts == 1
    assert not Claim.objects.exists()


def test_a_preempted_gang_gives_its_gpus_up_and_keeps_its_position(plant, kube):
    victims = [add_gated_pod(kube, name, terms=PAIR) for name in ("w0", "w1")]
    plant.bound(kube, 2)
    urgent = add_gated_pod(kube, "urgent", terms={"priority": 10})
    plant.until(lambda: all("deletionTimestamp" in fresh(kube, pod)["metadata"] for pod in victims))
    conditions = {each["type"]: each for each in fresh(kube, victims[0])["status"]["conditions"]}
    assert "urgent" in conditions["DisruptionTarget"]["message"]
    assert not node_name_of(fresh(kube, urgent)), "the victims are still there"

    plant.finish_deletions(kube, lambda: node_name_of(fresh(kube, urgent)))
    gang = plant.workload("train", reason="WaitingForPods")
    assert not Claim.objects.filter(holder=gang.uid).exists()
    assert "Priority" in told(kube, victims[1])

    kube.finish_pod(urgent, 2)
    assert "code 2" in plant.workload("urgent", phase="FAILED").message
    for name in ("w0", "w1"):
        add_gated_pod(kube, name, terms=PAIR)
    plant.bound(kube, 2)
    assert Workload.objects.get(name="train").attempts == 2


def test_a_waiting_pod_ends_when_it_is_cancelled_or_goes(plant, kube):
    plant.submit("twin", gpus=16)
    plant.place()
    pods = [add_gated_pod(kube, name) for name in ("twin", "other")]
    plant.until(lambda: all(told(kube, pod) for pod in pods))
    twin = Workload.objects.get(adopted__name="twin")
    assert twin.name.startswith("twin-")
    cancel_workload(twin, actor=None)
    kube.remove_pod(pods[1])
    plant.until(lambda: Workload.objects.filter(phase="TERMINATED").count() == 2)
    assert (fresh(kube, pods[0]), Claim.objects.count()) == (None, 1)


def test_more_pods_than_fit_take_turns(plant, kube):
    for number in range(5):
        add_gated_pod(kube, f"step-{number}", gpus=5)
    for count in (2, 2, 1):
        pods = plant.bound(kube, count)
        assert len({node_name_of(pod) for pod in pods}) == count
        for pod in pods:
            kube.finish_pod(pod)
    plant.until(lambda: Workload.objects.filter(phase="COMPLETE").count() == 5)


def test_what_does_not_ask_or_may_not_is_left_as_it_is(plant, kube):
    apply_queue(queue_document("theirs", namespaces=["elsewhere"]), actor=None)
    unlisted = add_job(kube, "unlisted", labels={"cellwright/queue": "theirs"})
    add_job(kube, "running", labels=DEFAULT, suspend=False, parallelism=0)
    add_job(kube, "unmanaged", labels={"kaiwo.silogen.ai/managed": "false"})
    typo = add_gated_pod(kube, "typo", queue="defualt")
    kube.add_pod("unlabelled", schedulingGates=[GATE])
    plant.until(lambda: told(kube, typo) and told(kube, unlisted) and QueuedJob.objects.count() > 1)
    assert "Did you mean" in told(kube, typo)["NotAdopted"]
    assert "does not list the namespace default" in told(kube, unlisted)["NotAdopted"]
    take_in()
    assert len(kube.list("Event", fields=f"involvedObject.uid={typo['metadata']['uid']}")) == 1
    assert not Workload.objects.exists()
    assert all(job["metadata"]["generation"] == 1 for job in kube.list("Job"))


def test_an_observer_neither_adopts_nor_releases(plant, kube):
    first = add_gated_pod(kube, "w0", terms=PAIR)
    plant.until(lambda: told(kube, first))
    update_settings({"mode": "observe"}, actor=None)
    pods = [add_gated_pod(kube, "w1", terms=PAIR), add_gated_pod(kube, "alone", gpus=0)]
    plant.until(lambda: Pod.objects.count() == 3)
    plant.workload("train", reason="AdoptionOff")
    assert (Workload.objects.count(), Claim.objects.count()) == (1, 0)
    assert [told(kube, pod) for pod in pods] == [{}, {}]

    update_settings({"mode": "manage"}, actor=None)
    plant.bound(kube, 3)


def test_after_a_switch_to_kueue_a_running_job_goes_on_and_a_waiting_pod_can_be_cancelled(
    plant, kube
):
    add_job(kube, "twice", labels=DEFAULT, completions=2)
    (first,) = plant.bound(kube, 1)
    waiter = add_gated_pod(kube, "w0", terms=PAIR)
    gang = plant.workload("train", reason="WaitingForPods")
    Installation.objects.update(settings={"admission": "kueue"})

    kube.finish_pod(first)
    kube.finish_pod(plant.bound(kube, 1)[0])
    plant.workload("twice", phase="COMPLETE")
    cancel_workload(gang, actor=None)
    plant.workload("train", phase="TERMINATED")
    assert fresh(kube, waiter) is None
