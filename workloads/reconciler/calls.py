"""Carrying out a decision's calls to the cluster. No database here: these run in threads."""

import logging
import re
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from cellwright.common.durations import format_time
from cellwright.common.text import storable
from controlplane.cluster import labels
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import (
    AlreadyExists,
    ClusterError,
    Missing,
    Rejected,
    Unreachable,
)
from controlplane.foundation.schema import Json
from workloads.lifecycle.actions import (
    CheckVolumes,
    ClusterAction,
    Create,
    EmitEvent,
    Inquire,
    KeepLogs,
    PatchJob,
    Pin,
    Remove,
)
from workloads.lifecycle.bundles import UNREACHABLE
from workloads.lifecycle.controllers import is_controller
from workloads.lifecycle.excerpts import telling_line
from workloads.lifecycle.records import DOWNLOAD, Bundle, Reason, Ref, VolumeReport
from workloads.lifecycle.start_faults import INVALID, NAME_TAKEN
from workloads.reconciler import sharing
from workloads.reconciler.events import Warnings, is_warning, post_event
from workloads.reconciler.volume_checks import inspect_volumes

logger = logging.getLogger(__name__)

KEPT_LINES = 200
KEPT_BYTES = 64 * 1024
_MOST_LOG_BYTES = 4 * 2**20  # of the last lines; progress bars make lines of any length
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"
_NO_LOG = b"unable to retrieve container logs"  # a kubelet says so with the status 200
_TIMESTAMP = re.compile(r"^\d{4}-\S+ ", re.M)


