"""The types of this app's JSON columns. No Django."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from controlplane.cluster.settings_spec import Aggregation, IdlePolicy
from controlplane.foundation.replies import TimeText, Uid, Verbatim


class ResolvedIdlePolicy(TypedDict):
    enabled: bool
    source: Annotated[str | None, Field(description="The scope that opted it in or out.")]
    threshold: float
    gracePeriod: str
    policy: Annotated[str, Verbatim(IdlePolicy)]
    aggregation: Annotated[str, Verbatim(Aggregation)]
    ttl: str
    reportOnly: bool


class IdlePreemption(TypedDict):
    uid: Uid
    preemptedFor: str | None
    reason: str
    message: str
    time: TimeText
