"""Kueue's kinds, and a stand-in for its controller that the test steps by hand."""

from collections import Counter
from contextlib import contextmanager, suppress

import yaml

from controlplane.sandbox.kube import MERGE_PATCH, KubeError
from tests.support.waiting import wait_for

GROUP = "kueue.x-k8s.io"
PLURALS = {
    "Topology": "topologies",
    "ResourceFlavor": "resourceflavors",
    "ClusterQueue": "clusterqueues",
    "LocalQueue": "localqueues",
    "WorkloadPriorityClass": "workloadpriorityclasses",
    "Workload": "workloads",
}
QUEUE_NAME = f"{GROUP}/queue-name"
IN_USE = f"{GROUP}/resource-in-use"
_FIXED_FIELDS = {"ResourceFlavor": "topologyName", "LocalQueue": "clusterQueue"}


def small_definition(kind, version="v1beta2"):
    """Takes any fields, and keeps some as fixed as Kueue does."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    fixed = {"x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is immutable"}]}
    fields = {}
    if kind in _FIXED_FIELDS:
        fields[_FIXED_FIELDS[kind]] = {"type": "string", **fixed}
    if kind == "Topology":
        label = {"nodeLabel": {"type": "string", "maxLength": 316}}
        level = {"type": "object", "properties": label}
        fields["levels"] = {"type": "array", "maxItems": 16, "items": level, **fixed}
    schema = {**anything, "properties": {"spec": {**anything, "properties": fields}}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURALS[kind]}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind in ("LocalQueue", "Workload") else "Cluster",
            "names": {"kind": kind, "plural": PLURALS[kind]},
            "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def real_definition(shared_data, kind, version):
    """With only that version. We never write a Workload, and its schema is slow to install."""
    if kind == "Workload":
        return small_definition(kind, version)
    path = shared_data / "crds" / "kueue" / f"{GROUP}_{PLURALS[kind]}.yaml"
    definition = yaml.load(path.read_text(), yaml.CSafeLoader)
    (chosen,) = (each for each in definition["spec"]["versions"] if each["name"] == version)
    definition["spec"]["versions"] = [{**chosen, "storage": True}]
    return definition


@contextmanager
def installed(kube, version="v1beta2", definition_of=small_definition):
    kueue = Kueue(kube, version)
    names = [f"{plural}.{GROUP}" for plural in PLURALS.values()]

    def served():
        with suppress(KubeError, KeyError, LookupError):
            return all(kueue.list(kind) is not None for kind in PLURALS)

    def gone():
        with suppress(KubeError):
            kube.request("GET", f"/apis/{GROUP}/{version}")
            return False
        return not any(kube.get("CustomResourceDefinition", name) for name in names)

    try:
        for kind in PLURALS:
            kube.create(definition_of(kind, version))
        wait_for(served, "Kueue's kinds to be served")
        yield kueue
    finally:
        with suppress(KubeError):
            kueue.clear()
        for name in names:
            kube.delete("CustomResourceDefinition", name)
        wait_for(gone, "Kueue's kinds to go")


class Kueue:
    """Admits Jobs and pods within a ClusterQueue's nominal GPUs, and holds what is in use."""

    def __init__(self, kube, version):
        self.kube, self.api_version = kube, f"{GROUP}/{version}"

    def list(self, kind):
        return self.kube.list(f"{self.api_version}/{kind}")

    def names(self, kind):
        return sorted(each["metadata"]["name"] for each in self.list(kind))

    def get(self, kind, name, namespace="default"):
        return self.kube.get(f"{self.api_version}/{kind}", name, namespace)

    def create(self, kind, name, metadata=(), **body):
        head = {"apiVersion": self.api_version, "kind": kind}
        return self.kube.create({**head, "metadata": {"name": name, **dict(metadata)}, **body})

    def patch(self, kind, name, patch, namespace="default"):
        return self.kube.patch(f"{self.api_version}/{kind}", name, patch, namespace)

    def set_status(self, kind, name, status, namespace="default"):
        path = self.kube.path(f"{self.api_version}/{kind}", namespace, name)
        headers = {"Content-Type": MERGE_PATCH}
        self.kube.request("PATCH", f"{path}/status", json={"status": status}, headers=headers)

    def delete(self, kind, name, namespace="default"):
        self.kube.delete(f"{self.api_version}/{kind}", name, namespace)

    def clear(self):
        for kind in PLURALS:
            for metadata in (each["metadata"] for each in self.list(kind)):
                if metadata.get("finalizers"):
                    self.patch(kind, metadata["name"], {"metadata": {"finalizers": None}})
                self.delete(kind, metadata["name"], metadata.get("namespace", "default"))

    def hold_what_is_in_use(self):
        """Kueue's finalizers: a flavor stays while a queue names it, and a topology likewise."""
        flavors = {name for queue in self.list("ClusterQueue") for name in flavors_of(queue)}
        topologies = {each["spec"].get("topologyName") for each in self.list("ResourceFlavor")}
        for kind, named in (("ResourceFlavor", flavors), ("Topology", topologies)):
            for metadata in (each["metadata"] for each in self.list(kind)):
                if not metadata.get("deletionTimestamp"):
                    self.patch(kind, metadata["name"], {"metadata": {"finalizers": [IN_USE]}})
                elif metadata["name"] not in named:
                    self.patch(kind, metadata["name"], {"metadata": {"finalizers": None}})

    def step(self):
        """Make a Workload for each Job and lone pod that names a queue, and admit what fits."""
        jobs = self.kube.list("Job", labels=QUEUE_NAME)
        owners = {o["metadata"]["uid"]: o for o in jobs + self.kube.list("Pod", labels=QUEUE_NAME)}
        known = {each["metadata"]["name"]: each for each in self.list("Workload")}
        for uid in known.keys() - owners.keys():
            self.delete("Workload", uid, known[uid]["metadata"]["namespace"])
        used, waiting = Counter(), []
        for uid, owner in owners.items():
            marks = {"namespace": _namespace(owner), "labels": {f"{GROUP}/job-uid": uid}}
            workload = known.get(uid) or self.create("Workload", uid, marks)
            said = {
                c["type"]: c["status"] for c in workload.get("status", {}).get("conditions", [])
            }
            if "Evicted" in said or owner["status"].get("completionTime"):
                continue
            if said.get("Admitted") == "True":
                used[_queue(owner)] += _gpus(owner)
            else:
                waiting.append(owner)
        for owner in sorted(waiting, key=lambda each: int(each["metadata"]["resourceVersion"])):
            used[_queue(owner)] += self._try_to_admit(owner, used[_queue(owner)])

    def _try_to_admit(self, owner, used):
        local = self.get("LocalQueue", _queue(owner), _namespace(owner))
        if local is None:
            self._say(owner, QuotaReserved=(False, "Inadmissible", "LocalQueue doesn't exist"))
            return 0
        groups = self.get("ClusterQueue", local["spec"]["clusterQueue"])["spec"]["resourceGroups"]
        quotas = [r for group in groups for flavor in group["flavors"] for r in flavor["resources"]]
        nominal = sum(int(r["nominalQuota"]) for r in quotas if r["name"].endswith("/gpu"))
        if (lacking := used + _gpus(owner) - nominal) > 0:
            message = f"insufficient unused quota, {lacking} more needed"
            self._say(owner, QuotaReserved=(False, "Pending", message))
            return 0
        self._say(owner, QuotaReserved=(True, "QuotaReserved", ""), Admitted=(True, "Admitted", ""))
        self._suspend(owner, False)
        return _gpus(owner)

    def evict(self, job, reason="Preempted", cause="InClusterQueue", preemptor="UNKNOWN"):
        message = f"Preempted to accommodate a workload (UID: x, JobUID: {preemptor})"
        if reason == "Preempted":
            self._say(job, Evicted=(True, reason, message), Preempted=(True, cause, message))
        else:
            self._say(job, Evicted=(True, reason, f"The workload is {reason.lower()}"))
        self._suspend(job, True)

    def _suspend(self, owner, suspend):
        if "template" in owner["spec"]:
            with suppress(KubeError):  # it has just been deleted
                patch = {"spec": {"suspend": suspend}}
                self.kube.patch("Job", owner["metadata"]["name"], patch, _namespace(owner))

    def _say(self, owner, **said):
        conditions = [
            {"type": kind, "status": str(status), "reason": reason, "message": message}
            for kind, (status, reason, message) in said.items()
        ]
        uid = owner["metadata"]["uid"]
        self.set_status("Workload", uid, {"conditions": conditions}, _namespace(owner))


def flavors_of(queue):
    groups = queue["spec"].get("resourceGroups", [])
    return [flavor["name"] for group in groups for flavor in group["flavors"]]


def _namespace(owner):
    return owner["metadata"]["namespace"]


def _queue(owner):
    return owner["metadata"]["labels"][QUEUE_NAME]


def _gpus(owner):
    spec = owner["spec"]
    limits = spec.get("template", owner)["spec"]["containers"][0]["resources"].get("limits", {})
    each = sum(int(amount) for name, amount in limits.items() if name.endswith("/gpu"))
    return each * spec.get("parallelism", 1)
