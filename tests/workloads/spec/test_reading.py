import pytest

from controlplane.foundation.documents import read_document
from tests.workloads.render.support import (
    EXAMPLES,
    documents_in,
    facts,
    inline,
    nodes,
    plan_of,
    refusals,
    workload,
    workloads_in,
)
from workloads.spec import read_workload


def spec_of(document):
    return read_workload(document)[0].spec


def download(**sources):
    return {"storage": {"data": {"storageSize": "1Gi", "download": sources}}}


def git(**fields):
    return download(git=[{"repository": "https://example.com/a.git", **fields}])


def kaiwo(kind="KaiwoJob", **spec):
    return {**workload(**spec), "apiVersion": "kaiwo.silogen.ai/v1alpha1", "kind": kind}


def batch_job(body, **metadata):
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", **metadata}, **body}


GIT = "spec.storage.data.download.git[0]"
POD = "spec.job.spec.template.spec"
SECRET = {"secretName": "s", "secretKey": "k"}
BAD = {
    "no image": ({"image": None}, "spec.image"),
    "a blank inline image": ({"image": "", "job": inline()}, f"{POD}.containers[0].image"),
    "a quantity": ({"resources": {"limits": {"memory": "16GB"}}}, "spec.resources.limits.memory"),
    "a negative one": ({"shmSize": "-1Gi"}, "spec.shmSize"),
    "a storage size": (
        {"storage": {"data": {"storageSize": "0"}}},
        "spec.storage.data.storageSize",
    ),
    "a request above its limit": (
        {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": "1500m"}}},
        "spec.resources.requests.cpu",
    ),
    "half a device": (
        {"resources": {"limits": {"nvidia.com/gpu": 0.5}}},
        "spec.resources.limits.nvidia.com/gpu",
    ),
    "a duration": ({"duration": "2 hours"}, "spec.duration"),
    "a name": ({"metadata": {"name": "My_Job"}}, "metadata.name"),
    "a variable's name": ({"env": [{"name": "A=B"}]}, "spec.env[0].name"),
    "a label": ({"podTemplateSpecLabels": {"a": "b c"}}, "spec.podTemplateSpecLabels.a"),
    "a target above the volume": (git(targetPath="a/../../b"), f"{GIT}.targetPath"),
    "an absolute target": (git(targetPath="/etc"), f"{GIT}.targetPath"),
    "a path above the repository": (git(path=".."), f"{GIT}.path"),
    "a bucket's target": (
        download(s3=[{"buckets": [{"name": "b", "files": [{"path": "a", "targetPath": "../a"}]}]}]),
        "spec.storage.data.download.s3[0].buckets[0].files[0].targetPath",
    ),
    "half a key pair": (
        download(s3=[{"accessKeyId": SECRET, "buckets": [{"name": "b", "folders": [{}]}]}]),
        "spec.storage.data.download.s3[0].secretKey",
    ),
    "a token in a URL": (git(repository="https://me:token@example.com/a"), f"{GIT}.repository"),
    "an SSH address": (git(repository="git@example.com:a/b.git"), f"{GIT}.repository"),
    "a commit that is an option": (git(commit="--orphan"), f"{GIT}.commit"),
    "two programs": ({"entrypoint": "a", "command": ["b"]}, "spec.command"),
    "two priorities": ({"priority": 1, "priorityClass": "high"}, "spec.priorityClass"),
    "a job of no replicas": ({"replicas": 0}, "spec.replicas"),
    "a torch service": ({"type": "service", "framework": "torch"}, "spec.framework"),
    "MPI with nothing to run": ({"framework": "mpi"}, "spec.entrypoint"),
    "a Ray service with no config": ({"type": "service", "ray": True}, "spec.serveConfigV2"),
    "a config that is not YAML": (
        {"type": "service", "ray": True, "serveConfigV2": "a: ["},
        "spec.serveConfigV2",
    ),
    "a Job in a service": ({"type": "service", "job": inline()}, "spec.job"),
    "ray and another framework": ({"ray": True, "framework": "torch"}, "spec.ray"),
    "a port twice": ({"ports": [80, 80]}, "spec.ports[1].port"),
    "a container twice": ({"job": inline({}, {"name": "c0"})}, f"{POD}.containers[1].name"),
    "a typo deep inside": ({"job": inline({"comand": []})}, f"{POD}.containers[0].comand"),
    "a spread that placement would ignore": (
        {"job": inline(topologySpreadConstraints=[{"maxSkew": 1}])},
        f"{POD}.topologySpreadConstraints",
    ),
    "a script that Linux would not start": ({"entrypoint": "x" * 2**17}, "spec.entrypoint"),
}


@pytest.mark.parametrize(("spec", "path"), BAD.values(), ids=BAD)
def test_bad_input_is_refused_by_field(spec, path):
    assert list(refusals(read_workload, workload(**spec))) == [path]


def test_every_error_is_reported_at_once_and_none_is_made_up():
    spec = {"gpus": -1, "duration": "soon", "replcas": 2, "priority": 1, "priorityClass": "a"}
    found = refusals(read_workload, {"metadata": {"name": "-"}, "spec": spec})
    assert found.keys() == {
        *("metadata.name", "spec.gpus", "spec.duration", "spec.replcas"),
        *("spec.image", "spec.priorityClass"),
    }
    assert "'replicas'" in found["spec.replcas"]
    misspelt = {"metadata": {"name": "a"}, "spec": {"imgae": "a"}}
    assert list(refusals(read_workload, misspelt)) == ["spec.imgae"]


@pytest.mark.parametrize(
    ("document", "path"),
    [
        ([], ""),
        ({"kind": "Pod"}, "kind"),
        ({"kind": "Job", "apiVersion": "batch/v2"}, "apiVersion"),
        ({**kaiwo(), "spec": "text"}, "spec"),
        ({**workload(), "metadata": []}, "metadata"),
    ],
)
def test_a_document_of_the_wrong_shape(document, path):
    assert list(refusals(read_workload, document)) == [path]


def test_a_file_as_people_write_it_reads_like_a_clean_one():
    text = """
    kind: workload
    metadata: {name: a}
    spec:
      type: Service
      gpuVendor: NVIDIA
      gpus: "8"
      image: img
      command: [sleep, 010]
      mounts:
      env: [{name: A, value: 1.10}, {name: B, value: no}, {name: C, value: true}]
      tolerations: [{key: a, operator: exists}]
    """
    env = [{"name": n, "value": v} for n, v in (("A", "1.10"), ("B", "no"), ("C", "true"))]
    clean = workload(type="service", gpuVendor="nvidia", gpus=8, command=["sleep", "010"], env=env)
    clean["spec"]["tolerations"] = [{"key": "a", "operator": "Exists"}]
    assert spec_of(read_document(text).data) == spec_of(clean)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_an_example_has_no_warnings_and_its_stored_spec_can_be_applied_again(path):
    for document in workloads_in(path):
        if document["kind"] != "ResourceProfile":
            manifest, warnings = read_workload(document)
            assert warnings == []
            assert spec_of(workload() | {"spec": manifest.spec.dump()}) == manifest.spec


def test_kaiwos_own_defaults_mean_nothing_was_said():
    filled_in = {"gpusPerReplica": 0, "replicas": 1, "ray": False, "priorityClass": ""}
    assert spec_of(kaiwo(gpus=16, **filled_in)) == spec_of(workload(gpus=16))
    assert spec_of(kaiwo("KaiwoService")).is_service


def test_a_kaiwo_job_needs_neither_amd_nodes_nor_a_queue_named_kaiwo():
    manifest, _ = read_workload(kaiwo(gpus=1))
    assert manifest.queue_choices() == ["kaiwo", "default"]
    assert manifest.queue_choices("shared")[0] == "shared"
    assert read_workload(kaiwo(clusterQueue="a"))[0].queue_choices() == ["a"]
    assert read_workload(workload())[0].queue_choices() == ["default"]
    planned = plan_of(kaiwo(gpus=1), facts(nodes(1)))
    assert (planned.demand.pod_sets[0].vendor, planned.warnings) == ("", ())
    assert "Kaiwo assumes amd" in plan_of(kaiwo(gpus=1)).warnings[0]


KAIWO_SIZES = {
    "job-basic": ("Job", 1, 0),
    "job-gpu-models-inline": ("Job", 1, 1),
    "job-idle-preemption": ("Job", 1, 1),
    "job-s3-private": ("Job", 1, 0),
    "rayjob-14-gpus": ("RayJob", 2, 14),
    "rayjob-git-hf": ("RayJob", 1, 4),
    "rayservice-priority": ("RayService", 1, 0),
    "service-duration": ("Deployment", 1, 1),
    "service-inline-deployment": ("Deployment", 1, 0),
}


@pytest.mark.parametrize(("name", "expected"), KAIWO_SIZES.items(), ids=KAIWO_SIZES)
def test_kaiwos_own_manifests(shared_data, name, expected):
    (document,) = documents_in(shared_data / "manifests" / "kaiwo" / f"{name}.yaml")
    planned = plan_of(document)
    assert (planned.controller, planned.replicas, planned.gpus) == expected


def test_a_plain_job_as_a_cluster_stores_it():
    marks = {"batch.kubernetes.io/controller-uid": "1", "job-name": "j"}
    topology = {"kueue.x-k8s.io/podset-required-topology": "example.com/rack"}
    body = inline(
        {"image": "img", "resources": {"limits": {"nvidia.com/gpu": "2"}}},
        metadata={"labels": marks, "annotations": topology, "creationTimestamp": None},
        restartPolicy="Never",
        schedulerName="default-scheduler",
        securityContext={},
    )
    body["spec"] |= {"parallelism": 3, "completions": 3, "backoffLimit": 6, "suspend": False}
    body["spec"] |= {"selector": {"matchLabels": marks}, "manualSelector": False}
    labels = {"kueue.x-k8s.io/queue-name": "research", "kueue.x-k8s.io/priority-class": "high"}
    document = batch_job({**body, "status": {"active": 3}}, labels=labels, uid="1")
    manifest, warnings = read_workload(document)
    assert (manifest.spec.queue, manifest.spec.priority_class, warnings) == ("research", "high", [])
    planned = plan_of(document)
    assert (planned.gpus, planned.retries, planned.demand.required_level) == (
        6,
        6,
        "example.com/rack",
    )
    assert planned.groups[0].template["metadata"]["labels"] == {}


def test_errors_point_into_the_users_own_document():
    body = inline({"image": "img"}, hostPID=True)
    assert list(refusals(plan_of, batch_job(body))) == ["spec.template.spec.hostPID"]
    body["spec"] |= {"completions": 5, "parallelism": 2}
    assert list(refusals(read_workload, batch_job(body))) == ["spec.completions"]
    assert list(refusals(read_workload, kaiwo(clusterQueue="A"))) == ["spec.clusterQueue"]
    ray = kaiwo(ray=True, entrypoint="x")
    assert list(refusals(plan_of, ray, facts(has_operator=False))) == ["spec.ray"]


def test_what_cannot_be_honoured_is_warned_of_by_name():
    job = inline(restartPolicy="OnFailure", schedulerName="kaiwo-scheduler")
    job["spec"] |= {"ttlSecondsAfterFinished": 0, "suspend": True}
    document = kaiwo(
        metadata={"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "5"}},
        user="a@b.com",
        job=job,
        entrypoint="train --gpus $(NUM_GPUS) --at $(date)",
        storage={"storageEnabled": False, "data": {"storageSize": "1Gi"}},
    )
    assert {warning.split()[0] for warning in read_workload(document)[1]} == {
        *("spec.user", "spec.entrypoint", "spec.storage.storageEnabled"),
        *("spec.job.spec.suspend", "spec.job.spec.ttlSecondsAfterFinished"),
        *(f"{POD}.restartPolicy", f"{POD}.schedulerName"),
        "metadata.labels.kueue.x-k8s.io/max-exec-time-seconds",
    }


def test_the_ports_of_a_ray_job_are_warned_of():
    (warning,) = read_workload(workload(framework="ray", entrypoint="x", ports=[80]))[1]
    assert warning.startswith("spec.ports is not used")


def cloning(url):
    download = {"git": [{"repository": url}]}
    return workload(storage={"data": {"storageSize": "1Gi", "download": download}})


@pytest.mark.parametrize("url", ["me:hunter2@git.example/r", "https://me:hunter2/x@git.example/r"])
def test_a_password_is_kept_out_of_a_url_however_it_is_written(url):
    (message,) = refusals(read_workload, cloning(url)).values()
    assert "Keep credentials out" in message and "hunter2" not in message


@pytest.mark.parametrize("url", ["https://git.example/r@1", "https://git.example:8443/r@1"])
def test_an_at_sign_in_a_urls_path_is_no_password(url):
    manifest, _ = read_workload(cloning(url))
    assert manifest.spec.storage.data.download.git[0].repository == url
