"""The sandbox's Kubernetes client, with what tests need to play the kubelet and the user."""

from datetime import UTC, datetime

from controlplane.sandbox import faults, hardware
from controlplane.sandbox.kube import STRATEGIC_PATCH, Kube, KubeError
from tests.support.waiting import wait_for

# Owners come before what they own, so that nothing is made again behind us.
WORK_KINDS = (
    *("CronJob", "Job", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
    *("Pod", "PersistentVolumeClaim", "Service", "Secret", "ConfigMap", "ResourceQuota"),
)


def node_name_of(pod):
    return pod["spec"].get("nodeName")


def simulated(**switches):
    """`cellwright/simulate-*` annotations, such as `simulated(exit_code=3, idle=True)`."""
    spelled = {None: None, True: "true"}
    return {
        faults.PREFIX + name.replace("_", "-"): (
            spelled[value] if value is None or value is True else str(value)
        )
        for name, value in switches.items()
    }


def pod_spec(command="sleep 3600", *, gpus=0, resource=hardware.NVIDIA_GPU, container=(), **spec):
    """A pod of one container, `main`. Keywords go into its spec, `container` into that one."""
    main = {"name": "main", "image": "busybox", "command": ["sh", "-c", command]}
    if gpus:
        main["resources"] = {"limits": {resource: str(gpus)}}
    # As a container's first process, the shell ignores SIGTERM and uses up all of its grace.
    defaults = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    return {**defaults, "containers": [main | dict(container)], **spec}


class KubeClient(Kube):
    @classmethod
    def of(cls, control_plane):
        return cls(control_plane.url, control_plane.authority.client_context(control_plane.admin))

    def patch_status(self, kind, name, status, namespace="default"):
        """Patch the status of a built-in kind. Conditions are merged by type."""
        path = f"{self.path(kind, namespace, name)}/status"
        headers = {"Content-Type": STRATEGIC_PATCH}
        return self.request("PATCH", path, json={"status": status}, headers=headers).json()

    def logs(self, pod, namespace="default", **query):
        return self.request("GET", f"{self.path('Pod', namespace, pod)}/log", params=query).text

    def add_node(self, name, model="h100", gpus=8, *, rack=None, block=None, labels=(), taints=()):
        """A bare, Ready Node with the vendor's labels. `model="cpu"` has no GPUs."""
        place = {hardware.RACK_LABEL: rack, hardware.BLOCK_LABEL: block}
        labels = {key: value for key, value in place.items() if value} | dict(labels)
        node = hardware.node_object(name, hardware.NodeGroup(model, 1, gpus), labels)
        return self.create(node | {"spec": {"taints": list(taints)}})

    def set_node_ready(self, name, ready):
        condition = {"type": "Ready", "status": "True" if ready else "Unknown"}
        self.patch_status(
            "Node", name, {"conditions": [condition | {"lastTransitionTime": _now()}]}
        )

    def add_namespace(self, name, *, annotations=()):
        """Return once pods can be made in it. It may exist already."""
        metadata = {"name": name, "annotations": dict(annotations)}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        wait_for(lambda: self.get("ServiceAccount", "default", name))

    def add_pod(
        self, name, command="sleep 3600", *, namespace="default", labels=(), annotations=(), **spec
    ):
        """`spec` is as for `pod_spec`, such as `gpus=8, nodeName="n1"`."""
        metadata = {"name": name, "namespace": namespace}
        metadata |= {"labels": dict(labels), "annotations": dict(annotations)}
        return self.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
            | {"spec": pod_spec(command, **spec)}
        )

    def simulate(self, target, **switches):
        """Switch faults of a node (by name) or a pod: `xid=79`, `slow_link=True`, `lost=None`."""
        metadata = {"annotations": simulated(**switches)}
        if isinstance(target, str):
            return self.patch("Node", target, {"metadata": metadata})
        name, namespace = target["metadata"]["name"], target["metadata"]["namespace"]
        return self.patch("Pod", name, {"metadata": metadata}, namespace)

    def pods(self, workload_uid):
        return self.list("Pod", labels=f"cellwright/workload={workload_uid}")

    def wait_for_bound_pods(self, workload_uid, count):
        def bound():
            pods = [pod for pod in self.pods(workload_uid) if node_name_of(pod)]
            assert len(pods) == count, f"{len(pods)} are bound"
            return pods

        return wait_for(bound, f"{count} bound pods")

    def run_pod(self, pod):
        """Report, as its kubelet would, that the pod's containers run."""
        return self._report(pod, "Running", {"running": {"startedAt": _now()}})

    def finish_pod(self, pod, exit_code=0, reason=None):
        reason = reason or ("Error" if exit_code else "Completed")
        ended = {"exitCode": exit_code, "reason": reason, "startedAt": _now(), "finishedAt": _now()}
        return self._report(pod, "Failed" if exit_code else "Succeeded", {"terminated": ended})

    def stall_pod(self, pod, reason, message=""):
        return self._report(pod, "Pending", {"waiting": {"reason": reason, "message": message}})

    def remove_pod(self, pod):
        """Complete its deletion, which on a bare node nothing else does."""
        self.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"], grace=0)

    def clear_work(self):
        """Delete what tests make in any namespace. Namespaces stay, as they are slow to go."""
        for kind in WORK_KINDS:
            for item in self._work(kind):
                self.delete(kind, item["name"], item["namespace"], grace=0)
        wait_for(self._pods_are_gone, "every pod to go")

    def clear(self):
        self.clear_work()
        for kind in ("Node", "PersistentVolume"):
            self.request("DELETE", self.path(kind))

    def _pods_are_gone(self):
        pods = self._work("Pod")
        for pod in pods:
            try:
                self.patch("Pod", pod["name"], {"metadata": {"finalizers": None}}, pod["namespace"])
            except KubeError as error:
                if error.status != 404:
                    raise
            self.delete("Pod", pod["name"], pod["namespace"], grace=0)
        return not pods

    def _work(self, kind):
        return [
            item["metadata"]
            for item in self.list(kind, fields="metadata.namespace!=kube-system")
            if item["metadata"]["name"] not in ("kubernetes", "kube-root-ca.crt")
        ]

    def _report(self, pod, phase, state):
        ready = phase == "Running"
        conditions = [
            {"type": kind, "status": str(ready), "lastTransitionTime": _now()}
            for kind in ("ContainersReady", "Ready")
        ]
        containers = [
            {"name": container["name"], "image": container["image"], "imageID": ""}
            | {"state": state, "ready": ready, "started": ready, "restartCount": 0}
            for container in pod["spec"]["containers"]
        ]
        status = {"phase": phase, "conditions": conditions, "containerStatuses": containers}
        status["startTime"] = pod.get("status", {}).get("startTime") or _now()
        metadata = pod["metadata"]
        return self.patch_status("Pod", metadata["name"], status, metadata["namespace"])


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
