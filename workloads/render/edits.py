"""Small changes to Kubernetes objects that several steps make."""

from collections.abc import Iterable

from controlplane.foundation.schema import Json


def extend(parent: Json, key: str, items: Iterable[Json | int]) -> None:
    """Add to a list what it does not hold yet, and leave no empty list behind."""
    for item in items:
        if item not in parent.setdefault(key, []):
            parent[key].append(item)


def add_claim(pod: Json, name: str, source: Json) -> None:
    """Give the mounts of this name their claim. A pod that lists one claim twice never starts."""
    volumes = pod.setdefault("volumes", [])
    listed = next((each for each in volumes if each.get("persistentVolumeClaim") == source), None)
    if not listed:
        volumes.append({"name": name, "persistentVolumeClaim": source})
        return
    for container in [*pod["containers"], *pod.get("initContainers", [])]:
        for mount in container.get("volumeMounts", []):
            if mount["name"] == name:
                mount["name"] = listed["name"]
