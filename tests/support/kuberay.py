"""KubeRay's kinds, with no operator behind them."""

from contextlib import contextmanager

import yaml

from controlplane.sandbox.kube import KubeError
from tests.support.waiting import wait_for

KINDS = ("RayJob", "RayService")


def real_definition(shared_data, kind):
    path = shared_data / "crds" / "kuberay" / f"ray.io_{kind.lower()}s.yaml"
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def loose_definition(kind):
    """Takes any fields, and is far quicker to install than the real one."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.ray.io"},
        "spec": {
            "group": "ray.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@contextmanager
def kuberay(kube, definition_of=loose_definition):
    definitions = [definition_of(kind) for kind in KINDS]
    names = [definition["metadata"]["name"] for definition in definitions]

    def served():
        try:
            return all(kube.list(kind) is not None for kind in KINDS)
        except KubeError:
            return False

    def gone():
        return not any(kube.get("CustomResourceDefinition", name) for name in names)

    try:
        for definition in definitions:
            kube.create(definition)
        wait_for(served, "KubeRay's kinds to be served")
        yield
    finally:
        for name in names:
            kube.delete("CustomResourceDefinition", name)
        wait_for(gone, "KubeRay's kinds to go")
