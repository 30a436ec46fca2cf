import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.cluster import labels
from scheduling.pod_templates import required_terms
from tests.workloads.render.support import (
    AWKWARD,
    IDENTITY,
    as_process,
    controller,
    environment,
    facts,
    inline,
    main,
    plan,
    pod,
    refusals,
    slots_on,
    template,
)
from workloads.render import Identity, Plan, render_volumes
from workloads.render.naming import attempt_name, download_name

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def affinity(*keys):
    terms = [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in keys]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def mounts(container):
    return {each["mountPath"]: each for each in container["volumeMounts"]}


def volume_at(rendered, path):
    name = mounts(rendered["containers"][0])[path]["name"]
    return next(each for each in rendered["volumes"] if each["name"] == name)


ENTRYPOINTS = {
    "trimmed": ("\n  echo ok  \n", "ok"),
    "continued lines": ("echo o\\\nk", "o k"),
    "Windows line ends": ("#!/bin/sh\r\necho a \\\r\nb\r\n", "a b"),
    "env in the shebang": ("#!/usr/bin/env bash\nwords=(a ok); echo ${words[1]}", "ok"),
    "options in the shebang": ("#!/usr/bin/env -S bash -eu\necho $-| tr -cd eu", "eu"),
    "Python": ("#!/usr/bin/env python3\nprint('o\\\nk')", "ok"),
    "Perl": ("#!/usr/bin/perl\nprint 'ok'", "ok"),
    "the shell's own $$": ("[ $$ -gt 0 ] && echo $(echo $NUM_REPLICAS)", "1"),
}


@pytest.mark.parametrize(("entrypoint", "output"), ENTRYPOINTS.values(), ids=ENTRYPOINTS)
def test_an_entrypoint_runs(entrypoint, output):
    process = as_process(main(plan(entrypoint=entrypoint)))
    assert subprocess.check_output(**process, text=True).strip() == output


pieces = ["$", "$$", "(", ")", "$(A)", "$(b)", "$(NUM_GPUS)", "$(date)", "A", "b", " ", "\n"]


@given(st.lists(st.sampled_from([*pieces, AWKWARD]), max_size=8).map("".join))
def test_commands_and_values_reach_the_container_as_they_were_written(text):
    env = [{"name": "A", "value": "1"}, {"name": "b", "value": "2"}, {"name": "C", "value": text}]
    process = as_process(main(plan(command=["echo", text], env=env)))
    assert process["args"][3:] == ["cellwright", "echo", text]
    assert process["env"]["C"] == text


def test_an_inline_container_keeps_kubernetes_own_expansion():
    container = {"command": ["echo"], "args": ["$(NUM_GPUS)"]}
    assert as_process(main(plan(job=inline(container), gpus=2)))["args"] == ["echo", "2"]


def test_an_entrypoint_replaces_the_inline_command_and_arguments():
    container = main(plan(job=inline({"command": ["a"], "args": ["b"]}), entrypoint="c"))
    assert as_process(container)["args"][4:] == ["/bin/sh", "-c", "c"]


def test_pods_need_neither_a_scheduler_nor_node_labels_of_ours():
    rendered = pod(plan(gpus=1, gpuModels=["h100"]))
    assert not rendered.keys() & {"schedulerName", "affinity", "nodeSelector"}
    given = facts(settings={"scheduling": {"kubeSchedulerName": "packer"}})
    assert pod(plan(given))["schedulerName"] == "packer"


def test_gpu_pods_tolerate_kaiwos_taint_if_nodes_get_it():
    tainting = facts(settings={"nodes": {"addTaintsToGpuNodes": True}})
    wanted = {"key": "kaiwo.silogen.ai/gpu", "operator": "Exists", "effect": "NoSchedule"}
    assert wanted in pod(plan(tainting, gpus=1))["tolerations"]
    assert wanted not in pod(plan(gpus=1))["tolerations"]
    assert "tolerations" not in pod(plan(tainting))


def test_all_containers_get_the_environment_and_the_mounts():
    job = inline({}, {"image": "own"}, initContainers=[{"name": "init"}])
    rendered = pod(
        plan(
            job=job,
            env=[{"name": "A", "value": 1}],
            imagePullSecrets=["registry", {"name": "mirror"}],
            secretVolumes=[{"secretName": "s", "mountPath": "/s"}],
            storage={"huggingFace": {"storageSize": "1Gi"}},
        )
    )
    containers = [*rendered["containers"], *rendered["initContainers"]]
    assert [each["image"] for each in containers] == ["img", "own", "img"]
    assert rendered["imagePullSecrets"] == [{"name": "registry"}, {"name": "mirror"}]
    for container in containers:
        assert environment(container).items() >= {"A": "1", "HF_HOME": "/hf_cache"}.items()
        assert mounts(container).keys() == {"/s", "/hf_cache"}


