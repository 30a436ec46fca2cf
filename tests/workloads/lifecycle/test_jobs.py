from dataclasses import replace

import pytest

from controlplane.foundation.conditions import find_condition
from tests.workloads.lifecycle.story import START, Story, condition, exited
from workloads.lifecycle.actions import (
    Create,
    Pin,
    ReadEvents,
    Release,
    Remove,
    Requeue,
    SetDuration,
)
from workloads.lifecycle.observed import Eviction, ObjectView
from workloads.lifecycle.records import UNREACHABLE, Reason
from workloads.phases import Phase

BORROWED = Eviction("Borrowed", "Its GPUs were only lent.", grace_seconds=5)


@pytest.fixture
def gang():
    story = Story(replicas=2, gpusPerReplica=8)
    assert story.run("a", "b") == Phase.RUNNING
    return story


def pinned_nodes(story):
    def node(pin):
        selector = next(iter(pin.patch["spec"]["affinity"]["nodeAffinity"].values()))
        return selector["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]

    return {pin.pod: node(pin) for pin in story.asked(Pin)}


def test_each_pod_is_pinned_to_the_slot_of_its_index_and_not_asked_twice_at_once():
    story = Story(replicas=2, gpusPerReplica=8)
    assert story.place("z", "a") == Phase.STARTING
    assert pinned_nodes(story) == {"z-1": "z", "a-1": "a"}
    story.step(1)
    assert not story.asked(Pin)
    story.step(5)
    assert pinned_nodes(story) == {"z-1": "z", "a-1": "a"}


def test_success_frees_the_gpus_and_keeps_the_job_for_an_hour(gang):
    for name in gang.pods:
        gang.pod(name, phase="Succeeded", status=exited(0, "Completed"))
    gang.controller(conditions=[condition("Complete")])
    assert gang.step() == Phase.COMPLETE
    assert gang.asked(Release) and not gang.asked(Remove)
    gang.step(3599)
    assert not gang.asked(Remove)
    gang.step(1)
    assert [ref.kind for ref in gang.asked(Remove)[0].refs] == ["Job"]


def test_a_victim_keeps_its_claim_until_its_pods_are_gone(gang):
    gang.evict(BORROWED)
    assert gang.step() == Phase.PENDING
    assert gang.asked(Remove)[0].grace_seconds == 5
    gang.step(10)
    assert not gang.asked(Requeue)
    gang.finish_removal()
    assert gang.asked(Requeue) and gang.status.progress.failures == 0


def test_work_that_finished_just_before_its_eviction_is_not_run_again(gang):
    for name in gang.pods:
        gang.pod(name, phase="Succeeded", status=exited(0, "Completed"))
    gang.evict(BORROWED)
    gang.step()
    assert gang.finish_removal() == Phase.COMPLETE


def test_the_start_time_is_stamped_once(gang):
    gang.evict(BORROWED)
    gang.step(60)
    gang.finish_removal()
    assert gang.run("c", "d") == Phase.RUNNING
    assert (gang.status.started_at, gang.status.attempts) == (START, 2)


def test_the_first_pod_to_fail_is_the_one_named(gang):
    gang.pod("a-1", phase="Failed", status=exited(1, at="2026-01-01T00:00:09Z"))
    gang.pod("b-1", phase="Failed", status=exited(137, "OOMKilled"))
    gang.job_fails()
    assert gang.step() == Phase.FAILED
    assert gang.status.reason == "OOMKilled" and "b-1" in gang.status.message


def test_a_job_that_fails_before_its_pod_is_seen_to_waits_for_the_pod(gang):
    gang.job_fails()
    assert gang.step() == Phase.RUNNING
    gang.pod("a-1", phase="Failed", status=exited(2))
    gang.pod("b-1", deleting_at=START)
    gang.step(1)
    assert gang.finish_removal() == Phase.FAILED


NOT_THE_USERS_FAULT = {
    "evicted": ({"conditions": [condition("DisruptionTarget")], **exited(143)}, "PodEvicted", []),
    "node shut down": ({"reason": "Terminated"}, "PodEvicted", []),
    "refused": ({"reason": "UnexpectedAdmissionError"}, "PodRefused", ["a"]),
    "node rebooted": (exited(255, "Unknown"), "NodeRestarted", []),
    "disk pressure": ({"reason": "Evicted", "message": "Pod was rejected: …"}, "PodRefused", ["a"]),
    "no room": ({"reason": "OutOfnvidia.com/gpu"}, "PodRefused", ["a"]),
}


@pytest.mark.parametrize(
    ("status", "reason", "avoided"), NOT_THE_USERS_FAULT.values(), ids=NOT_THE_USERS_FAULT
)
def test_a_disruption_restarts_the_gang_in_place(gang, status, reason, avoided):
    gang.pod("a-1", phase="Failed", status=status)
    gang.job_fails()
    gang.step()
    assert gang.status.current_attempts[0].reason == reason
    assert gang.finish_removal() == Phase.PENDING
    (requeue,) = gang.asked(Requeue)
    assert (requeue.keep_nodes, requeue.avoid_nodes) == (True, avoided)


def test_a_pod_evicted_for_its_own_disk_use_is_the_users_failure(gang):
    full = {"reason": "Evicted", "message": "emptyDir is full"}
    gang.pod("a-1", phase="Failed", status={**full, **exited(137, "ContainerStatusUnknown")})
    gang.job_fails()
    gang.step()
    assert gang.finish_removal() == Phase.FAILED
    assert "emptyDir is full" in gang.status.message


def test_a_brief_not_ready_stops_nothing_and_a_long_one_restarts(gang):
    gang.change(down_nodes={"a": START})
    assert gang.step(119) == Phase.RUNNING
    assert not gang.asked(Remove) and "a is not ready" in gang.status.message
    gang.step(1)
    assert gang.asked(Remove)[0].lost_nodes == ["a"]


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_crash_caused_by_a_dying_node_is_not_counted_once_that_is_known(gang, comes_back):
    gang.pod("b-1", phase="Failed", status=exited(1))
    gang.job_fails()
    gang.step()
    gang.change(down_nodes={"a": START})
    gang.step(50)
    if comes_back:
        gang.change(down_nodes={})
    gang.step(70)
    assert gang.finish_removal() == Phase.PENDING
    assert gang.status.current_attempts[0].reason == "NodeLost" and gang.asked(Requeue)


def test_a_rank_that_crashes_because_another_was_deleted_is_not_to_blame(gang):
    gang.pod("a-1", deleting_at=START)
    gang.step()
    gang.pod("b-1", phase="Failed", status=exited(1))
    gang.job_fails()
    gang.step(1)
    assert gang.finish_removal() == Phase.PENDING
    assert gang.status.current_attempts[0].reason == "PodLost"


def test_a_lost_pod_restarts_the_gang_even_if_its_job_never_fails(gang):
    """As when someone suspends the Job."""
    gang.pods.clear()
    assert gang.step() == Phase.RUNNING
    assert gang.step(15) == Phase.PENDING


def test_a_rank_that_has_finished_can_lose_its_node_and_its_pod(gang):
    gang.pod("a-1", phase="Succeeded", status=exited(0, "Completed"))
    gang.step()
    del gang.pods["a-1"]
    gang.change(down_nodes={"a": None})
    for _ in range(2):
        assert gang.step(600) == Phase.RUNNING and not gang.asked(Remove)


def test_a_clean_exit_at_a_nodes_shutdown_is_not_the_end_of_the_work(gang):
    killed = condition("DisruptionTarget", reason="TerminationByKubelet")
    for name in gang.pods:
        gang.pod(name, phase="Succeeded", status={"conditions": [killed], **exited(0)})
    gang.controller(conditions=[condition("Complete")])
    gang.step()
    assert gang.finish_removal() == Phase.PENDING


def test_a_ray_job_that_fails_after_its_evicted_pod_has_gone_restarts():
    story = Story(framework="ray", gpus=8)
    story.run("h", "a")
    story.pod("a-1", deleting_at=START, status={"conditions": [condition("DisruptionTarget")]})
    story.step()
    del story.pods["a-1"]
    story.controller(jobStatus="FAILED")
    story.step(60)
    assert story.finish_removal() == Phase.PENDING


def test_time_outs_do_not_run_while_the_cluster_cannot_be_seen(gang):
    gang.change(down_nodes={"a": START}, watching_since=None)
    assert gang.step(3600) == Phase.RUNNING
    gang.change(watching_since=gang.observed.now)
    assert gang.step(119) == Phase.RUNNING
    assert gang.step(1) == Phase.PENDING


def test_a_gang_that_is_not_fully_bound_is_withdrawn_and_avoids_the_node():
    story = Story(replicas=2, gpusPerReplica=8)
    story.place("a", "b")
    no = condition("PodScheduled", "False", reason="Unschedulable", message="1 Insufficient cpu.")
    story.pod("a-1", gates=[], node_name="a", phase="Running")
    story.pod("b-1", gates=[], status={"conditions": [no]})
    assert story.step(119) == Phase.STARTING
    assert "Insufficient cpu" in story.status.waiting["message"]
    assert story.step(1) == Phase.PENDING
    story.finish_removal()
    assert story.asked(Requeue)[0].avoid_nodes == ["b"]


def test_a_missing_scheduler_is_named_and_holds_no_gpu_meanwhile():
    story = Story(job={"spec": {"template": {"spec": {"containers": [{"name": "c"}]}}}}, gpus=1)
    story.place("a")
    story.pod("a-1", gates=[])
    story.step(120)
    assert story.finish_removal() == Phase.ERROR
    assert "default-scheduler has not looked" in story.status.waiting["message"]
    assert not story.claims
    assert story.step(120) == Phase.PENDING and story.claims


def test_an_outage_is_waited_for_but_a_job_that_alone_gets_errors_gives_its_gpus_back():
    story = Story(gpus=1)
    story.place("a")
    story.pods.clear(), story.objects.clear()
    bundle = story.status.current_attempts[0].progress.objects
    bundle.created_at, bundle.error = None, Reason(UNREACHABLE, "failed calling webhook")
    story.change(watching_since=None)
    for _ in range(2):
        assert story.step(86_400) == Phase.STARTING
        assert story.asked(Create)

    story.change(watching_since=story.observed.now)
    story.step(300)
    assert story.finish_removal() == Phase.ERROR
    assert "webhook" in story.status.message and not story.claims


@pytest.mark.parametrize("status", [{}, {"conditions": [condition("Suspended")]}])
def test_a_job_that_is_given_no_pods_gives_its_gpus_back_and_is_not_failed(status):
    story = Story(gpus=1)
    story.place("a")
    story.pods.clear(), story.status.current_attempts[0].pods.clear()
    story.controller(**status)
    assert story.step(30) == Phase.ERROR
    story.step(300)
    assert story.finish_removal() == Phase.ERROR and not story.claims


def test_a_warning_event_is_no_fault_once_an_init_container_runs():
    story = Story(gpus=1)
    story.place("a")
    story.pod("a-1", gates=[], node_name="a")
    story.step(20)
    story.asked(ReadEvents)[0].group.warning = Reason("DNSConfigForming", "Too many servers.")
    running = {"initContainerStatuses": [{"name": "unpack", "state": {"running": {}}}]}
    story.pod("a-1", status=running)
    for _ in range(2):
        assert story.step(3600) == Phase.STARTING


def test_events_are_read_soon_only_once_kubernetes_has_taken_the_work_up():
    story = Story(gpus=1)
    story.place("a")
    story.pod("a-1", gates=[], node_name="a")
    story.step(10)
    assert not story.asked(ReadEvents)
    story.pod("a-1", status={"startTime": story.observed.now.isoformat()})
    story.step(2)
    assert not story.asked(ReadEvents)
    story.step(1)
    assert story.asked(ReadEvents)


def test_cancel_is_retried_until_nothing_is_left(gang):
    gang.change(stop=Reason("Cancelled", "Cancelled by ada."))
    for _ in range(2):
        assert gang.step(5) == Phase.TERMINATING
        assert gang.asked(Remove) and gang.claims
    assert gang.finish_removal() == Phase.TERMINATED
    assert not gang.claims and gang.status.finished_at


def test_a_job_that_succeeded_as_it_was_cancelled_is_complete(gang):
    gang.controller(conditions=[condition("SuccessCriteriaMet")])
    gang.change(stop=Reason("Cancelled", "Cancelled by ada."))
    gang.step()
    assert gang.finish_removal() == Phase.COMPLETE


def test_the_duration_counts_from_the_start_and_ends_nothing_by_itself():
    story = Story(gpus=1, duration="1h")
    story.place("a")
    story.pod("a-1", gates=[], node_name="a", phase="Running")
    story.step(100)
    assert story.asked(SetDuration)[0].seconds == 3700
    assert story.step(3600) == Phase.RUNNING
    assert find_condition(story.status.conditions, "Preemptable")["reason"] == "DurationExceeded"


def test_a_stray_job_of_a_past_attempt_goes_and_one_of_an_unknown_attempt_stays(gang):
    gang.evict(BORROWED)
    gang.step()
    gang.finish_removal()
    for number in (1, 7):
        gang.objects[number] = ObjectView(
            f"u{number}", "Job", "w", {"cellwright/attempt": str(number)}
        )
    gang.step()
    assert [ref.uid for ref in gang.asked(Remove)[0].refs] == ["u1"]


RAY = {
    "succeeded": ({"jobStatus": "SUCCEEDED"}, Phase.COMPLETE),
    "failed": ({"jobStatus": "FAILED", "message": "boom"}, Phase.FAILED),
    "stopped": ({"jobStatus": "STOPPED"}, Phase.TERMINATED),
    "its cluster failed": ({"jobStatus": "RUNNING", "jobDeploymentStatus": "Failed"}, Phase.FAILED),
}


@pytest.mark.parametrize(("status", "phase"), RAY.values(), ids=RAY)
def test_ray_decides_the_phase_of_a_ray_job(status, phase):
    story = Story(framework="ray", gpus=8)
    assert story.run("h", "a") == Phase.STARTING
    story.controller(jobStatus="RUNNING")
    assert story.step() == Phase.RUNNING
    story.controller(**status)
    story.step()
    assert story.finish_removal() == phase


@pytest.mark.parametrize(("requeue", "phase"), [(True, Phase.PENDING), (False, Phase.TERMINATED)])
def test_a_claim_evicted_before_its_worker_saw_it_placed_is_given_back(requeue, phase):
    story = Story(gpus=8)
    story.step()
    (claim,) = story.claims.values()
    slots = [{"podSet": "workers", "index": 0, "node": "a", "gpus": 8}]
    story.claims[claim.uid] = replace(claim, placements=1, slots=slots)
    story.evict(replace(BORROWED, requeue=requeue))
    assert story.step() == phase and not story.asked(Create)
    assert not any(claim.slots for claim in story.claims.values())
    if requeue:
        assert story.run("b") == Phase.RUNNING
