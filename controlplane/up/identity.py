"""Cellwright's Kubernetes user in the sandbox, which has exactly the chart's permissions."""

from pathlib import Path

from controlplane.operations.permissions import Feature, permissions_for
from controlplane.sandbox.control_plane import ControlPlane

USER = "cellwright"
_RBAC = "rbac.authorization.k8s.io"


def grant_access(plane: ControlPlane, kubeconfig: Path, *, observe: bool) -> None:
    features = [Feature.OBSERVE] if observe else list(Feature)
    head = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": USER}}
    rules = [each.rule() for each in permissions_for(features)]
    plane.kube.apply({**head, "kind": "ClusterRole", "rules": rules})
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": USER},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": USER}],
    }
    plane.kube.apply({**head, "kind": "ClusterRoleBinding", **binding})
    plane.write_kubeconfig(kubeconfig, plane.authority.issue(USER))