def test_only_the_named_key_of_a_secret_is_mounted():
    secret = {"secretName": "s", "key": "k", "subPath": "f", "mountPath": "/etc/f"}
    rendered = pod(plan(secretVolumes=[secret]))
    assert volume_at(rendered, "/etc/f")["secret"]["items"] == [{"key": "k", "path": "f"}]
    assert mounts(rendered["containers"][0])["/etc/f"]["subPath"] == "f"


def test_the_users_affinity_is_merged_and_every_term_is_pinned():
    planned = plan(job=inline(affinity=affinity("a", "b")), affinity=affinity("c"))
    terms = required_terms(pod(planned, slots_on("node-1")))
    assert [[each["key"] for each in t["matchExpressions"]] for t in terms] == [
        ["a", "c"],
        ["b", "c"],
    ]
    assert [term["matchFields"][0]["values"] for term in terms] == [["node-1"], ["node-1"]]
    assert len(planned.demand.pod_sets[0].affinity) == 2


def test_only_a_job_of_one_pod_is_born_without_a_gate():
    gate = [{"name": labels.GATE}]
    assert "schedulingGates" not in pod(plan(), slots_on("a"))
    assert pod(plan(replicas=2), slots_on("a", "a"))["schedulingGates"] == gate
    assert pod(plan(type="service"), slots_on("a"))["schedulingGates"] == gate


def test_labels_and_annotations_reach_the_pods():
    metadata = {
        "labels": {"team": "a", "tier": "a", "kaiwo.silogen.ai/user": "forged", "job-name": "old"},
        "annotations": {"note": "n", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
    }
    planned = plan(
        metadata=metadata,
        job=inline(metadata={"labels": {"tier": "own"}}),
        podTemplateSpecLabels={"extra": "x"},
        requiredTopologyLabel="example.com/rack",
    )
    marks = template(planned)["metadata"]
    assert marks["labels"] == {
        "team": "a",
        "tier": "own",
        "extra": "x",
        "kaiwo.silogen.ai/user": "a-b.com",
        "kaiwo.silogen.ai/name": "train",
        "kaiwo.silogen.ai/type": "job",
        "kaiwo.silogen.ai/run-id": IDENTITY.uid,
        labels.WORKLOAD: IDENTITY.uid,
        labels.INSTALLATION: "inst",
        labels.ATTEMPT: "1",
        labels.POD_SET: "workers",
    }
    assert marks["annotations"] == {
        "note": "n",
        "kubectl.kubernetes.io/default-container": "c0",
        "cellwright/containers": "c0",
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "kueue.x-k8s.io/podset-required-topology": "example.com/rack",
    }


QUEUE = {
    "defaults": {
        "mounts": [{"claimName": "home", "mountPath": "/home"}],
        "serviceAccount": "team",
        "shmSize": "8Gi",
        "terminationGracePeriod": "2m",
    }
}


def test_a_queues_defaults_apply():
    planned = plan(facts(queue=QUEUE))
    rendered = pod(planned)
    assert rendered["serviceAccountName"] == "team"
    assert rendered["terminationGracePeriodSeconds"] == 120
    assert volume_at(rendered, "/dev/shm")["emptyDir"] == {"medium": "Memory", "sizeLimit": "8Gi"}
    assert planned.mounted_claims("train") == ["home"]


def test_a_queues_defaults_give_way_to_the_workloads_own():
    own = [{"claimName": "mine", "mountPath": "/home/"}]
    planned = plan(facts(queue=QUEUE), mounts=own, shmSize="1Mi", terminationGracePeriod="0s")
    assert planned.mounted_claims("train") == ["mine"]
    assert pod(planned)["terminationGracePeriodSeconds"] == 0
    assert volume_at(pod(planned), "/dev/shm")["emptyDir"]["sizeLimit"] == "1Mi"


def test_a_claim_that_is_mounted_twice_is_one_volume():
    own = [{"claimName": "c", "mountPath": f"/{each}", "subPath": each} for each in "ab"]
    own.append({"claimName": "train-data", "mountPath": "/again"})
    rendered = pod(plan(mounts=own, storage={"data": {"storageSize": "1Gi"}}))
    assert volume_at(rendered, "/a") is volume_at(rendered, "/b")
    assert volume_at(rendered, "/again") is volume_at(rendered, "/workload")


CLASHES = {
    "a hook that outlasts the grace": (
        {
            "terminationGracePeriod": "3s",
            "job": inline({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}),
        },
        "spec.job.spec.template.spec.containers[0].lifecycle.preStop.sleep.seconds",
    ),
    "huge pages alone": (
        {"job": inline({}, {"resources": {"limits": {"hugepages-2Mi": "2Mi"}}})},
        "spec.job.spec.template.spec.containers[1].resources",
    ),
    "a hostfile too long": (
        {"framework": "mpi", "entrypoint": "x", "replicas": 2001},
        "spec.replicas",
    ),
    "more than Kubernetes stores": (
        {"job": inline(*[{}] * 12), "env": [{"name": "A", "value": "x" * 100_000}]},
        "spec",
    ),
    "one path twice": (
        {
            "storage": {
                "data": {"storageSize": "1"},
                "huggingFace": {"storageSize": "1", "mountPath": "/workload"},
            }
        },
        "spec.storage.huggingFace.mountPath",
    ),
    "one name twice": (
        {"secretVolumes": [{"name": "n", "secretName": "s", "mountPath": p} for p in ("/a", "/b")]},
        "spec.secretVolumes[1]",
    ),
    "a path of ours": (
        {"mounts": [{"claimName": "c", "mountPath": "/run/cellwright/mpi"}]},
        "spec.mounts[0].mountPath",
    ),
    "no such volume": (
        {"job": inline({"volumeMounts": [{"name": "v", "mountPath": "/v"}]})},
        "spec.job.spec.template.spec.containers[0].volumeMounts[0].name",
    ),
    "a volume for one pod": (
        {
            "replicas": 2,
            "storage": {"accessMode": "ReadWriteOncePod", "data": {"storageSize": "1"}},
        },
        "spec.storage.accessMode",
    ),
}


@pytest.mark.parametrize(("spec", "path"), CLASHES.values(), ids=CLASHES)
def test_pods_that_could_not_work_are_refused(spec, path):
    assert list(refusals(plan, **spec)) == [path]


def test_the_hugging_face_volume_is_made_without_repositories_and_with_the_default_class():
    planned = plan(storage={"storageClassName": "", "huggingFace": {"storageSize": "5Gi"}})
    (claim,) = render_volumes(planned, IDENTITY)
    assert claim["metadata"]["name"] == "train-hf"
    assert claim["spec"] == {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "5Gi"}},
    }
    assert "ownerReferences" not in claim["metadata"]  # nothing takes the data with it
    assert volume_at(pod(planned), "/hf_cache")["persistentVolumeClaim"] == {
        "claimName": "train-hf"
    }
    assert planned.download is None


