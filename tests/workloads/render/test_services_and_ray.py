import os
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.cluster import labels
from controlplane.foundation.quantities import GIB
from tests.workloads.render.support import (
    AMD,
    AWKWARD,
    IDENTITY,
    NVIDIA,
    controller,
    environment,
    expand,
    facts,
    inline,
    main,
    nodes,
    plan,
    refusals,
    template,
)
from workloads.render import render_shared

SERVICE = {"type": "service", "replicas": 3, "gpusPerReplica": 2}
RAY = {"framework": "ray", "entrypoint": "python main.py"}
SERVE = {"type": "service", "framework": "ray", "serveConfigV2": "applications: []"}


def test_each_replica_of_a_service_is_a_gang_and_a_deployment():
    planned = plan(**SERVICE)
    spec = controller(planned)["spec"]
    assert (planned.gangs, planned.demand.gpus, planned.gpus) == (3, 2, 6)
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    assert spec["selector"]["matchLabels"] == {labels.WORKLOAD: IDENTITY.uid, labels.ATTEMPT: "1"}
    assert spec["template"]["spec"]["restartPolicy"] == "Always"


@pytest.mark.parametrize(
    ("change", "rolls"),
    [
        ({"replicas": 5}, False),
        ({"replicas": 0}, False),
        ({"priority": 9, "borrow": True, "duration": "1h", "idle": {"enabled": True}}, False),
        ({"image": "img:2"}, True),
        ({"gpusPerReplica": 4}, True),
        ({"gpuModels": ["mi300x"]}, True),
        ({"requiredTopologyLabel": "rack"}, True),
        ({"pinnedCell": "rack-1"}, True),
        ({"env": [{"name": "A", "value": "1"}]}, True),
    ],
)
def test_the_revision_changes_only_when_pods_must_be_replaced(change, rolls):
    assert (plan(**SERVICE).revision != plan(**SERVICE | change).revision) is rolls


def test_a_service_gets_a_service_that_selects_every_replica():
    planned = plan(**SERVICE, ports=[{"port": 80, "targetPort": 8000, "name": "http"}, "9090"])
    (service,) = render_shared(planned, IDENTITY)
    assert service["metadata"]["name"] == "train"
    assert [(p["name"], p["port"], p["targetPort"]) for p in service["spec"]["ports"]] == [
        ("http", 80, 8000),
        ("tcp-9090", 9090, 9090),
    ]
    selector = service["spec"]["selector"]
    assert labels.ATTEMPT not in selector
    assert selector.items() <= template(planned)["metadata"]["labels"].items()
    assert [port["containerPort"] for port in main(planned)["ports"]] == [8000, 9090]
    assert render_shared(plan(**SERVICE), IDENTITY) == []


def test_an_inline_deployment_gives_its_replicas_and_its_ports():
    deployment = inline({"ports": [{"containerPort": 8000}]})
    deployment["spec"]["replicas"] = 4
    assert plan(deployment=deployment).gangs == 4
    assert plan(deployment=deployment, replicas=2).gangs == 2
    assert [port["port"] for port in plan(deployment=deployment).ports] == [8000]


@pytest.mark.parametrize("spec", [{"type": "service", "ports": [80]}, {"framework": "torch"}, RAY])
def test_a_name_that_no_service_can_have_is_refused(spec):
    assert list(refusals(plan, metadata={"name": "7b"}, **spec)) == ["metadata.name"]
    assert plan(metadata={"name": "7b"})


def groups(cluster):
    return cluster["headGroupSpec"], *cluster["workerGroupSpecs"]


