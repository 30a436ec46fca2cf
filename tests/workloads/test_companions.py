"""Services and ConfigMaps that are applied with a workload."""

import pytest
import yaml
from django.urls import reverse

from controlplane.accounts.models import User
from controlplane.cluster import labels
from tests.support.installation import manifest
from workloads.models import Workload
from workloads.services import cancel_workload


def job(name="tune", config="code"):
    container = {"name": "main", "image": "a", "envFrom": [{"configMapRef": {"name": config}}]}
    spec = {"template": {"spec": {"containers": [container], "subdomain": "ranks"}}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def config_map(name="code", rate="0.1", **metadata):
    metadata = {"name": name, **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"LR": rate}}


def service(**spec):
    spec = {"clusterIP": "None", "selector": {"job-name": "tune"}, **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "ranks"}, "spec": spec}


def apply(api, *documents, **options):
    return api.post("apply/", yaml.safe_dump_all(documents), **options)


def results(reply):
    return [(item["object"]["kind"], item["result"]) for item in reply.json()["items"]]


def test_they_take_their_workloads_result(api):
    documents, kinds = (service(), job(), config_map()), ("Service", "Workload", "ConfigMap")
    assert results(apply(api, *documents)) == [(kind, "created") for kind in kinds]
    assert results(apply(api, *documents)) == [(kind, "unchanged") for kind in kinds]


def test_the_submit_page_takes_them_too(api, client):
    client.force_login(User.objects.get(username="root"))
    text = yaml.safe_dump_all([service(), job(), config_map()])
    assert client.post(reverse("workloads:new"), {"manifest": text}).status_code == 302
    assert len(Workload.objects.get().spec["companions"]) == 2


def test_a_service_selects_only_its_owners_pods(api):
    reply = apply(api, job(), service(), dryRun="true")
    made, controller = reply.json()["items"][0]["rendered"]
    selector, marks = made["spec"]["selector"], controller["spec"]["template"]["metadata"]["labels"]
    assert selector == {"job-name": "tune", labels.OWNER: marks[labels.OWNER]}
    assert controller["metadata"]["name"] == "tune"


def test_a_service_of_the_workloads_name_replaces_ours(api):
    spec = {"type": "service", "image": "a", "ports": [80]}
    reply = apply(api, manifest("Workload", "ranks", spec), service(), dryRun="true")
    made, _ = reply.json()["items"][0]["rendered"]
    assert made["spec"]["clusterIP"] == "None"


def test_each_workload_gets_those_that_it_mentions(api):
    apply(api, job("a", "one"), job("b", "two"), *map(config_map, ("one", "two", "unmentioned")))
    companions = {
        workload.name: [each["metadata"]["name"] for each in workload.spec["companions"]]
        for workload in Workload.objects.all()
    }
    assert companions == {"a": ["one", "unmentioned"], "b": ["two", "unmentioned"]}


REFUSED = {
    "alone": ([config_map()], "only with a workload"),
    "another namespace": ([job(), config_map(namespace="kube-system")], "must be with it"),
    "a load balancer": ([job(), service(type="LoadBalancer")], "Must be 'ClusterIP'"),
    "an outside address": ([job(), service(externalIPs=["192.0.2.1"])], "beyond the cluster"),
    "no selector": ([job(), service(selector={})], "Must not be empty"),
    "our label": ([job(), config_map(labels={f"{labels.USED_BY}a": ""})], "Only Cellwright"),
    "twice": ([job(), config_map(), config_map(rate="1")], "defined twice"),
    "a faulty workload": ([{**job(), "spec": None}, config_map()], "template: Required"),
}


@pytest.mark.parametrize(("documents", "why"), REFUSED.values(), ids=REFUSED)
def test_what_is_refused_stores_nothing(api, documents, why):
    reply = apply(api, *documents)
    assert reply.status_code == 400 and why in reply.json()["detail"]
    assert not Workload.objects.exists()


def test_a_name_in_use_keeps_its_content_and_a_service_its_owner(api, api_as):
    apply(api, job(), config_map(), service())
    assert apply(api, job("other"), config_map(rate="1")).status_code == 409
    assert apply(api_as("ada", admin=True), job("other"), service()).status_code == 409
    assert apply(api_as("ada"), job("other"), config_map()).status_code == 201


def remove_pods(kube):
    """Those that are being deleted, which on a bare node nothing else does."""
    for pod in kube.list("Pod"):
        if "deletionTimestamp" in pod["metadata"]:
            kube.remove_pod(pod)
    return True


def test_a_shared_one_goes_with_the_last_of_its_workloads(plant, kube, api):
    apply(api, job("a"), job("b"), config_map())
    for workload, is_left in zip(Workload.objects.all(), (True, False), strict=True):
        plant.until(lambda: not Workload.objects.filter(attempts=0).exists())
        cancel_workload(workload, actor=None)
        plant.until(lambda w=workload: remove_pods(kube) and Workload.objects.get(pk=w.pk).finished)
        assert bool(kube.get("ConfigMap", "code")) == is_left


def test_someone_elses_is_neither_used_changed_nor_deleted(plant, kube, api):
    theirs = kube.create(config_map())
    apply(api, job(), config_map())
    workload = Workload.objects.get()
    plant.until_phase(workload, "ERROR")
    assert (workload.reason, workload.attempts) == ("NameTaken", 0)
    cancel_workload(workload, actor=None)
    plant.until_phase(workload, "TERMINATED")
    assert kube.get("ConfigMap", "code") == theirs
