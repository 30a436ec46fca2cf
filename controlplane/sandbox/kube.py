"""A small Kubernetes client that speaks plain JSON, for the sandbox, tests and benchmarks."""

import builtins
import ssl
from typing import Any

import httpx

Object = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# Kinds that may be named without an apiVersion.
API_VERSIONS = {
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "CronJob": "batch/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "DaemonSet": "apps/v1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RayCluster": "ray.io/v1",
    "RayJob": "ray.io/v1",
    "RayService": "ray.io/v1",
    "ReplicaSet": "apps/v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "StatefulSet": "apps/v1",
    "StorageClass": "storage.k8s.io/v1",
}


class KubeError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Kube:
    """Objects are dicts. A kind is written `Pod`, or with its apiVersion: `ray.io/v1/RayJob`."""

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        self.http = httpx.Client(base_url=url, verify=tls, timeout=60, trust_env=False)
        self._resources: dict[tuple[str, str], Object] = {}

    def close(self) -> None:
        self.http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        reply = self.http.request(method, path, **options)
        if reply.is_error:
            is_status = reply.headers.get("content-type", "").startswith("application/json")
            raise KubeError(reply.status_code, reply.json()["message"] if is_status else reply.text)
        return reply

    def get(self, kind: str, name: str, namespace: str = "default") -> Object | None:
        try:
            return self.request("GET", self.path(kind, namespace, name)).json()
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        """List objects in one namespace, or by default in all."""
        query = {"labelSelector": labels, "fieldSelector": fields}
        return self.request("GET", self.path(kind, namespace), params=query).json()["items"]

    def create(self, body: Object, *, dry_run: bool = False) -> Object:
        """Create an object. Unknown and duplicate fields are errors."""
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        return self.request("POST", self._path_of(body), json=body, params=query).json()

    def apply(self, body: Object) -> Object:
        """Create or update, by server-side apply."""
        return self.request(
            "PATCH",
            self._path_of(body, body["metadata"]["name"]),
            json=body,
            params={"fieldManager": "cellwright-sandbox", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        ).json()

    def patch(self, kind: str, name: str, patch: Object, namespace: str = "default") -> Object:
        """A JSON merge patch: lists are replaced, and None removes a key."""
        path = self.path(kind, namespace, name)
        return self.request("PATCH", path, json=patch, headers={"Content-Type": MERGE_PATCH}).json()

    def delete(
        self, kind: str, name: str, namespace: str = "default", *, grace: int | None = None
    ) -> None:
        """Delete an object and its dependents. A missing object is not an error."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        try:
            self.request("DELETE", self.path(kind, namespace, name), json=options)
        except KubeError as error:
            if error.status != 404:
                raise

    def path(self, kind: str, namespace: str | None = None, name: str | None = None) -> str:
        version, _, kind = kind.rpartition("/")
        version = version or API_VERSIONS.get(kind, "v1")
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        resource = self._resource(root, kind)
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def _path_of(self, body: Object, name: str | None = None) -> str:
        namespace = body["metadata"].get("namespace", "default")
        return self.path(f"{body['apiVersion']}/{body['kind']}", namespace, name)

    def _resource(self, root: str, kind: str) -> Object:
        if (root, kind) not in self._resources:
            for resource in self.request("GET", root).json()["resources"]:
                if "/" not in resource["name"]:
                    self._resources[root, resource["kind"]] = resource
        if (root, kind) not in self._resources:
            raise KubeError(404, f"{root} has no kind {kind}")
        return self._resources[root, kind]
