"""Whether the cluster has Kueue, and in which versions."""

from typing import Any

from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.kube.errors import Missing, Rejected, Unreachable
from controlplane.cluster.kueue import names
from controlplane.cluster.models import Installation
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.errors import Invalid, Unavailable

_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")  # the last has only Topology, before Kueue 0.14
_NEEDED = (names.FLAVOR, names.CLUSTER_QUEUE, names.LOCAL_QUEUE, names.WORKLOAD)


def served_versions(kube: Kube) -> dict[str, str]:
    """The newest API version of each kind that is served. Raises Missing without Kueue."""
    served: dict[str, str] = {}
    wanted = {*names.CONFIG_KINDS, names.WORKLOAD}
    for api_version in (f"{names.GROUP}/{version}" for version in _VERSIONS):
        if served.keys() < wanted:
            served = dict.fromkeys(kube.kinds_of(api_version) & wanted, api_version) | served
    if absent := [kind for kind in _NEEDED if kind not in served]:
        message = f"Kueue is not installed: the cluster does not serve its {', '.join(absent)}."
        raise Missing(message, 404, "NotFound")
    return served


def require_kueue(before: SettingsSpec, after: SettingsSpec, **_: Any) -> None:
    """Reject a switch to Kueue admission if Kueue is missing or we may not read its Workloads."""
    if before.delegates or not after.delegates:
        return
    kube = connect()
    try:
        api_version = served_versions(kube)[names.WORKLOAD]
        kube.transport.request("GET", kube.path(api_version, names.WORKLOAD), {"limit": 1})
    except Missing as error:
        raise Invalid.at("spec.admission", f"{error} Install it, or use builtin.") from None
    except Rejected as error:
        message = f"Cellwright may not read Kueue's Workloads: {error}"
        raise Invalid.at("spec.admission", message) from None
    except Unreachable as error:
        raise Unavailable(f"Cannot ask the cluster whether it has Kueue: {error}") from None
    Installation.objects.update(kueue={"apiVersion": api_version})
