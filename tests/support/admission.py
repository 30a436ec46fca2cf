"""LimitRanges, ResourceQuotas and RuntimeClasses that last for one test."""

from contextlib import contextmanager

from tests.support.waiting import wait_for

HOSTNAME = "kubernetes.io/hostname"


def limit_range(*items):
    metadata = {"name": "sizes", "namespace": "default"}
    spec = {"limits": [{"type": "Container", **item} for item in items]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec}


def resource_quota(hard, **spec):
    metadata = {"name": "compute", "namespace": "default"}
    spec = {"hard": hard, **spec}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}


def runtime_class(overhead=(), **scheduling):
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}}
    fixed = {"overhead": {"podFixed": dict(overhead)}} if overhead else {}
    return {**head, "handler": "kata", "scheduling": scheduling, **fixed}


def anti_affinity(labels, key=HOSTNAME, **term):
    terms = [{"topologyKey": key, "labelSelector": {"matchLabels": labels}, **term}]
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


@contextmanager
def in_force(kube, *objects):
    made = [kube.create(each) for each in objects]
    try:
        if any(each["kind"] == "ResourceQuota" for each in made):
            wait_for(lambda: kube.get("ResourceQuota", "compute")["status"].get("used"))
        yield
    finally:
        for each in made:
            kube.delete(f"{each['apiVersion']}/{each['kind']}", each["metadata"]["name"])
