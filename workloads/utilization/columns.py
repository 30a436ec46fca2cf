"""The types of this app's JSON columns. No Django."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict


class OwnerReference(TypedDict):
    apiVersion: str
    kind: str
    name: str
    uid: str


class ResolvedIdlePolicy(TypedDict):
    enabled: bool
    source: Annotated[str | None, Field(description="The scope that opted it in or out.")]
    threshold: float
    gracePeriod: str
    policy: str
    aggregation: str
    ttl: str
    reportOnly: bool


class IdlePreemption(TypedDict):
    uid: str
    preemptedFor: str | None
    reason: str
    message: str
    time: str
