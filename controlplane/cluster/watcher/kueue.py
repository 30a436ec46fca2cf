"""The watch of Kueue's Workloads, which runs only while Kueue admits some of our work."""

from collections.abc import Callable
from typing import Any

import msgspec

from controlplane.cluster import labels
from controlplane.cluster.columns import KueueDemand, KueuePodSet
from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kueue import names
from controlplane.cluster.kueue.conditions import wants_quota
from controlplane.cluster.watcher import wire
from controlplane.cluster.watcher.columns import template_needs
from controlplane.cluster.watcher.feed import Feed, Listed, Source, Update
from controlplane.foundation.schema import Json

FEED = "KueueWorkload"
_CONDITION_FIELDS = ("type", "status", "reason", "message")


class KueueWatch:
    def __init__(self, kube: Kube, publish: Callable[[Update], None]) -> None:
        self._kube, self._publish = kube, publish
        self.feeds: list[Feed] = []  # one, or none

    def follow(self, api_version: str | None) -> None:
        if api_version == next((feed.source.api_version for feed in self.feeds), None):
            return
        for feed in self.feeds:
            feed.stop()
        if api_version is None:
            self.feeds = []
            self._publish(Listed(FEED, []))
            return
        source = Source(api_version, names.WORKLOAD, _Workload, _columns, names.JOB_UID, FEED)
        self.feeds = [Feed(self._kube, source, self._publish)]
        self.feeds[0].start()


class _Workload(wire.Object):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


def _columns(workload: _Workload) -> Json:
    metadata, conditions = workload.metadata, workload.status.get("conditions") or []
    return {
        "uid": metadata.uid,
        "job_uid": metadata.labels.get(names.JOB_UID, ""),
        "namespace": metadata.namespace,
        "name": metadata.name,
        "conditions": [
            {key: each.get(key, "") for key in _CONDITION_FIELDS} for each in conditions
        ],
        "cluster_queue": (workload.status.get("admission") or {}).get("clusterQueue", ""),
        "demand": _demand(workload.spec) if wants_quota(conditions) else None,
        "created_at": metadata.creation_timestamp,
    }


def _demand(spec: Json) -> KueueDemand | None:
    """The Workload's GPU pod sets, leaving out our own, which have claims."""
    pod_sets, level = [], ""
    for each in spec.get("podSets") or []:
        try:
            pod, count = template_needs(each["template"]), each.get("count", 1)
        except (KeyError, msgspec.ValidationError):  # its schema is laxer than a pod's
            return None
        label_set = each["template"].get("metadata", {}).get("labels") or {}
        if count and gpu_requests(pod["requests"]) and labels.WORKLOAD not in label_set:
            pod_sets.append(KueuePodSet(count=count, pod=pod))
            level = level or (each.get("topologyRequest") or {}).get("required", "")
    demand = KueueDemand(queue=spec.get("queueName", ""), level=level, podSets=pod_sets)
    return demand if pod_sets else None
