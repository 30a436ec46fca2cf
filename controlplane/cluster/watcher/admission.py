"""The optional watches of LimitRanges, ResourceQuotas and RuntimeClasses."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from controlplane.cluster.pod_rules.admission import LIMIT_RANGE, RESOURCE_QUOTA, RUNTIME_CLASS
from controlplane.cluster.watcher import wire
from controlplane.cluster.watcher.feed import Source
from controlplane.foundation.schema import Json

KINDS = {LIMIT_RANGE: "v1", RESOURCE_QUOTA: "v1", RUNTIME_CLASS: "node.k8s.io/v1"}


class _Object(wire.Object):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}
    # A RuntimeClass has these in place of a spec.
    overhead: dict[str, Any] = {}
    scheduling: dict[str, Any] = {}


def sources() -> Iterable[Source]:
    for kind, api_version in KINDS.items():
        # A nameless sentinel row records that RuntimeClasses were listed, even if there are none.
        sentinel = [_columns(_Object(metadata=wire.Metadata(uid=kind)), kind)]
        yield Source(
            api_version,
            kind,
            _Object,
            partial(_columns, kind=kind),
            always_listed=sentinel if kind == RUNTIME_CLASS else (),
            forget_if_forbidden=True,
        )


def _columns(obj: _Object, kind: str) -> Json:
    runtime = {"overhead": obj.overhead, "scheduling": obj.scheduling}
    return {
        "uid": obj.metadata.uid,
        "kind": kind,
        "namespace": obj.metadata.namespace,
        "name": obj.metadata.name,
        "spec": runtime if kind == RUNTIME_CLASS else obj.spec,
        "status": obj.status,
    }