@dataclass(slots=True)
class Caller:
    """Makes the calls of one workload."""

    kube: Kube
    installation: str
    workload: str  # its uid
    namespace: str
    warnings: Warnings = field(default_factory=Warnings)
    logs: list[tuple[int, str, str]] = field(default_factory=list)  # attempt, pod, text
    has_news: bool = False  # an answer that the watcher will not bring

    def perform(self, action: ClusterAction) -> None:
        """Raises Unreachable, once that is noted, so that the rest of the batch need not wait."""
        try:
            self._dispatch(action)
        except ClusterError as error:
            self.note_failure(action, error)
            if isinstance(error, Unreachable):
                raise

    def note_failure(self, action: ClusterAction, error: ClusterError) -> None:
        if isinstance(action, Create | Remove | PatchJob):
            self._note_error(action.bundle, _cause(error))
        elif isinstance(action, CheckVolumes) and isinstance(error, Rejected):
            self._note_unchecked(action, _cause(error))
        elif not isinstance(error, Missing | Unreachable):
            logger.warning("%s for %s failed: %s", type(action).__name__, self.workload, error)

    def _dispatch(self, action: ClusterAction) -> None:
        match action:
            case Create():
                self._create(action)
            case Pin(pod, patch):
                self.kube.patch("v1", "Pod", self.namespace, pod, patch)
            case Inquire():
                self._inquire(action)
            case CheckVolumes(progress, names):
                progress.volume_report = inspect_volumes(self.kube, self.namespace, names)
                self.has_news = True
            case KeepLogs():
                self._keep_logs(action)
            case Remove():
                self._remove(action)
            case PatchJob(bundle, name, patch):
                with suppress(Missing):
                    self.kube.patch("batch/v1", "Job", self.namespace, name, patch)
                self._note_error(bundle, None)
            case EmitEvent():
                post_event(self.kube, self.namespace, action)

    def _note_error(self, bundle: Bundle, error: Reason | None) -> None:
        self.has_news |= error != bundle.error
        bundle.error = error

    def _note_unchecked(self, action: CheckVolumes, cause: Reason) -> None:
        """Say why it waits, unless an earlier check has let it go on."""
        report = action.progress.volume_report
        if report is None or report.blocker:
            now, names = datetime.now(UTC), list(action.claim_names)
            action.progress.volume_report = VolumeReport(now, names, cause)
            self.has_news = True

    def _create(self, action: Create) -> None:
        for ref, wanted in zip(action.bundle.refs, action.objects, strict=True):
            ref.uid = self._ensure(ref, wanted, action.update)["metadata"]["uid"]
        action.bundle.created_at = datetime.now(UTC)
        self._note_error(action.bundle, None)
        self.has_news |= not is_controller(action.bundle.refs[-1].kind)

    def _ensure(self, ref: Ref, wanted: Json, update: bool) -> Json:
        address = (ref.api_version, ref.kind, self.namespace, ref.name)
        existing = self.kube.get(*address) if ref.uid else None
        if existing is None:
            try:
                return self._create_in_namespace(wanted)
            except AlreadyExists:
                existing = self.kube.get(*address)
        if existing is None or existing["metadata"].get("deletionTimestamp"):
            raise _busy(ref)
        if ref.shared and sharing.is_same(existing, wanted):
            return sharing.join(self.kube, existing, self.workload)
        attempt = wanted["metadata"]["labels"].get(labels.ATTEMPT)
        if ref.shared or not self._is_ours(existing, attempt):
            raise self._taken(ref, existing)
        if update and any(existing["spec"].get(k) != v for k, v in wanted["spec"].items()):
            return self.kube.patch(*address, {"spec": wanted["spec"]})
        return existing

    def _taken(self, ref: Ref, existing: Json) -> Rejected:
        if not ref.shared and self._is_ours(existing):
            return _busy(ref)  # of an earlier attempt, and about to be swept away
        message = f"{ref.kind} {ref.name} exists in {self.namespace}, and is not this workload's."
        return Rejected(message, 409, NAME_TAKEN)

    def _create_in_namespace(self, wanted: Json) -> Json:
        with suppress(Missing):
            return self.kube.create(wanted)
        metadata = {"name": self.namespace, "labels": {labels.INSTALLATION: self.installation}}
        with suppress(AlreadyExists):
            self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return self.kube.create(wanted)

    def _is_ours(self, existing: Json, attempt: int | str | None = None) -> bool:
        marks = existing["metadata"].get("labels") or {}
        # A volume passes from one workload to the next; whose it is was checked at submit.
        inherited = existing["kind"] == "PersistentVolumeClaim"
        ours = inherited or marks.get(labels.WORKLOAD) == self.workload
        ours &= not attempt or marks.get(labels.ATTEMPT) == str(attempt)
        return ours and marks.get(labels.INSTALLATION) == self.installation

    def _inquire(self, action: Inquire) -> None:
        events = [self.warnings.latest(self.kube, self.namespace, uid) for uid in action.uids]
        pulling = any(event.get("reason") == "Pulling" for event in events)
        self.has_news |= action.bundle.pulling and not pulling
        action.bundle.pulling, complaint = pulling, None
        if latest := next(filter(is_warning, events), None):
            complaint = Reason(latest.get("reason", "")[:64], storable(latest.get("message", "")))
        self.has_news |= complaint != action.bundle.complaint
        action.bundle.complaint = complaint

    def _keep_logs(self, action: KeepLogs) -> None:
        for pod, container in action.pods:
            try:
                stream = self.kube.logs(
                    self.namespace,
                    pod,
                    container,
                    KEPT_LINES,
                    timestamps=True,
                    limit_bytes=_MOST_LOG_BYTES,
                )
                with closing(stream):
                    tail = b"".join(stream)[-KEPT_BYTES:]
            except Rejected:
                continue
            except Unreachable:  # usually the node's kubelet; its cells must not wait for that
                return
            if tail.startswith(_NO_LOG):
                continue
            text = storable(tail.decode(errors="replace"))
            self.logs.append((action.attempt, pod, text))
            action.bundle.excerpts[pod] = telling_line(_TIMESTAMP.sub("", text))
        action.bundle.logs_kept = True

    def _remove(self, action: Remove) -> None:
        if action.logs:
            self._keep_logs(action.logs)
        if action.done_at and self._has_succeeded(action, action.done_at):
            action.bundle.succeeded = self.has_news = True
            return
        if action.grace_seconds is not None:
            # A kubelet keeps to the first grace that it is given, so ours must precede the
            # deletion of the controller, whose pods would get their own.
            self._stop_pods(action)
        for ref in reversed(action.refs):
            if ref.shared:
                self._leave(ref)
            else:
                self._delete(ref, action.attempt)
        action.bundle.removed = action.attempt is None or self._stop_pods(action)
        if action.logs:  # the API server answers, so a log that did not come is not waited for
            action.bundle.logs_kept = True
        self._note_error(action.bundle, None)
        self.has_news |= action.bundle.removed and bool(action.bundle.refs)

    def _leave(self, ref: Ref) -> None:
        if existing := self.kube.get(ref.api_version, ref.kind, self.namespace, ref.name):
            sharing.leave(self.kube, existing, self.installation, self.workload)

    def _delete(self, ref: Ref, attempt: int | None) -> None:
        """By uid, so that nothing else that has come to bear the name is ever deleted."""
        uid = ref.uid
        if not uid:  # the worker that made it may have died before it stored the answer
            existing = self.kube.get(ref.api_version, ref.kind, self.namespace, ref.name)
            if existing and self._is_ours(existing, attempt):
                uid = existing["metadata"]["uid"]
        if uid:
            self.kube.delete(ref.api_version, ref.kind, self.namespace, ref.name, uid)

    def _has_succeeded(self, action: Remove, size: int) -> bool:
        """If not, one pod is stopped as it was listed, so that the answer cannot go stale.

        The watcher may be behind, and work that has finished must not run again.
        """
        while True:
            pods = self._pods(action)
            if any("deletionTimestamp" in pod["metadata"] for pod in pods):
                return False
            unfinished = next((pod for pod in pods if not _has_finished(pod)), None)
            if unfinished is None:
                return sum(map(_ran_to_its_end, pods)) >= size
            version = unfinished["metadata"]["resourceVersion"]
            if self._stop_pod(unfinished, action.grace_seconds, version):
                return False

    def _stop_pods(self, action: Remove) -> bool:
        """Whether none is left. Asks the API server, because the watcher may be behind."""
        holding = False
        for pod in self._pods(action):
            if not _has_finished(pod):
                if action.disruption and "deletionTimestamp" not in pod["metadata"]:
                    self._mark_disrupted(pod, action.disruption)
                    if action.suspending:
                        self._untrack(pod)
                self._stop_pod(pod, action.grace_seconds)
                holding |= pod["spec"].get("nodeName", "") not in ("", *action.lost_nodes)
        return not holding

    def _pods(self, action: Remove) -> list[Json]:
        attempt = f"{labels.ATTEMPT}={action.attempt}"
        selector = ",".join(
            (
                f"{labels.INSTALLATION}={self.installation}",
                f"{labels.WORKLOAD}={self.workload}",
                f"!{labels.ATTEMPT}" if action.attempt == DOWNLOAD else attempt,
            )
        )
        return self.kube.list("v1", "Pod", self.namespace, label_selector=selector)

    def _mark_disrupted(self, pod: Json, cause: Reason) -> None:
        """As kube-scheduler does, so that a pod failure policy can tell that from a failure."""
        condition = {"type": "DisruptionTarget", "status": "True", **asdict(cause)}
        # Without a time, Kubernetes takes the condition for a stale one and resets it at once.
        condition["lastTransitionTime"] = format_time(datetime.now(UTC))
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": {"conditions": [condition]}}
        with suppress(Rejected):  # a courtesy, which must not keep the cells from their waiter
            address = ("v1", "Pod", self.namespace, pod["metadata"]["name"])
            self.kube.patch(*address, patch, "strategic", "status")

    def _untrack(self, pod: Json) -> None:
        """As a Job does when it is suspended, so that it counts neither a failure nor a success."""
        metadata = pod["metadata"]
        if _JOB_TRACKING in metadata.get("finalizers", ()):
            patch = {"uid": metadata["uid"], "$deleteFromPrimitiveList/finalizers": [_JOB_TRACKING]}
            with suppress(Missing):
                address = ("v1", "Pod", self.namespace, metadata["name"])
                self.kube.patch(*address, {"metadata": patch}, "strategic")

    def _stop_pod(self, pod: Json, cap: int | None, version: str | None = None) -> bool:
        """False if it has gone, or changed since `version`."""
        metadata = pod["metadata"]
        own = pod["spec"].get("terminationGracePeriodSeconds", 30)
        # Never 0, which would drop the pod's record while its containers may still be running.
        grace = own if cap is None else min(own, max(cap, 1))
        if metadata.get("deletionGracePeriodSeconds", grace + 1) <= grace:
            return True
        address = ("v1", "Pod", self.namespace, metadata["name"])
        return self.kube.delete(*address, metadata["uid"], grace, version=version)


def _busy(ref: Ref) -> Rejected:
    return Rejected(f"An earlier {ref.kind} {ref.name} is still being deleted.", 409, "Busy")


def _has_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def _ran_to_its_end(pod: Json) -> bool:
    """A program that its kubelet stops may exit with 0 too."""
    reasons = (each.get("reason") for each in pod["status"].get("conditions", []))
    return pod["status"]["phase"] == "Succeeded" and "TerminationByKubelet" not in reasons


def _cause(error: ClusterError) -> Reason:
    if isinstance(error, Rejected):
        reason = INVALID if error.status in (400, 422) else error.reason or "Rejected"
        return Reason(reason, storable(f"Kubernetes refused: {error.message}"))
    return Reason(UNREACHABLE, storable(str(error)))
