"""The types of this app's JSON columns that are not a dumped Record or spec."""

from typing_extensions import TypedDict


class NamedNode(TypedDict):
    name: str
    reason: str
    message: str


class FailureLog(TypedDict):
    podName: str
    nodeName: str | None
    exitCode: int | None
    reason: str | None
    tail: str
