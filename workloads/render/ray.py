"""The spec of a RayJob or a RayService."""

from copy import deepcopy

from controlplane.foundation.schema import Json
from workloads.render.plan import HEAD, Plan, PodGroup

SERVE_PORT = 8000
_AGENT_PORT = "52365"


def ray_spec(plan: Plan, templates: list[Json]) -> Json:
    spec = deepcopy(plan.controller_spec)
    cluster: Json = {"enableInTreeAutoscaling": False, "workerGroupSpecs": []}
    if version := spec.pop("rayVersion", None):
        cluster["rayVersion"] = version
    for group, template in zip(plan.groups, templates, strict=True):
        _add_probes(plan, group, template["spec"]["containers"][0])
        start = dict(group.ray_start_params)
        if not plan.gpus_of(group):
            start.setdefault("num-gpus", "0")  # or Ray counts the node's
        if group.name == HEAD:
            start.setdefault("dashboard-host", "0.0.0.0")
            cluster["headGroupSpec"] = {"rayStartParams": start, "template": template}
        else:
            cluster["workerGroupSpecs"].append(
                {
                    "groupName": group.name,
                    **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), group.count),
                    "rayStartParams": start,
                    "template": template,
                }
            )
    if plan.controller == "RayService":
        return {**spec, "rayClusterConfig": cluster, "upgradeStrategy": {"type": "None"}}
    return {**spec, "rayClusterSpec": cluster, "shutdownAfterJobFinishes": True, "backoffLimit": 0}


def _add_probes(plan: Plan, group: PodGroup, container: Json) -> None:
    """Replace KubeRay's probes, which need wget in the image, keeping their timings."""
    port = group.ray_start_params.get("dashboard-agent-listen-port", _AGENT_PORT)
    if not (port.isascii() and port.isdecimal() and int(port)):
        return
    raylet = {"path": "/api/local_raylet_healthz", "port": int(port)}
    timing = {"periodSeconds": 5, "timeoutSeconds": 5}
    alive = {"httpGet": raylet, "initialDelaySeconds": 30, "failureThreshold": 120}
    ready = {"httpGet": dict(raylet), "initialDelaySeconds": 10, "failureThreshold": 10}
    if plan.controller == "RayService" and group.name != HEAD:
        named = (each for each in container.get("ports", []) if each.get("name") == "serve")
        serve = next((each["containerPort"] for each in named), SERVE_PORT)
        ready |= {"httpGet": {"path": "/-/healthz", "port": serve}, "failureThreshold": 1}
    container.setdefault("livenessProbe", {**alive, **timing})
    container.setdefault("readinessProbe", {**ready, **timing})
