"""Updates a simulated node's status, and taints it as the node life-cycle controller would."""

import time

from controlplane.sandbox.kube import Object
from controlplane.sandbox.kubelet.api import Api, timestamp

UNREACHABLE = "node.kubernetes.io/unreachable"
_READY = {"status": "True", "reason": "KubeletReady", "message": "kubelet is posting ready status"}
_LOST = {
    "status": "Unknown",
    "reason": "NodeStatusUnknown",
    "message": "Kubelet stopped posting node status.",
}


async def report(api: Api, node: Object, *, lost: bool, port: int) -> None:
    """Patch the node's taints and status where they differ from what is wanted."""
    path = f"/api/v1/nodes/{node['metadata']['name']}"
    status = node.get("status", {})
    now = timestamp(time.time())

    taints = node["spec"].get("taints", [])
    others = [taint for taint in taints if taint["key"] != UNREACHABLE]
    if lost != (taints != others):
        ours = [
            {"key": UNREACHABLE, "effect": effect, "timeAdded": now}
            for effect in ("NoSchedule", "NoExecute")
        ]
        # The patch replaces the whole list, so it is conditional. A conflict brings a new event.
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        spec = {"taints": others + ours if lost else others}
        await api.call("PATCH", path, {"metadata": version, "spec": spec})
        return

    patch: Object = {}
    wanted = _LOST if lost else _READY
    conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
    if conditions.get("Ready") != wanted["status"]:
        patch["conditions"] = [{"type": "Ready", "lastTransitionTime": now, **wanted}]
    if status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port") != port:
        patch["daemonEndpoints"] = {"kubeletEndpoint": {"Port": port}}
    if patch:
        await api.call("PATCH", f"{path}/status", {"status": patch})
