"""Reads and posts Kubernetes events."""

import threading
import time

from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import Unreachable
from controlplane.cluster.kube.events import event_about
from controlplane.foundation.schema import Json
from workloads.lifecycle.actions import EmitEvent

# kube-scheduler sends these in the background, so one can arrive after the kubelet's first.
_SCHEDULERS = ("Scheduled", "FailedScheduling")
_PROGRESS = ("VolumePermissionChangeInProgress",)  # a warning only that it takes long
_KEEP_FOR_COST = 10  # a list of warnings serves for this many times as long as it took
_LONGEST_KEPT_SECONDS = 8


def events_about(kube: Kube, namespace: str, uid: str) -> list[Json]:
    """Newest first, and without kube-scheduler's: a pod's own status has the same."""
    events = kube.list("v1", "Event", namespace, field_selector=f"involvedObject.uid={uid}")
    relevant = (event for event in events if event.get("reason") not in _SCHEDULERS)
    return sorted(relevant, key=_order, reverse=True)


class Warnings:
    """Remembers for a while which objects of each namespace have a warning. Thread-safe.

    The API server reads all of a namespace's events to find one object's. When hundreds of
    workloads start slowly because it is busy, asking for each would make it busier still.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[str, tuple[float, set[str]]] = {}  # until when, and the uids
        self._outage: tuple[float, Unreachable] | None = None  # the latest, and when

    def latest(self, kube: Kube, namespace: str, uid: str) -> Json:
        """The latest event of an object that has had a warning. A new one may be seen late."""
        if not self._has_any(kube, namespace, uid):
            return {}
        return next(iter(events_about(kube, namespace, uid)), {})

    def _has_any(self, kube: Kube, namespace: str, uid: str) -> bool:
        requested_at = time.monotonic()
        with self._lock:
            # Or each thread that waited here would sit out a time-out of its own.
            if self._outage and self._outage[0] > requested_at:
                raise self._outage[1]
            now = time.monotonic()
            self._known = {name: each for name, each in self._known.items() if each[0] > now}
            if namespace not in self._known:
                events = self._list(kube, namespace)
                relevant = (each for each in events if each.get("reason") not in _SCHEDULERS)
                keep = min((time.monotonic() - now) * _KEEP_FOR_COST, _LONGEST_KEPT_SECONDS)
                uids = {each["involvedObject"].get("uid") for each in relevant}
                self._known[namespace] = time.monotonic() + keep, uids
            return uid in self._known[namespace][1]

    def _list(self, kube: Kube, namespace: str) -> list[Json]:
        try:
            return kube.list("v1", "Event", namespace, field_selector="type=Warning")
        except Unreachable as error:
            self._outage = None if error.answered else (time.monotonic(), error)
            raise


def is_warning(event: Json) -> bool:
    return event.get("type") == "Warning" and event.get("reason") not in _PROGRESS


def post_event(kube: Kube, namespace: str, event: EmitEvent) -> None:
    about, what = event.about, event.what
    involved = {"apiVersion": about.api_version, "kind": about.kind, "name": about.name}
    involved |= {"namespace": namespace, "uid": about.uid}
    naming = {"generateName": "cellwright-"}
    kube.create(event_about(involved, naming, what.reason, what.message, warning=event.warning))


def _order(event: Json) -> tuple[str, int]:
    """Most senders give whole seconds; within one, the order of arrival decides."""
    repeated = (event.get("series") or {}).get("lastObservedTime")
    moment = repeated or event.get("lastTimestamp") or event.get("eventTime") or ""
    version = event["metadata"].get("resourceVersion", "")
    return str(moment)[:19], int(version) if version.isdecimal() else 0
