"""Fits default CPU and memory to the namespace's LimitRanges and quotas, and to the node."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace

from controlplane.cluster.pod_rules.admission import AdmissionRules
from controlplane.cluster.pod_rules.pod_specs import pod_limits, pod_requests, read_spec
from controlplane.foundation.quantities import GIB
from controlplane.foundation.schema import Json
from scheduling.engine import PodSet
from workloads.render.plan import Elastic
from workloads.render.resources import Amounts, beside_main

# The smallest request that a default can shrink to.
MIN_DEFAULT = {"cpu": 10, "memory": GIB // 32}
# Per GPU, for limits that have to shrink too. Below this it is better to wait than to run.
_MIN_LIMIT = {"cpu": 1000, "memory": 4 * GIB}


def digest_of(rules: AdmissionRules) -> str:
    """Hash the rules that affect a plan. Quota usage is left out."""
    quotas = [replace(quota, used={}) for quota in rules.quotas]
    text = repr((rules.limit_ranges, quotas, rules.runtime_classes or {}))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def fit_container(rules: AdmissionRules, pod: Json, container: Json, written: Amounts) -> None:
    """Clamp the container's CPU and memory to the namespace's bounds, except what is `written`."""
    if not (rules.limit_ranges or rules.quotas):
        return
    amounts, bounds = Amounts.read(container["resources"]), rules.container_bounds
    others = _others_of(rules, pod, container)
    for name in MIN_DEFAULT:
        request, limit = amounts.requests[name], amounts.limits[name]
        lowest = _lowest(rules, name, others)
        ratio = min(_ratios(rules, name), default=math.inf)
        if name not in written.limits:
            caps = [limit, bounds.max.get(name, limit), *_quotas_on(rules, f"limits.{name}")]
            if name in rules.pod_bounds.max:
                caps.append(rules.pod_bounds.max[name] - others.limits.get(name, 0))
            if name in written.requests:
                caps.append(request if _caps_limits(rules, name) else limit)
            limit = max(min(caps), lowest, written.requests.get(name, 1))
        if name not in written.requests:
            request = min(max(request, lowest, math.ceil(limit / ratio)), limit)
        amounts.requests[name], amounts.limits[name] = request, limit
    container["resources"] |= amounts.write()


def make_elastic(
    rules: AdmissionRules, pods: PodSet, pod: Json, floors: Mapping[str, int], replicas: int
) -> tuple[PodSet, dict[str, Elastic]]:
    """Let the engine grant the first container less than its defaults, down to `floors`."""
    admitted = rules.complete(pod)
    main = admitted["containers"][0]
    others, asked = _others_of(rules, pod, pod["containers"][0]), Amounts.read(main["resources"])
    beside = pod_requests(read_spec(beside_main(admitted)))
    elastic, smallest = {}, {}
    for name, floor in floors.items():
        least = max(MIN_DEFAULT[name], floor, _lowest(rules, name, others))
        limit = asked.limits[name]
        if _caps_limits(rules, name):
            shares = (hard // replicas for hard in _quotas_on(rules, f"limits.{name}"))
            rests = (share - others.limits.get(name, 0) for share in shares)
            limit = max(min(limit, _MIN_LIMIT[name] * max(pods.gpus, 1), *rests), least)
            least = max(least, math.ceil(limit / min(_ratios(rules, name), default=math.inf)))
        if least < asked.requests[name]:
            elastic[name] = Elastic(least, limit, beside.get(name, 0))
            smallest[name] = least + elastic[name].beside
    shrink(main, elastic, smallest)
    spec = read_spec(admitted)
    least_requests, least_limits = pod_requests(spec), pod_limits(spec)
    pods = replace(
        pods,
        least={name: least_requests[name] for name in elastic},
        least_limits={name: least_limits[name] for name in elastic},
    )
    return pods, elastic


def shrink(container: Json, elastic: Mapping[str, Elastic], granted: Mapping[str, int]) -> None:
    """Lower the container's requests to the pod's grant. Limits drop only if they must."""
    amounts = Amounts.read(container["resources"])
    for name in elastic.keys() & granted.keys():
        wanted, low = amounts.requests[name], elastic[name]
        amounts.requests[name] = request = min(wanted, granted[name] - low.beside)
        extra = (amounts.limits[name] - low.limit) * (request - low.request)
        amounts.limits[name] = low.limit + extra // (wanted - low.request)
    container["resources"] |= amounts.write()


def _others_of(rules: AdmissionRules, pod: Json, container: Json) -> Amounts:
    """The resources of the pod's other containers. Download steps run alone, so have none."""
    if container is not pod["containers"][0] or not rules.limit_ranges:
        return Amounts()
    spec = read_spec(rules.complete(beside_main(pod)))
    return Amounts(pod_requests(spec, overhead=False), pod_limits(spec, overhead=False))


def _lowest(rules: AdmissionRules, name: str, others: Amounts) -> int:
    for_pod = rules.pod_bounds.min.get(name, 0) - others.requests.get(name, 0)
    return max(rules.container_bounds.min.get(name, 0), for_pod)


def _ratios(rules: AdmissionRules, name: str) -> list[float]:
    bounds = (rules.container_bounds, rules.pod_bounds)
    return [float(each.max_ratio[name]) for each in bounds if name in each.max_ratio]


def _quotas_on(rules: AdmissionRules, entry: str) -> list[int]:
    return [quota.hard[entry] for quota in rules.quotas if entry in quota.hard]


def _caps_limits(rules: AdmissionRules, name: str) -> bool:
    return bool(_ratios(rules, name) or _quotas_on(rules, f"limits.{name}"))
