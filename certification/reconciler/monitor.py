"""The node health monitor: a CEL expression over each node that runs a Job's pods."""

import time
from collections.abc import Iterable

from certification.models import Job
from certification.spec.options import CORDON_CHECK
from certification.verdicts import expressions
from controlplane.cluster.kube.client import connect
from controlplane.cluster.models import Node
from controlplane.foundation.merge_patch import merge_patch

# Kubernetes leaves these out when they are empty, and CEL takes a missing key for an error.
_EMPTY_NODE = {
    "metadata": {"labels": {}, "annotations": {}},
    "spec": {"unschedulable": False, "taints": []},
    "status": {"conditions": []},
}


def unhealthy_nodes(job: Job, expression: str, nodes: Iterable[str]) -> dict[str, str]:
    began = time.monotonic()
    if expression == CORDON_CHECK:  # the watcher knows this much, which spares the API server
        cordoned = Node.objects.filter(name__in=job.nodes, cordoned=True)
        found = dict.fromkeys(cordoned.values_list("name", flat=True), "It was cordoned mid-test.")
    else:
        message = f"The health check {expression} became true."
        found = {name: message for name in nodes if _holds(job, expression, name)}
    job.health_checks += len(job.nodes)
    job.health_check_seconds += time.monotonic() - began
    return found


def _holds(job: Job, expression: str, name: str) -> bool:
    node = connect().get("v1", "Node", None, name)
    if node is None:
        return False
    node["metadata"].pop("managedFields", None)
    try:
        return expressions.holds(expression, {"node": merge_patch(_EMPTY_NODE, node)})
    except expressions.ExpressionError as error:
        # A fault of the expression is no evidence against the node.
        job.warnings = job.warnings or [f"The health check did not work on {name}: {error}"]
        return False
