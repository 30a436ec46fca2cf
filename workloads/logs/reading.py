"""Selects the pods whose logs were requested, and reads each from the cluster or the database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from pydantic import Field

from cellwright.common.text import did_you_mean
from controlplane.cluster.kube.client import connect
from controlplane.cluster.kube.errors import ClusterError, Rejected
from controlplane.cluster.models import Pod
from controlplane.foundation.errors import Conflict, NotFound, Unavailable
from controlplane.foundation.schema import Moment, Schema
from workloads.lifecycle.observed import PodView, attempt_of
from workloads.lifecycle.pods import index_of, main_container
from workloads.logs.merging import Merged, Source
from workloads.models import KeptLog, Workload

MAX_PODS = 16  # the other pods of a larger gang must be requested by name


class LogQuery(Schema):
    pod: str | None = None
    container: str | None = None
    tail: int | None = Field(None, ge=0, le=2**31 - 1, description="Lines of each pod.")
    follow: bool = False
    timestamps: bool = False
    since_time: Moment | None = None


@dataclass(slots=True)
class _Candidate:
    name: str
    attempt: int
    pod: PodView | None = None
    kept: KeptLog | None = None


def read_logs(
    workload: Workload, query: LogQuery, may_read: Callable[[], bool] = lambda: True
) -> Iterator[bytes]:
    """Stream one pod's log, or by default the current attempts' logs. The caller must close it.

    With several pods, each line starts with its pod's name. A followed log ends once
    `may_read` returns False.
    """
    candidates = _candidates(workload)
    chosen = _named(workload, candidates, query.pod) if query.pod else _latest(workload, candidates)
    sources, failure = [], None
    for candidate in chosen:
        try:
            label = candidate.name if len(chosen) > 1 else ""
            sources.append(Source(label, _open(workload, candidate, query)))
        except ClusterError as error:
            failure = failure or error
            if not isinstance(error, Rejected):  # each of the others would take as long to fail
                break
    if not sources:
        kind = Conflict if isinstance(failure, Rejected) else Unavailable
        raise kind(f"No log of {chosen[0].name}: {failure}")
    return Merged(sources, follow=query.follow, timestamps=query.timestamps, may_read=may_read)


def _candidates(workload: Workload) -> list[_Candidate]:
    rows = Pod.objects.filter(workload_uid=workload.uid).exclude(node_name="")
    pods = [PodView(**row) for row in rows.values(*(each.name for each in fields(PodView)))]
    pods.sort(key=lambda pod: (pod.phase != "Failed", index_of(pod), pod.name))
    found = {pod.name: _Candidate(pod.name, attempt_of(pod.labels), pod) for pod in pods}
    for kept in workload.kept_logs.defer("text").order_by("pk"):
        found.setdefault(kept.pod, _Candidate(kept.pod, kept.attempt)).kept = kept
    return list(found.values())


def _named(workload: Workload, candidates: Sequence[_Candidate], name: str) -> list[_Candidate]:
    if found := [each for each in candidates if each.name == name]:
        return found
    hint = did_you_mean(name, [each.name for each in candidates])
    raise NotFound(f"{workload} has no log of a pod {name!r}.{hint}")


def _latest(workload: Workload, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    if not candidates:
        raise Conflict(f"{workload} has no log: no pod of it has run. {workload.message}".strip())
    attempts = {max(each.attempt for each in candidates)}
    attempts.update(workload.history.filter(ended_at=None).values_list("number", flat=True))
    return [each for each in candidates if each.attempt in attempts][:MAX_PODS]


def _open(workload: Workload, candidate: _Candidate, query: LogQuery) -> Iterator[bytes]:
    if pod := candidate.pod:
        try:
            return connect().logs(
                workload.namespace,
                pod.name,
                query.container or main_container(pod),
                query.tail,
                query.follow,
                query.timestamps,
                query.since_time,
            )
        except ClusterError:
            if candidate.kept is None or query.container:
                raise
    return _kept_lines(candidate.kept.text if candidate.kept else "", query)


def _kept_lines(text: str, query: LogQuery) -> Iterator[bytes]:
    """Apply the query to a stored log, whose lines start with the kubelet's timestamps."""
    lines = text.removesuffix("\n").split("\n") if text else []
    for line in lines if query.tail is None else lines[max(len(lines) - query.tail, 0) :]:
        stamp, _, rest = line.partition(" ")
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:  # the start of a very long line was cut off
            moment, rest = None, line
        if not (moment and moment.tzinfo and query.since_time and moment < query.since_time):
            yield f"{line if query.timestamps else rest}\n".encode()
