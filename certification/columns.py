"""The types of this app's JSON columns that are not a dumped Record or spec."""

from typing_extensions import TypedDict

from certification.planning.discovery import Exclusion
from certification.planning.verdict import FailedNode


class NamedNode(TypedDict):
    name: str
    reason: str
    message: str


def named_node(node: Exclusion | FailedNode) -> NamedNode:
    return NamedNode(name=node.name, reason=node.reason, message=node.message)


class FailureLog(TypedDict):
    podName: str
    nodeName: str | None
    exitCode: int | None
    reason: str | None
    tail: str
