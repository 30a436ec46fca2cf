"""Services and ConfigMaps that several workloads may have brought. The last to leave deletes one.

Each user has a label on the object, so the count is kept where the API server can guard it.
"""

from contextlib import suppress

from controlplane.cluster import labels
from controlplane.cluster.kube.client import Kube, address
from controlplane.cluster.kube.errors import Missing
from controlplane.foundation.schema import Json


def is_same(existing: Json, wanted: Json) -> bool:
    return all(
        (existing["metadata"].get(part) or {}).get(key) == wanted["metadata"][part][key]
        for part, key in (("annotations", labels.CONTENT), ("labels", labels.INSTALLATION))
    )


def join(kube: Kube, obj: Json, workload: str) -> Json:
    return obj if workload in _users(obj) else _label(kube, obj, workload, "")


def leave(kube: Kube, obj: Json, installation: str, workload: str) -> None:
    """Can be repeated from any point: an object with no user left is deleted too."""
    theirs, annotations = (obj["metadata"].get(part) or {} for part in ("labels", "annotations"))
    if theirs.get(labels.INSTALLATION) != installation or labels.CONTENT not in annotations:
        return
    with suppress(Missing):
        if _users(obj) <= {workload} and _delete(kube, obj):
            return
        obj = _label(kube, obj, workload, None)
        if not _users(obj):  # the others have left meanwhile
            _delete(kube, obj)


def _delete(kube: Kube, obj: Json) -> bool:
    """Not if it has changed since it was read, as when another has joined."""
    metadata = obj["metadata"]
    return kube.delete(*address(obj), metadata["uid"], version=metadata["resourceVersion"])


def _users(obj: Json) -> set[str]:
    theirs = obj["metadata"].get("labels") or {}
    return {key.removeprefix(labels.USED_BY) for key in theirs if key.startswith(labels.USED_BY)}


def _label(kube: Kube, obj: Json, workload: str, value: str | None) -> Json:
    metadata = {"uid": obj["metadata"]["uid"], "labels": {f"{labels.USED_BY}{workload}": value}}
    return kube.patch(*address(obj), {"metadata": metadata})
