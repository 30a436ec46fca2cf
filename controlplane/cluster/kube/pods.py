"""Graceful deletion of pods."""

from controlplane.cluster.kube.client import Kube
from controlplane.foundation.schema import Json


def stop_pod(kube: Kube, pod: Json, max_grace: int | None, version: str | None = None) -> bool:
    """Delete a pod with its own grace period, or with `max_grace` seconds if that is shorter.

    Returns False if the pod is gone, or has changed since the resource version `version`.
    """
    metadata = pod["metadata"]
    own = pod["spec"].get("terminationGracePeriodSeconds", 30)
    # Never 0, which would drop the pod's record while its containers may still be running.
    grace = own if max_grace is None else min(own, max(max_grace, 1))
    if metadata.get("deletionGracePeriodSeconds", grace + 1) <= grace:
        return True
    address = ("v1", "Pod", metadata["namespace"], metadata["name"])
    return kube.delete(*address, metadata["uid"], grace, version=version)
