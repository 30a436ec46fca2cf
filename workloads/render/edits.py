"""Small changes to Kubernetes objects that several steps make."""

from collections.abc import Iterable

from controlplane.foundation.schema import Json


def all_containers(pod: Json) -> list[Json]:
    return [*pod["containers"], *pod.get("initContainers", [])]


def extend(parent: Json, key: str, items: Iterable[Json | int]) -> None:
    """Append the items that the list lacks. Creates the list only if there is an item."""
    for item in items:
        if item not in parent.setdefault(key, []):
            parent[key].append(item)


def add_claim(pod: Json, name: str, source: Json) -> None:
    """Add a PVC volume, or reuse one: a pod that lists the same claim twice never starts."""
    volumes = pod.setdefault("volumes", [])
    listed = next((each for each in volumes if each.get("persistentVolumeClaim") == source), None)
    if not listed:
        volumes.append({"name": name, "persistentVolumeClaim": source})
        return
    for container in all_containers(pod):
        for mount in container.get("volumeMounts", []):
            if mount["name"] == name:
                mount["name"] = listed["name"]
