"""An adopted Job shrinks and grows while it runs, with the real Job controller."""

from scheduling.models import Claim
from scheduling.queues import apply_queue
from tests.scheduling.world import queue_document
from tests.support.adoption import add_gated_pod, add_job
from tests.support.kube import node_name_of
from tests.workloads.adoption.test_drivers import DEFAULT, fresh
from workloads.services import cancel_workload


def held():
    return sum(slot["gpus"] for claim in Claim.objects.all() for slot in claim.slots)


def start(plant, kube, count):
    return [kube.run_pod(pod) for pod in plant.bound(kube, count)]


def set_parallelism(kube, count):
    kube.patch("Job", "job", {"spec": {"parallelism": count}})


def still_run(kube, pods):
    now = [fresh(kube, pod) for pod in pods]
    return all(pod and "deletionTimestamp" not in pod["metadata"] for pod in now)


def test_a_slot_is_kept_for_the_next_completion_and_then_given_back(plant, kube):
    add_job(kube, "job", labels=DEFAULT, parallelism=2, completions=3)
    first, second = start(plant, kube, 2)
    add_gated_pod(kube, "waiter")
    plant.workload("waiter", reason="QuotaInUse")
    kube.finish_pod(first)
    (third,) = start(plant, kube, 1)
    assert third["metadata"]["labels"]["job-name"] == "job"

    plant.restart_scheduler()
    kube.finish_pod(second)
    (waiter,) = plant.bound(kube, 1)
    assert (waiter["metadata"]["name"], node_name_of(waiter)) == ("waiter", node_name_of(second))
    assert plant.workload("job").placement == [{"node": node_name_of(third), "gpus": 8}]
    kube.finish_pod(third)
    plant.workload("job", phase="COMPLETE", attempts=1)


def test_a_work_queue_job_gives_back_from_its_first_success(plant, kube):
    add_job(kube, "job", labels=DEFAULT, gpus=4, parallelism=3)
    kube.finish_pod(start(plant, kube, 3)[0])
    plant.until(lambda: held() == 8)


def test_an_index_that_has_failed_for_good_gives_back(plant, kube):
    indexed = {"completionMode": "Indexed", "backoffLimitPerIndex": 0, "backoffLimit": 9}
    add_job(kube, "job", labels=DEFAULT, parallelism=2, completions=2, **indexed)
    kube.finish_pod(start(plant, kube, 2)[0], 1)
    plant.until(lambda: held() == 8)


def test_parallelism_is_followed_up_and_down_without_stopping_pods(plant, kube):
    add_job(kube, "job", labels=DEFAULT, gpus=4, parallelism=1, completions=20)
    running = start(plant, kube, 1)
    set_parallelism(kube, 6)
    running += start(plant, kube, 3)
    workload = plant.workload("job", phase="RUNNING", reason="QuotaInUse")
    assert "It runs with 4 pods, and waits to grow." in workload.message
    assert still_run(kube, running) and held() == 16

    set_parallelism(kube, 2)
    plant.until(lambda: sum(still_run(kube, [pod]) for pod in running) == 2)
    plant.until(lambda: not Claim.objects.waiting())
    assert held() == 16, "pods that are stopping still hold their GPUs"
    plant.finish_deletions(kube, lambda: held() == 8)
    plant.workload("job", phase="RUNNING", reason="", attempts=1)

    set_parallelism(kube, 0)
    plant.finish_deletions(kube, lambda: not Claim.objects.exists())
    set_parallelism(kube, 3)
    assert len(plant.bound(kube, 3)) == 3


def test_it_runs_on_when_only_a_further_pod_is_left(plant, kube):
    add_job(kube, "job", labels=DEFAULT, parallelism=1, completions=2)
    (first,) = start(plant, kube, 1)
    set_parallelism(kube, 2)
    (further,) = start(plant, kube, 1)
    kube.finish_pod(first)
    plant.until(lambda: held() == 8)
    workload = plant.workload("job", phase="RUNNING", attempts=1, guaranteed=True)
    assert still_run(kube, [further])
    cancel_workload(workload, actor=None)
    plant.finish_deletions(kube, lambda: not Claim.objects.exists())


def test_a_job_that_grew_by_borrowing_is_preempted_whole_and_uses_no_retry(plant, kube):
    apply_queue(queue_document("owner", 8, namespaces=["default"]), actor=None)
    job = add_job(kube, "job", labels=DEFAULT, parallelism=1, completions=2)
    start(plant, kube, 1)
    set_parallelism(kube, 2)
    start(plant, kube, 1)
    plant.workload("job", guaranteed=False)
    add_gated_pod(kube, "rightful", queue="owner")
    plant.finish_deletions(kube, lambda: node_name_of(kube.get("Pod", "rightful")))
    plant.workload("job", reason="NoSpareGpus", gpus=16)
    assert Claim.objects.count() == 2 and not fresh(kube, job)["status"].get("failed")