def test_the_storage_settings_are_read():
    given = facts(
        settings={"storage": {"defaultStorageClass": "nfs", "defaultDataMountPath": "/d"}}
    )
    planned = plan(given, storage={"data": {"storageSize": "1Gi"}})
    assert render_volumes(planned, IDENTITY)[0]["spec"]["storageClassName"] == "nfs"
    assert "/d" in mounts(main(planned))


def test_storage_that_is_turned_off_makes_nothing():
    assert not plan(storage={"storageEnabled": False, "data": {"storageSize": "1Gi"}}).volumes


def test_a_long_name_is_cut_to_leave_room_for_the_attempt():
    identity = Identity("n" * 63, "default", IDENTITY.uid, "inst")
    assert controller(plan())["metadata"]["name"] == "train-0a1b2c3d-1"
    assert attempt_name(plan(), identity, 120) == "n" * 45 + "-0a1b2c3d-120"
    assert len(attempt_name(plan(framework="ray", entrypoint="x"), identity, 1)) == 47
    assert len(download_name(identity)) == 58


def test_a_stored_plan_renders_the_same():
    planned = plan(gpus=16, framework="torch", affinity=affinity("a"), duration="1h")
    stored = Plan.load(json.loads(json.dumps(planned.dump(), sort_keys=True)))
    assert stored == planned
    assert controller(stored) == controller(planned)


def test_the_demand_carries_the_scheduling_fields():
    spec = {"priority": 7, "requiredTopologyLabel": "rack", "multiZone": True, "pinnedCell": "r1"}
    demand = plan(queue="research", **spec).demand
    assert (demand.queue, demand.priority, demand.required_level) == ("research", 7, "rack")
    assert (demand.one_zone, demand.pinned) == (False, "r1")


@pytest.mark.parametrize(
    ("queue", "spec", "expected"),
    [
        ({}, {}, True),
        ({}, {"borrow": False}, False),
        ({"borrow": False}, {}, False),
        ({}, {"type": "service"}, False),
        ({}, {"type": "service", "borrow": True}, True),
        ({}, {"type": "service", "priority": -1}, True),
    ],
)
def test_the_borrow_flag_reaches_the_engine(queue, spec, expected):
    assert plan(facts(queue=queue), **spec).demand.borrow is expected


def test_only_the_container_that_mounts_its_own_shared_memory_goes_without_ours():
    own = {"volumeMounts": [{"name": "own", "mountPath": "/dev/shm"}]}
    volumes = [{"name": "own", "emptyDir": {}}]
    containers = pod(plan(framework="torch", job=inline({}, own, volumes=volumes)))["containers"]
    assert [[m["name"] for m in each["volumeMounts"]] for each in containers] == [["dshm"], ["own"]]
    (warning,) = plan(shmSize="8Gi", job=inline(own, volumes=volumes)).warnings
    assert warning.startswith("spec.shmSize is not used")