def test_a_ray_job_is_one_gang_whose_head_has_no_gpus():
    resources = {"limits": {NVIDIA: 7, "memory": "100Gi", "cpu": 50}}
    planned = plan(**RAY, gpus=14, resources=resources)
    spec = controller(planned)["spec"]
    head, workers = groups(spec["rayClusterSpec"])
    head_container = head["template"]["spec"]["containers"][0]
    assert head_container["resources"]["limits"] == {"cpu": "2", "memory": "16Gi"}
    assert environment(head_container)["NUM_GPUS"] == "14"
    assert head["rayStartParams"] == {"dashboard-host": "0.0.0.0", "num-gpus": "0"}
    assert workers["groupName"] == "default-worker-group"
    assert workers["replicas"] == workers["minReplicas"] == workers["maxReplicas"] == 2
    assert workers["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] == "200Gi"
    assert spec["entrypoint"] == "python main.py"
    assert spec["shutdownAfterJobFinishes"] and spec["backoffLimit"] == 0

    demand = [(p.name, p.count, p.gpus, p.anywhere) for p in planned.demand.pod_sets]
    assert demand == [("head", 1, 0, True), ("default-worker-group", 2, 7, False)]
    for group, pods in zip((head, workers), planned.demand.pod_sets, strict=True):
        assert group["template"]["metadata"]["labels"][labels.POD_SET] == pods.name
        assert group["template"]["spec"]["schedulingGates"]
    submitter = spec["submitterPodTemplate"]
    assert submitter["metadata"]["labels"][labels.POD_SET] == "submitter"
    assert "schedulingGates" not in submitter["spec"]


PROGRAMS = {
    "one command": ({"entrypoint": "echo a \\\n  --b=c"}, "a --b=c\n"),
    "several": ({"entrypoint": 'cd /usr && pwd\necho "a  b" | cat # c'}, "/usr\na  b\n"),
    "variables": ({"entrypoint": "A=1; echo $A '$A' $NUM_GPUS $(echo %41)"}, "1 $A 8 %41\n"),
    "a shebang": ({"entrypoint": "#!/usr/bin/env bash\n[[ a ]] && echo é"}, "é\n"),
    "a command": ({"command": ["printf", "%s|", AWKWARD, "", "*"]}, f"{AWKWARD}||*|"),
}


@pytest.mark.parametrize(("spec", "output"), PROGRAMS.values(), ids=PROGRAMS)
def test_ray_runs_the_whole_program_as_it_was_written(spec, output, tmp_path):
    def shell(script, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        options = {"env": {"PATH": path, **variables}, "cwd": tmp_path, "encoding": "utf-8"}
        return subprocess.check_output(["/bin/sh", "-c", script], **options)

    entrypoint = expand(controller(plan(framework="ray", **spec))["spec"]["entrypoint"], {})
    # As KubeRay hands it to `ray job submit`, and as that hands it to the cluster.
    words = shell(f"if true ; then printf '%s\\0' {entrypoint} ; fi").split("\0")[:-1]
    assert shell(subprocess.list2cmdline(words), NUM_GPUS="8") == output


def test_ray_with_requests_alone_gets_limits():
    planned = plan(**RAY, resources={"requests": {"cpu": 1, "memory": "64Gi"}})
    workers = planned.groups[1].template["spec"]["containers"][0]
    assert workers["resources"]["limits"] == {"cpu": "2", "memory": "64Gi"}


def test_the_heads_default_memory_keeps_the_gang_within_the_queues_cap():
    capped = facts(queue={"limits": {"memory": "4Gi"}})
    planned = plan(capped, **SERVE, resources={"limits": {"memory": "1Gi"}})
    assert [pods.requests["memory"] for pods in planned.demand.pod_sets] == [3 * GIB, GIB]


def test_a_ray_service_never_starts_a_second_cluster():
    planned = plan(**SERVE, replicas=2)
    spec = controller(planned)["spec"]
    assert planned.gangs == 1
    assert spec["upgradeStrategy"] == {"type": "None"}
    assert spec["serveConfigV2"] == "applications: []"
    assert render_shared(planned, IDENTITY)[0]["spec"]["ports"][0]["port"] == 8000


def test_every_group_of_an_inline_ray_cluster_is_counted():
    def group(name, replicas, gpus):
        body = inline({"resources": {"limits": {AMD: gpus}}})["spec"]
        return {"groupName": name, "replicas": replicas, **body}

    cluster = {
        "rayVersion": "2.46.0",
        "headGroupSpec": inline({"resources": {"limits": {AMD: 1}}})["spec"],
        "workerGroupSpecs": [group("large", 1, 8), group("small", 3, 2), group("none", 0, 1)],
    }
    ray_job = {"spec": {"entrypoint": "run", "backoffLimit": 2, "rayClusterSpec": cluster}}
    planned = plan(rayJob=ray_job)
    assert (planned.gpus, planned.retries) == (15, 2)
    assert controller(planned)["spec"]["rayClusterSpec"]["rayVersion"] == "2.46.0"
    assert "several worker groups" in refusals(plan, rayJob=ray_job, replicas=2)["spec.replicas"]


def test_the_default_ray_image_gets_the_gpus_that_it_can_use():
    assert plan(**RAY, image="", gpus=1).demand.pod_sets[1].vendor == "amd"
    planned = plan(facts(nodes(1)), **RAY, image="", gpus=1)
    assert planned.demand.pod_sets[1].vendor == ""
    assert "is for AMD GPUs" in planned.warnings[0]


def test_ray_is_refused_without_kuberay():
    assert "KubeRay" in refusals(plan, facts(has_operator=False), **RAY)["spec.framework"]


def test_gpus_in_resources_get_a_worker_beside_an_inline_head():
    ray_job = {"spec": {"rayClusterSpec": {"headGroupSpec": inline()["spec"]}}}
    planned = plan(**RAY, rayJob=ray_job, resources={"limits": {NVIDIA: 2}})
    assert [(pods.count, pods.gpus) for pods in planned.demand.pod_sets] == [(1, 0), (1, 2)]
