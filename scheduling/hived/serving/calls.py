"""The bodies of extender calls. Keys are read in any letter case, as Go reads them. Pure."""

from typing import Any

from cellwright.common.text import is_storable
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import Json

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


class FilterCall:
    def __init__(self, body: object) -> None:
        self.pod_uid = _text(body, "Pod.metadata.uid")
        names = _find(body, "NodeNames", list)
        # Without nodeCacheCapable, kube-scheduler sends whole nodes and wants them back.
        nodes = _find(body, "Nodes.items", list) if names is None else None
        self._nodes = nodes and {_text(node, "metadata.name"): node for node in nodes}
        if not all(isinstance(name, str) and is_storable(name) for name in names or ()):
            raise Invalid.at("NodeNames", "Must be a list of names.")
        self.node_names: set[str] = set(names or self._nodes or ())

    def choice(self, node: str) -> Json:
        nodes = {"items": [self._nodes[node]]} if self._nodes else None
        return filter_reply(Nodes=nodes, NodeNames=[node])

    def refusal(self, reasons: dict[str, str]) -> Json:
        return filter_reply(FailedNodes=reasons)


def filter_reply(**given: object) -> Json:
    return {"Nodes": None, "NodeNames": None, "FailedNodes": None, "Error": "", **given}


class BindCall:
    def __init__(self, body: object) -> None:
        self.name = _text(body, "PodName")
        self.namespace = _text(body, "PodNamespace")
        self.pod_uid = _text(body, "PodUID")
        self.node = _text(body, "Node")


class PreemptCall:
    def __init__(self, body: object) -> None:
        self.pod_uid = _text(body, "Pod.metadata.uid")
        nodes = _find(body, "NodeNameToMetaVictims", dict) or _find(body, "NodeNameToVictims", dict)
        self.node_names: set[str] = set(filter(is_storable, nodes or ()))


def _find(value: object, path: str, kind: type) -> Any:
    """The value at a dotted path; None if it is absent or null."""
    for key in path.lower().split("."):
        if value is None:
            return None
        if not isinstance(value, dict):
            raise Invalid.at(path, "Must be inside a JSON object.")
        value = next((each for name, each in value.items() if name.lower() == key), None)
    if value is not None and not isinstance(value, kind):
        raise Invalid.at(path, f"Must be {_KINDS[kind]}.")
    return value


def _text(value: object, path: str) -> str:
    text: str | None = _find(value, path, str)
    if not text:
        raise Invalid.at(path, "Required.")
    if len(text) > 253 or not is_storable(text):
        raise Invalid.at(path, "Is not a name that Kubernetes could have given.")
    return text
