"""Whether the cluster grants what controlplane.operations.permissions lists."""

from collections import defaultdict
from collections.abc import Iterator

from django.conf import settings

from controlplane.cluster.installation import current_settings
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import ClusterError
from controlplane.cluster.kube.transport import Transport
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.operations.doctor.denials import Denial, denials
from controlplane.operations.doctor.findings import Finding, Level, some
from controlplane.operations.permissions import Feature, permissions_for
from scheduling.hived.models import HivedConfig
from scheduling.models import Queue

# The others have a switch of their own name, under `rbac`.
_CHART_VALUES = {
    Feature.OBSERVE: "rbac.create",
    Feature.MANAGE: "observe=false, with rbac.namespaces empty or listing each queue's",
    Feature.HIVED: "hived.config or hived.extender.enabled",
}


def check_permissions(*, with_database: bool) -> Iterator[Finding]:
    chosen = current_settings() if with_database else SettingsSpec()
    queues = Queue.objects.all() if with_database else []
    namespaces = sorted({name for queue in queues for name in queue.namespaces})
    with_hived = with_database and HivedConfig.objects.exists()
    kube = Kube(Transport(settings.KUBECONFIG))
    try:
        needed, optional = _features(chosen, kube, with_hived)
        refused = denials(kube, permissions_for(needed | optional), namespaces)
    except ClusterError as error:
        remedy = "Correct CELLWRIGHT_KUBECONFIG. In a pod, leave it empty and mount the token."
        yield Finding(Level.FAILED, str(error), remedy)
        return
    by_feature = defaultdict(list)
    for denial in refused:
        by_feature[denial.permission.feature].append(denial)
    for feature, each in by_feature.items():
        is_needed = feature in needed and not all(denial.permission.optional for denial in each)
        level = Level.FAILED if is_needed else Level.WARNING
        yield Finding(level, " ".join(_sentences(each)), _remedy(feature))
    if granted := sorted((needed | optional) - by_feature.keys()):
        yield Finding(Level.OK, f"The cluster grants: {', '.join(granted)}.")


def _features(
    chosen: SettingsSpec, kube: Kube, with_hived: bool
) -> tuple[set[Feature], set[Feature]]:
    """The features that the settings require, and those that only some requests need."""
    uses_proxy = settings.KUBECONFIG and chosen.metrics.discovers
    optional = {Feature.EXPORTER_PROXY} if uses_proxy else set()
    if chosen.observing or settings.OBSERVE:
        return {Feature.OBSERVE}, optional
    marks_nodes = chosen.nodes.add_taints_to_gpu_nodes or chosen.nodes.add_labels_to_nodes
    switches = {
        Feature.KUEUE: chosen.delegates,
        Feature.NODE_MARKS: chosen.delegates or marks_nodes,
        Feature.HIVED: with_hived,
    }
    needed = {Feature.OBSERVE, Feature.MANAGE, *(each for each in switches if switches[each])}
    optional |= set(Feature) - {*switches, *needed, Feature.EXPORTER_PROXY, Feature.RAY}
    if kube.serves("ray.io/v1", "RayJob"):
        optional.add(Feature.RAY)
    return needed, optional


def _sentences(refused: list[Denial]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for denial in refused:
        by_reason[denial.permission.reason, denial.namespaces].append(denial.request)
    for (reason, namespaces), requests in by_reason.items():
        where = f" in {some(namespaces)}" if namespaces else ""
        yield f"To {reason}, it must be allowed to {', '.join(requests)}{where}."


def _remedy(feature: Feature) -> str:
    value = _CHART_VALUES.get(feature, f"rbac.{feature}")
    return f"Grant that to Cellwright's account. In the Helm chart it is {value}."
