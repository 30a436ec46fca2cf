"""Detaches each object and reports the outcome. It deletes nothing and stops no pod."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum

from controlplane.cluster import labels
from controlplane.cluster.detaching import deployments
from controlplane.cluster.detaching.gates import is_gated, label, ungate_patch
from controlplane.cluster.detaching.survey import HARMLESS_KINDS, Survey, take_survey
from controlplane.cluster.kube.client import Kube, address
from controlplane.cluster.kube.errors import ClusterError, Missing, Rejected
from controlplane.cluster.kueue.names import QUEUE_NAME
from controlplane.foundation.errors import Conflict, NotFound
from controlplane.foundation.schema import Json

_THREADS = 16
_KAIWO_TAINT = "kaiwo.silogen.ai/gpu"
# Their controllers leave running pods alone when the template changes.
_NO_RESTART_KINDS = ("CronJob", "ReplicaSet", "RayCluster", "RayJob")


class Outcome(StrEnum):
    FREED = "freed"
    BLOCKED = "blocked"  # it will keep pods from starting until someone acts
    REMAINS = "remains"


@dataclass(frozen=True, slots=True)
class Item:
    outcome: Outcome
    kind: str
    namespace: str | None
    name: str
    note: str


def _item(outcome: Outcome, obj: Json, note: str) -> Item:
    return Item(outcome, *address(obj)[1:], note)


@dataclass(frozen=True, slots=True)
class Detacher:
    kube: Kube
    custom_resources: Collection[tuple[str, str]]  # by apiVersion and kind, from the drivers
    installation: str | None = None
    dry_run: bool = False
    allow_restarts: bool = False
    resume: bool = False

    def run(self) -> list[Item]:
        survey = take_survey(self.kube, self.custom_resources)
        self._check_installation(survey)
        controllers = list(filter(self._is_ours, survey.controllers))
        with ThreadPoolExecutor(_THREADS) as threads:
            items = list(threads.map(lambda each: self._controller(each, survey), controllers))
            # Listed again, because the old templates may have made more meanwhile.
            pods = survey.pods if self.dry_run or not controllers else self._pods(survey)
            items += threads.map(self._pod, [p for p in pods if self._is_ours(p) and is_gated(p)])
        return [*filter(None, items), *self._leftovers(survey)]

    def _check_installation(self, survey: Survey) -> None:
        found = sorted(survey.installations)
        if self.installation is None and len(found) > 1:
            raise Conflict(f"Several installations use this cluster; name one: {', '.join(found)}.")
        if self.installation and found and self.installation not in found:
            raise NotFound(f"That installation has no work here. These have: {', '.join(found)}.")

    def _is_ours(self, obj: Json) -> bool:
        """Whether to detach it. Adopted objects have no installation label, and count as ours."""
        owner = label(obj, labels.INSTALLATION)
        named = self.installation is None or owner in (None, self.installation)
        return named and not obj["metadata"].get("deletionTimestamp")

    def _pods(self, survey: Survey) -> list[Json]:
        if "Pod" in survey.unreadable:
            return []
        return self.kube.list("v1", "Pod", field_selector="spec.nodeName=")

    def _pod(self, pod: Json) -> Item | None:
        return self._change(pod, "Released to kube-scheduler.", lambda: self._ungate(pod))

    def _controller(self, obj: Json, survey: Survey) -> Item | None:
        kind = obj["kind"]
        if kind == "Job":
            return self._job(obj)
        if kind == "Deployment" and deployments.needs_work(obj):
            owned = survey.replica_sets[obj["metadata"]["uid"]]
            if "ReplicaSet" in survey.unreadable:
                return _item(Outcome.BLOCKED, obj, "Its ReplicaSets cannot be read.")
            note = "Its template is ungated, with no rollout."
            return self._change(obj, note, lambda: deployments.ungate(self.kube, obj, owned))
        if not is_gated(obj):
            return _if_made_by_us(obj, "It runs on, outside any quota.")
        if not (self.allow_restarts or _updates_in_place(obj)):
            note = (
                "Its new pods will be gated. Changing that may restart its pods: --allow-restarts."
            )
            return _item(Outcome.BLOCKED, obj, note)
        return self._change(obj, "Its template is ungated.", lambda: self._ungate(obj))

    def _job(self, job: Json) -> Item | None:
        spec, status = job["spec"], job.get("status", {})
        ended = {each["type"] for each in status.get("conditions", []) if each["status"] == "True"}
        if ended & {"Complete", "Failed"}:
            return _if_made_by_us(job, "It has finished.")
        if spec.get("suspend"):
            return self._suspended_job(job)
        if not is_gated(job):
            return _if_made_by_us(job, "It runs to its end.")
        if _makes_no_more_pods(job):
            return _item(Outcome.REMAINS, job, "It runs to its end, and makes no more pods.")
        note = "A started Job's template is immutable. Detach again when it makes new pods."
        return _item(Outcome.BLOCKED, job, note)

    def _suspended_job(self, job: Json) -> Item | None:
        if labels.STOPPED in (job["metadata"].get("annotations") or {}):
            return _item(Outcome.REMAINS, job, "Cellwright stopped it, and it stays suspended.")
        by_kueue = label(job, QUEUE_NAME) and label(job, labels.INSTALLATION)
        if is_gated(job):
            freed = self._change(job, "Its template is ungated.", lambda: self._ungate(job))
            if freed is None or freed.outcome is Outcome.BLOCKED or by_kueue:
                return freed
        if by_kueue:
            return _item(Outcome.REMAINS, job, "It waits for Kueue.")
        if not self.resume:
            note = "It is suspended, and has no gate: --resume starts it."
            return _item(Outcome.BLOCKED, job, note)
        resume = {"spec": {"suspend": False}}
        return self._change(
            job, "Ungated and resumed.", lambda: self.kube.patch(*address(job), resume)
        )

    def _ungate(self, obj: Json) -> None:
        self.kube.patch(*address(obj), ungate_patch(obj), "json")

    def _change(self, obj: Json, note: str, change: Callable[[], object]) -> Item | None:
        try:
            if not self.dry_run:
                change()
        except Missing as error:
            if self.kube.get(*address(obj)) is None:
                return None
            return _item(Outcome.BLOCKED, obj, f"{error} Detach again.")
        except ClusterError as error:
            return _item(Outcome.BLOCKED, obj, _why(error))
        return _item(Outcome.FREED, obj, note)

    def _leftovers(self, survey: Survey) -> Iterator[Item]:
        for policy in survey.policies:
            yield _item(Outcome.BLOCKED, policy, "It gates new pods. Delete it, and detach again.")
        for pod in survey.hived_pods:
            yield _item(Outcome.REMAINS, pod, "It waits for an extender: HiveD's or Cellwright's.")
        for kind, why in survey.unreadable.items():
            holds_pods = kind not in HARMLESS_KINDS
            outcome = Outcome.BLOCKED if holds_pods else Outcome.REMAINS
            yield Item(outcome, kind, None, "*", f"Not examined: {why}")
        for obj in filter(self._is_ours, survey.others):
            is_volume = obj["kind"] == "PersistentVolumeClaim"
            note = "It holds data." if is_volume else "Cellwright made it."
            yield _item(Outcome.REMAINS, obj, note)
        for node in survey.nodes:
            taints = {taint["key"] for taint in node["spec"].get("taints", [])}
            if _KAIWO_TAINT in taints:
                yield _item(Outcome.REMAINS, node, f"It has the taint {_KAIWO_TAINT}.")
            if label(node, labels.AVOID):
                yield _item(Outcome.REMAINS, node, f"It has the label {labels.AVOID}.")


def _if_made_by_us(obj: Json, note: str) -> Item | None:
    return _item(Outcome.REMAINS, obj, note) if label(obj, labels.INSTALLATION) else None


def _updates_in_place(obj: Json) -> bool:
    spec = obj["spec"]
    strategy = spec.get("updateStrategy") or spec.get("upgradeStrategy") or {}
    return obj["kind"] in _NO_RESTART_KINDS or strategy.get("type") in ("OnDelete", "None")


def _makes_no_more_pods(job: Json) -> bool:
    """Whether all the Job's pods exist and it retries none, as with our own Jobs."""
    spec, status = job["spec"], job.get("status", {})
    made = status.get("active", 0) + status.get("succeeded", 0)
    retries = spec.get("backoffLimit") or spec.get("podFailurePolicy")
    return not retries and made >= (spec.get("completions") or spec.get("parallelism", 1))


def _why(error: ClusterError) -> str:
    if isinstance(error, Rejected) and "field is immutable" in str(error):
        return "It has run before, so its template is immutable. Make it again without the gate."
    return str(error)[:300]
