"""Others' Jobs and pods in the queues, on the sandbox's 32 h100."""

from tests.support import wait_for
from tests.support.adoption import add_gated_pod, add_job, told

H100 = {"cellwright/gpu-model": "h100"}


def adopted(api, name, phase):
    workload = wait_for(lambda: api.items("workloads/", name=name), f"{name} to be adopted")[0]
    return api.wait_for_phase(workload, phase)


def test_a_job_borrows_is_preempted_for_a_gang_of_pods_and_runs_again(cellwright):
    api, kube = cellwright.api, cellwright.kube
    api.add_queue("owner", quota=[{"gpuModel": "h100", "gpus": 32}])
    labels = {"cellwright/queue": "default"}
    job = add_job(kube, "borrower", labels=labels, annotations=H100, parallelism=3)
    borrower = adopted(api, "borrower", "RUNNING")
    assert borrower["status"]["adopted"]["uid"] == job["metadata"]["uid"]
    assert (borrower["status"]["gpus"], borrower["status"]["guaranteed"]) == (24, False)
    nodes = {pod["spec"]["nodeName"] for pod in kube.pods(borrower["metadata"]["uid"])}
    assert nodes == {place["node"] for place in borrower["status"]["placement"]}

    terms = {"gang": "train", "gang-size": 3}
    pods = [add_gated_pod(kube, "launcher", queue="owner", gpus=0, terms=terms)]
    pods.append(add_gated_pod(kube, "worker-0", queue="owner", terms=terms))
    wait_for(
        lambda: told(kube, pods[1]) == {"WaitingForPods": "The gang train has 2 of its 3 pods."}
    )
    add_gated_pod(kube, "worker-1", queue="owner", terms=terms)
    gang = adopted(api, "train", "RUNNING")
    wait_for(lambda: api.get("queues/owner/")["status"]["usedGpus"] == 16)
    wait_for(lambda: {"Borrowed", "NoSpareGpus"} <= told(kube, job).keys())
    assert api.refresh(borrower)["status"]["waiting"]["reason"] == "NoSpareGpus"

    api.post(f"workloads/{gang['metadata']['uid']}/cancel/")
    assert api.wait_for_phase(borrower, "RUNNING")["status"]["attempts"] == 2
    assert not kube.get("Job", "borrower")["status"].get("failed"), "preemption used no retry"


def test_a_job_made_while_nothing_watched_runs_all_its_completions(cellwright):
    api, kube = cellwright.api, cellwright.kube
    with cellwright.without("watcher"):
        labels = {"cellwright/queue": "default"}
        add_job(kube, "sweep", "exit 0", labels=labels, gpus=1, parallelism=2, completions=3)
    sweep = adopted(api, "sweep", "COMPLETE")
    assert (sweep["status"]["gpus"], len(sweep["status"]["pods"])) == (2, 3)


def test_finished_pods_give_their_gpus_back_and_a_raised_parallelism_is_followed(cellwright):
    api, kube = cellwright.api, cellwright.kube
    labels = {"cellwright/queue": "default"}
    add_job(kube, "tail", labels=labels, annotations=H100, parallelism=4, completions=4)
    tail = adopted(api, "tail", "RUNNING")
    add_job(kube, "next", labels=labels, annotations=H100, completions=9)
    wait_for(lambda: adopted(api, "next", "PENDING")["status"]["reason"] == "QuotaInUse")
    for pod in kube.pods(tail["metadata"]["uid"])[:3]:
        kube.simulate(pod, exit_now=0)
    workload = adopted(api, "next", "RUNNING")
    (first,) = kube.pods(workload["metadata"]["uid"])

    kube.patch("Job", "next", {"spec": {"parallelism": 3}})
    pods = kube.wait_for_bound_pods(workload["metadata"]["uid"], 3)
    assert first["metadata"]["uid"] in {pod["metadata"]["uid"] for pod in pods}
    assert [adopted(api, name, "RUNNING")["status"]["attempts"] for name in ("tail", "next")] == [
        1,
        1,
    ]
