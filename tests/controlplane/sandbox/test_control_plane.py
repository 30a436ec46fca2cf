import ssl

import httpx
import pytest

from controlplane.sandbox.kube import Kube, KubeError
from tests.support import wait_for
from tests.support.kube import pod_spec


def test_a_job_is_scheduled_on_a_bare_node_and_completes(kube):
    kube.add_node("cpu-1", "cpu")
    kube.add_node("gpu-1")
    template = {"metadata": {"labels": {"cellwright/workload": "w"}}, "spec": pod_spec(gpus=8)}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}}
    kube.create(job | {"spec": {"template": template}})

    [pod] = kube.wait_for_bound_pods("w", 1)
    assert pod["spec"]["nodeName"] == "gpu-1"
    kube.run_pod(pod)
    kube.finish_pod(pod)
    wait_for(lambda: kube.get("Job", "train")["status"].get("succeeded") == 1)


def test_a_caller_without_credentials_is_refused(control_plane):
    tls = ssl.create_default_context(cafile=control_plane.authority.root.certificate)
    with pytest.raises(KubeError) as refusal:
        Kube(control_plane.url, tls).request("GET", "/api/v1/nodes")
    assert refusal.value.status == 401
    with pytest.raises(httpx.TransportError):
        etcd = f"https://127.0.0.1:{control_plane.ports['etcd']}/version"
        httpx.get(etcd, verify=tls, trust_env=False)


def test_a_user_without_a_role_is_forbidden(control_plane):
    authority = control_plane.authority
    with pytest.raises(KubeError) as refusal:
        Kube(control_plane.url, authority.client_context(authority.issue("guest"))).list("Node")
    assert refusal.value.status == 403
