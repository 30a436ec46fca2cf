import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from certification.models import Certification, Definition
from certification.states import Outcome
from controlplane.accounts.models import User
from controlplane.cluster.installation import update_settings
from tests.certification.bench import ALL_REDUCE, FAST, LOOPBACK, document, end
from tests.certification.samples import NCCL, measured

NVIDIA = """
apiVersion: nvcre.nvidia.com/v1alpha1
kind: WorkloadRun
metadata: {name: mine, namespace: tests}
spec:
  image: example/train:1
  numNodes: 2
  framework: {torch: {module: train, args: [--steps, 10]}}
  config: {inline: {model.yaml: "size: 8b"}}
  goodputMeasurement: {logProfileRef: my-trainer, sampleInterval: 30s}
  checkpoint: {storageSize: 500Gi, maxRestarts: 2}
  thresholds: {goodputRatio: value >= 0.9}
  gangScheduler: {schedulerName: kai-scheduler}
---
apiVersion: nvcre.nvidia.com/v1alpha1
kind: LogProfile
metadata: {name: my-trainer}
spec:
  timestamp: {layout: "2006-01-02 15:04:05"}
  workerStrategy: {type: Multi, lifecyclePod: first, trainingStepPod: last}
  patterns:
    trainingStep: {regex: 'step (?P<globalStep>\\d+)', example: step 7}
---
apiVersion: cre.nvidia.com/v1alpha1
kind: Certification
metadata: {name: theirs}
spec:
  target: {matchExpressions: [{key: retired, operator: DoesNotExist}]}
  enableMNNVL: false
  imagePullSecrets: [{name: ngc}]
  categories:
  - {domain: communication, variant: nccl-all-reduce, options: {maxBytes: 32G}}
  - {domain: training, variant: nemotron5-8b, options: {enableCheckpoint: true}}
"""
OWN_CATEGORY = {
    "domain": "storage",
    "variant": "fio",
    "jobTemplate": {"image": "fio", "command": ["fio", "--size={{maxBytes}}"]},
    "defaults": {"maxBytes": "1G"},
}


def as_list(text):
    return {"apiVersion": "v1", "kind": "List", "items": list(yaml.safe_load_all(text))}


def test_nvidias_manifests_are_accepted_and_a_reply_can_be_applied_again(bench):
    bench.add_nodes(2)
    items = bench.api.post("apply/", as_list(NVIDIA)).json()["items"]
    assert [item["result"] for item in items] == ["created"] * 3
    assert "gangScheduler" in items[0]["warnings"][0]

    for item in items:
        assert bench.api.post("apply/", item["object"]).json()["items"][0]["result"] == "unchanged"
    assert [run["metadata"]["name"] for run in bench.api.items("workload-runs/")] == ["mine"]


def test_a_dry_run_renders_and_stores_nothing(bench):
    bench.add_nodes(2)
    items = bench.api.post("apply/", as_list(NVIDIA), dryRun="true").json()["items"]
    *dependencies, workload = items[0]["rendered"]
    assert workload["spec"]["command"] == [
        "torchrun",
        "--nproc-per-node=8",
        "-m",
        "train",
        "--steps",
        "10",
    ]
    assert [obj["kind"] for obj in dependencies] == ["PersistentVolumeClaim", "ConfigMap"]
    assert not Certification.objects.exists()


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"target": {"nodeSelector": {"no": "such"}}}, "spec.target"),
        ({"target": {"nodeNames": ["n0", "typo"]}}, "spec.target.nodeNames"),
        ({"topologyKey": "rack"}, "spec.categories[0]"),
        ({"image": "not an image"}, "spec.categories[0]"),
    ],
)
def test_what_could_never_run_is_refused(bench, spec, path):
    bench.add_nodes(2)
    reply = bench.api.post("certifications/", document(ALL_REDUCE, **spec))
    assert (reply.status_code, reply.json()["errors"][0]["path"]) == (400, path)


def test_a_spec_cannot_change_and_a_finished_name_can_be_used_again(bench):
    bench.add_nodes(1)
    run = bench.start(LOOPBACK, name="a")
    assert bench.api.post("certifications/", document(LOOPBACK, name="a")).status_code == 200
    assert bench.api.post("certifications/", document(ALL_REDUCE, name="a")).status_code == 409
    assert bench.api.delete(f"certifications/{run.uid}/").status_code == 409
    bench.finish()
    assert bench.start(ALL_REDUCE, name="a") != run
    assert bench.api.delete(f"certifications/{run.uid}/").status_code == 204
    assert len(bench.api.items("node-results/", node="n0")) == 1


def test_observe_mode_runs_nothing(bench):
    update_settings({"mode": "observe"}, actor=None)
    assert bench.api.post("certifications/", document(LOOPBACK)).status_code == 409


@pytest.fixture
def failed_run(bench):
    bench.add_nodes(2, simulated=True)
    env = [{"name": "KEY", "value": "secret-value"}]
    run = bench.start(LOOPBACK, name="burn", thresholds=FAST, env=env)
    good, bad = bench.step()
    end(good, 400.0, measurement=measured(NCCL).dump())
    log = {"podName": "p", "nodeName": "n1", "exitCode": 1, "tail": "secret-value <b>\x1b[2J"}
    end(bad, None, Outcome.FAILED, finding="", failure_log=log)
    bench.step()
    return run


