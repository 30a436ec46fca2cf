"""A pod's node constraints: building them, converting them for the engine, and pinning the pod."""

from collections.abc import Iterable, Sequence
from copy import deepcopy

from controlplane.cluster import labels
from controlplane.cluster.pod_rules.pod_specs import PREFERRED, REQUIRED
from controlplane.foundation.schema import Json
from scheduling.pod_templates import TERM_KEYS, required_terms
from workloads.profiles.spec import Rule
from workloads.render.context import Context
from workloads.render.drafts import Draft
from workloads.render.edits import extend
from workloads.render.plan import WORKERS


def require(pod: Json, terms: Sequence[Json]) -> None:
    """AND these alternative terms into the pod's required node affinity."""
    if not terms:
        return
    combined = [_both(old, new) for old in required_terms(pod) or [{}] for new in terms]
    _node_affinity(pod)[REQUIRED] = {"nodeSelectorTerms": combined}


def prefer(pod: Json, requirement: Json) -> None:
    term = {"weight": 100, "preference": {"matchExpressions": [requirement]}}
    extend(_node_affinity(pod), PREFERRED, [term])


def _node_affinity(pod: Json) -> Json:
    affinity: Json = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    return affinity


def _both(first: Json, second: Json) -> Json:
    parts = {key: [*(first.get(key) or []), *(second.get(key) or [])] for key in TERM_KEYS}
    return deepcopy({key: part for key, part in parts.items() if part})


def one_of(key: str, values: Iterable[str]) -> Json:
    return {"key": key, "operator": "In", "values": list(values)}


def on_node(node: str) -> Json:
    return {"matchFields": [one_of("metadata.name", [node])]}


def pin_patch(constraints: Json, node: str, gates: Iterable[str] = ()) -> Json:
    """The merge patch that pins a gated pod to its node and releases it.

    `constraints` holds the pod's affinity, and `gates` are the names of its gates. Terms are
    ORed, so the pin is added to every one.
    """
    terms = [_both(term, on_node(node)) for term in required_terms(constraints) or [{}]]
    others = [{"name": gate} for gate in gates if gate != labels.GATE]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    return {"spec": {"affinity": affinity, "schedulingGates": others or None}}


def add_constraints(context: Context, draft: Draft) -> None:
    """Merge the workload's constraints with the template's own."""
    spec, pod = context.spec, draft.pod
    extend(pod, "tolerations", (toleration.dump() for toleration in spec.tolerations))
    terms = required_terms(pod)
    # The rest are preferences, which a pinned pod has no use for.
    _add_anti_affinity(pod, pod.pop("affinity", {}))
    require(pod, terms)
    if node := pod.pop("nodeName", None):
        require(pod, [on_node(node)])  # a pod with a nodeName can have no gate
    if draft.role != WORKERS:
        return
    if spec.affinity:
        require(pod, required_terms({"affinity": spec.affinity.dump()}))
        _add_anti_affinity(pod, spec.affinity.dump())
    for key, value in spec.node_selector.items():
        if pod.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            context.refuse(f"spec.nodeSelector.{key}", "Contradicts the pod's own nodeSelector.")


def _add_anti_affinity(pod: Json, affinity: Json) -> None:
    if terms := affinity.get("podAntiAffinity", {}).get(REQUIRED):
        extend(pod.setdefault("affinity", {}).setdefault("podAntiAffinity", {}), REQUIRED, terms)


def apply_rule(draft: Draft, rule: Rule) -> None:
    """Apply a profile rule to the pod, except for its resources."""
    pod, metadata = draft.pod, draft.template["metadata"]
    if rule.scheduler_name:
        pod["schedulerName"] = rule.scheduler_name
    if rule.priority_class_name:
        pod.setdefault("priorityClassName", rule.priority_class_name)
    metadata["labels"] = {**metadata.get("labels", {}), **rule.labels}
    metadata["annotations"] = {**metadata.get("annotations", {}), **rule.annotations}
    extend(pod, "tolerations", (toleration.dump() for toleration in rule.tolerations))
    if rule.required:
        require(pod, [{"matchExpressions": [each.dump() for each in rule.required]}])
    if rule.preferred:
        extend(_node_affinity(pod), PREFERRED, (term.dump() for term in rule.preferred))


def tolerate(pod: Json, keys: Iterable[str], effect: str = "") -> None:
    known = {
        toleration.get("key")
        for toleration in pod.get("tolerations", [])
        if toleration.get("operator") == "Exists"
    }
    scope = {"effect": effect} if effect else {}
    new = ({"key": key, "operator": "Exists", **scope} for key in keys if key not in known)
    extend(pod, "tolerations", new)
