"""The Job, pod or gang that was adopted, as the watcher last saw it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import msgspec

from controlplane.cluster import labels
from controlplane.cluster.columns import Footprint
from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.foundation.schema import Json
from workloads.adoption.terms import Malformed, Terms, joined, read_terms
from workloads.drivers import owned_drivers
from workloads.lifecycle.controller_status import ControllerStatus
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.records import Ref
from workloads.render import WORKERS

_PLACING = ("nodeSelector", "affinity", "tolerations")


class Kind(StrEnum):
    JOB = "Job"
    POD = "Pod"
    GANG = "Gang"


@dataclass(frozen=True, slots=True)
class GatedPod:
    """A pod that waits behind the gate, or a Job's template."""

    pod: PodView
    requests: Mapping[str, int]
    footprint: Footprint = field(default_factory=Footprint)

    @property
    def labels_and_annotations(self) -> dict[str, str]:
        return {**self.pod.annotations, **self.pod.labels}

    @property
    def gpus(self) -> dict[str, int]:
        return gpu_requests(self.requests)

    @property
    def shape(self) -> str:
        """The same for pods that can take each other's place."""
        constraints = [self.pod.constraints.get(key) for key in _PLACING]
        if ports := self.footprint.get("hostPorts"):
            constraints.append(ports)
        if terms := self.footprint.get("antiAffinity"):  # and the labels that these look at
            keys = {each["key"] for term in terms for each in term["selector"]}
            constraints.append({key: self.pod.labels.get(key) for key in keys})
        text = msgspec.json.encode([self.requests, constraints], order="sorted")
        return f"pods-{hashlib.sha256(text).hexdigest()[:8]}"


@dataclass(frozen=True, slots=True)
class JobView:
    uid: str
    name: str
    template: GatedPod
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    suspended: bool = True
    pod_count: int = 1
    conditions: list[Json] = field(default_factory=list)
    paused: bool = False  # its parallelism is 0
    admitted: GatedPod | None = None  # its template as admission will complete it, if known
    refusal: str | None = None  # why admission would refuse its pods

    @property
    def labels_and_annotations(self) -> dict[str, str]:
        """A Job is a gang already, so a gang that its pods name means nothing."""
        merged = {**self.template.labels_and_annotations, **self.annotations, **self.labels}
        return {key: value for key, value in merged.items() if not key.startswith(labels.GANG)}

    @property
    def is_gated(self) -> bool:
        pod = self.template.pod
        return labels.GATE in pod.gates and pod.labels.get(labels.ADOPTED_JOB) == self.uid

    @property
    def status(self) -> ControllerStatus:
        return owned_drivers()[Kind.JOB].read_status({"conditions": self.conditions})

    @property
    def ref(self) -> Ref:
        return Ref("batch/v1", Kind.JOB, self.name, self.uid)


@dataclass
class AdoptedWork:
    kind: Kind
    name: str
    job: JobView | None = None  # None once it is gone
    terms: Terms = field(default_factory=Terms)
    waiting: list[GatedPod] = field(default_factory=list)  # oldest first
    left_out: list[tuple[GatedPod, str]] = field(default_factory=list)  # and why
    fault: str = ""  # in a Job's own terms

    @classmethod
    def of_job(cls, name: str, job: JobView | None, pods: Iterable[GatedPod]) -> "AdoptedWork":
        work = cls(Kind.JOB, name, job, waiting=list(pods))
        try:
            work.terms = read_terms(job.labels_and_annotations if job else {})
            if job:
                _require_placeable(job.template)
        except Malformed as error:
            work.fault = str(error)
        return work

    @classmethod
    def of_pods(cls, kind: Kind, name: str, pods: Iterable[GatedPod]) -> "AdoptedWork":
        work = cls(kind, name)
        for each in pods:
            try:
                _require_placeable(each)
                work.terms = joined(work.terms, read_terms(each.labels_and_annotations))
            except Malformed as error:
                work.left_out.append((each, str(error)))
            else:
                work.waiting.append(each)
        return work

    @property
    def title(self) -> str:
        return f"{'The gang' if self.kind is Kind.GANG else self.kind} {self.name}"

    @property
    def size(self) -> int:
        return self.job.pod_count if self.job else self.terms.gang_size or 1

    @property
    def gated(self) -> list[GatedPod]:
        return [*self.waiting, *(each for each, _ in self.left_out)]

    @cached_property
    def gated_by_uid(self) -> dict[str, GatedPod]:
        return {each.pod.uid: each for each in self.gated}

    def pod_set_of(self, gated_pod: GatedPod) -> str:
        """Admission may change a Job's pods, so they are not told apart by their shape."""
        return WORKERS if self.kind is Kind.JOB else gated_pod.shape


def pod_ref(pod: PodView) -> Ref:
    return Ref("v1", "Pod", pod.name, pod.uid)


def _require_placeable(gated_pod: GatedPod) -> None:
    if gated_pod.pod.constraints.get("nodeName"):  # a template takes the gate, but no pod would
        raise Malformed("A pod with a nodeName cannot wait in a queue; use a nodeSelector.")
    if len(gated_pod.gpus) > 1:
        raise Malformed(f"A pod can have one kind of GPU, not {' and '.join(gated_pod.gpus)}.")