def test_members_see_results_but_no_secrets_and_start_nothing(failed_run, api_as):
    member, path = api_as("ada"), f"certifications/{failed_run.uid}/"
    for part in ("", "report/", "workflows/"):
        text = member.get(path + part).content.decode()
        assert "n1" in text
        assert "secret-value" not in text
    assert member.post("certifications/", document(LOOPBACK)).status_code == 403
    assert member.post(f"{path}cancel/").status_code == member.delete(path).status_code == 403


def test_text_and_junit_reports(failed_run, api):
    path = f"certifications/{failed_run.uid}/report/"
    text = api.get(path, format="text").content.decode()
    assert text.startswith("Certification burn: FAILED (simulated)")
    assert "400 GB/s bus, 380 at the largest size" in text
    assert "\x1b" not in text

    suites = ElementTree.fromstring(api.get(path, format="junit").content)
    failures = {case.get("name"): case.find("failure") for case in suites.iter("testcase")}
    assert [name for name, failure in failures.items() if failure is not None] == [
        "all nodes",
        "n1",
    ]
    assert (suites.get("tests"), suites.get("failures")) == ("3", "2")


def test_metrics_need_a_token_and_go_with_their_run(failed_run, api):
    bearer = {"Authorization": f"Bearer {api.token}"}

    def samples():
        text = Client().get("/metrics", headers=bearer).content.decode()
        return [s for family in text_string_to_metric_families(text) for s in family.samples]

    def values(name, **labels):
        named = (each for each in samples() if each.name == f"cellwright_{name}")
        return [each.value for each in named if labels.items() <= each.labels.items()]

    assert Client().get("/metrics").status_code == 401
    assert values("certification_status", status="Failed") == [1]
    assert values("nccl_busbw_gbs", message_size_bytes="2048") == [400]
    assert values("topology_failed_nodes", node="n1") == [1]
    api.delete(f"certifications/{failed_run.uid}/")
    assert [each for each in samples() if "certification" in each.labels] == []


def test_an_admin_extends_the_catalogue(bench):
    bench.add_nodes(1)
    body = {"metadata": {"name": "fio"}, "spec": OWN_CATEGORY}
    assert bench.api.post("certification-categories/", body).status_code == 201
    reply = bench.api.post("certifications/", document("storage/fio", maxBytes="2G"), dryRun="true")
    assert reply.json()["rendered"][0]["spec"]["command"] == ["fio", "--size=2G"]

    body["spec"] = {**OWN_CATEGORY, "jobTemplate": {"image": "fio", "command": ["{{maxByte}}"]}}
    refusal = bench.api.post("certification-categories/", body).json()
    assert "Did you mean 'maxBytes'" in refusal["errors"][0]["message"]


@pytest.fixture
def tab(api):
    client = Client()
    client.force_login(User.objects.get(is_superuser=True))
    return client


def test_the_pages_show_the_grid_the_chart_and_the_log_as_text(failed_run, tab):
    page = tab.get(failed_run.get_absolute_url()).content.decode()
    assert page.index('id="node-n1"') < page.index('id="node-n0"')
    assert "Bus bandwidth by message size" in page
    assert "secret-value &lt;b&gt;" in page
    assert "Certification failed" in tab.get("/certifications/").content.decode()


def test_the_form_starts_a_run_or_says_why_not(bench, tab):
    bench.add_nodes(2)
    form = {"categories": [ALL_REDUCE], "scale": "diagnose", "bandwidth": 400, "nodes": "n0, typo"}
    assert "No GPU node is named typo" in tab.post("/certifications/new/", form).content.decode()
    reply = tab.post("/certifications/new/", {**form, "nodes": ""})
    run = Certification.objects.get()
    assert (reply.url, run.spec["thresholds"]) == (run.get_absolute_url(), FAST)

    tab.post(f"{reply.url}cancel/")
    bench.step()
    assert Certification.objects.get().reason == "Cancelled"


def test_the_admin_checks_a_definition_as_apply_does(tab):
    url, form = "/admin/certification/definition/add/", {"kind": "LogProfile", "name": "p"}
    assert "warmupSteps: Must be" in tab.post(url, {**form, "warmupSteps": "few"}).text
    assert tab.post(url, {**form, "warmupSteps": "3"}).status_code == 302
    assert Definition.objects.get().spec["warmupSteps"] == 3


def test_the_manuals_manifests_are_accepted(bench):
    bench.add_nodes(4, labels={"pool": "training"})
    manual = Path(__file__).parents[2] / "docs" / "certification.md"
    blocks = re.findall(r"```yaml\n(apiVersion.*?)```", manual.read_text(), re.DOTALL)
    reply = bench.api.post("apply/", "---\n".join(blocks))
    assert reply.status_code == 201, reply.json()
    assert len(reply.json()["items"]) == len(blocks) == 5
