"""Lists everything in the cluster that has one of our labels, gates or taints."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from controlplane.cluster import labels
from controlplane.cluster.detaching import deployments
from controlplane.cluster.detaching.gates import controller_of, is_gated, label
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import Missing, Rejected
from controlplane.cluster.kueue import names as kueue
from controlplane.foundation.schema import Json

_CONTROLLERS = (
    *(("apps/v1", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")),
    *(("batch/v1", kind) for kind in ("CronJob", "Job")),
)
_LABELLED = {
    "v1": ("Service", "ConfigMap", "Secret", "PersistentVolumeClaim", "Namespace"),
    "resource.k8s.io/v1": ("ResourceClaimTemplate",),
    "resource.nvidia.com/v1beta1": ("ComputeDomain",),
}
HARMLESS_KINDS = {"Node", *kueue.CONFIG_KINDS, *(k for kinds in _LABELLED.values() for k in kinds)}
_KUEUE_VERSIONS = ("v1beta2", "v1beta1")
_ADMISSION = "admissionregistration.k8s.io"
_POLICY_VERSIONS = ("v1", "v1beta1", "v1alpha1")


@dataclass(slots=True)
class Survey:
    controllers: list[Json] = field(default_factory=list)
    replica_sets: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    pods: list[Json] = field(default_factory=list)
    hived_pods: list[Json] = field(default_factory=list)  # not yet bound
    others: list[Json] = field(default_factory=list)  # labelled objects that run no pods
    nodes: list[Json] = field(default_factory=list)
    policies: list[Json] = field(default_factory=list)  # admission policies that gate new pods
    unreadable: dict[str, str] = field(default_factory=dict)  # kind -> error

    @property
    def installations(self) -> set[str]:
        found = (label(each, labels.INSTALLATION) for each in (*self.controllers, *self.pods))
        return set(filter(None, found))


def take_survey(kube: Kube, custom_resources: Collection[tuple[str, str]]) -> Survey:
    """`custom_resources` has the apiVersion and kind of further controllers to list."""
    survey, controllers = Survey(), [*_CONTROLLERS, *sorted(custom_resources)]

    def read(api_version: str, kind: str, selector: str = "") -> list[Json]:
        try:
            return kube.list(api_version, kind, label_selector=selector)
        except Missing:
            return []
        except Rejected as error:
            survey.unreadable[kind] = str(error)
            return []

    for api_version, kind in controllers:
        for obj in read(api_version, kind):
            owner = controller_of(obj)
            if obj["kind"] == "ReplicaSet" and owner.get("kind") == "Deployment":
                survey.replica_sets[owner["uid"]].append(obj)
            elif _is_marked(obj):
                survey.controllers.append(obj)
    pods = read("v1", "Pod")
    survey.pods = list(filter(_is_marked, pods))
    survey.hived_pods = list(filter(_waits_for_extender, pods))
    survey.controllers += _other_controllers(kube, survey, {kind for _, kind in controllers})
    for api_version, kinds in (_LABELLED | _kueue_kinds(kube)).items():
        survey.others += [o for k in kinds for o in read(api_version, k, labels.INSTALLATION)]
    survey.nodes = read("v1", "Node")
    for version in _POLICY_VERSIONS:
        survey.policies = survey.policies or [
            policy
            for policy in read(f"{_ADMISSION}/{version}", "MutatingAdmissionPolicy")
            if labels.GATE in str(policy["spec"])
        ]
    return survey


def _is_marked(obj: Json) -> bool:
    named = label(obj, labels.INSTALLATION) or label(obj, labels.QUEUE)
    return bool(named) or deployments.needs_work(obj)


def _waits_for_extender(pod: Json) -> bool:
    limits = (each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
    return not pod["spec"].get("nodeName") and any(labels.HIVED_ENABLE in each for each in limits)


def _kueue_kinds(kube: Kube) -> dict[str, tuple[str, ...]]:
    for api_version in (f"{kueue.GROUP}/{version}" for version in _KUEUE_VERSIONS):
        if kube.serves(api_version, kueue.CLUSTER_QUEUE):
            return {api_version: kueue.CONFIG_KINDS}
    return {}


def _other_controllers(kube: Kube, survey: Survey, known: set[str]) -> Iterator[Json]:
    """Find gated controllers of unknown kinds by following owner references."""
    children, seen = [*survey.pods, *survey.controllers], set()
    while children:
        child = children.pop()
        owner = controller_of(child)
        if not owner or owner["kind"] in known or owner["uid"] in seen:
            continue
        seen.add(owner["uid"])
        namespace = child["metadata"].get("namespace")
        try:
            found = kube.get(owner["apiVersion"], owner["kind"], namespace, owner["name"])
        except Rejected as error:
            survey.unreadable[owner["kind"]] = str(error)
            continue
        if found:
            children.append(found)
            if is_gated(found):
                yield found
