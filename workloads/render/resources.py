"""Arithmetic on containers' requests and limits, and on pods' totals."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from controlplane.cluster.pod_rules import pod_specs
from controlplane.foundation.quantities import format_amount, parse_resources
from controlplane.foundation.schema import Json
from workloads.profiles.rules import Quantities, max_of, requests_for
from workloads.profiles.spec import PodClass, Strategy
from workloads.spec.kubernetes.containers import ELASTIC


@dataclass(frozen=True, slots=True)
class Amounts:
    requests: dict[str, int] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, resources: Mapping[str, Mapping[str, str]]) -> "Amounts":
        return cls(*(parse_resources(resources.get(side, {})) for side in ("requests", "limits")))

    @property
    def needed(self) -> dict[str, int]:
        """The effective requests: Kubernetes uses the limit where there is no request."""
        return {**self.limits, **self.requests}

    def without(self, names: Mapping[str, int]) -> "Amounts":
        sides = (self.requests, self.limits)
        return Amounts(*({k: v for k, v in side.items() if k not in names} for side in sides))

    def over(self, other: "Amounts") -> "Amounts":
        """Layer these amounts over `other`, dropping those of `other` that would conflict."""
        requests = {k: v for k, v in other.requests.items() if self._allows(k, request=v)}
        limits = {k: v for k, v in other.limits.items() if self._allows(k, limit=v)}
        return Amounts({**requests, **self.requests}, {**limits, **self.limits})

    def _allows(self, name: str, request: int | None = None, limit: int | None = None) -> bool:
        if name not in ELASTIC:
            return name not in self.needed
        if request is not None:
            return request <= self.limits.get(name, request)
        return limit is None or limit >= self.requests.get(name, 0)

    def write(self) -> Json:
        sides = {"requests": self.requests, "limits": self.limits}
        return {
            side: {name: format_amount(name, amount) for name, amount in amounts.items()}
            for side, amounts in sides.items()
            if amounts
        }


def complete(
    written: Amounts,
    defaults: Quantities,
    floor: Quantities,
    strategy: Strategy,
    pod_class: PodClass,
) -> Amounts:
    """Fill in limits from the defaults and floor, and unwritten requests by the strategy."""
    limits = {**max_of(defaults, written.requests), **written.limits}
    limits = max_of(limits, floor)
    requests = {**requests_for(limits, strategy, pod_class), **written.requests}
    requests = max_of(requests, requests_for(floor, strategy, pod_class))
    return Amounts(requests, limits)


def limit_devices(container: Json) -> None:
    """Copy device and huge page requests to limits, which Kubernetes requires for them."""
    resources = container.get("resources", {})
    for name, quantity in resources.get("requests", {}).items():
        if name not in ELASTIC:
            resources.setdefault("limits", {}).setdefault(name, quantity)


def pod_requests(pod: Json) -> dict[str, int]:
    """The pod's total requests, as kube-scheduler counts them."""
    return pod_specs.pod_requests(pod_specs.read_spec(pod))


def beside_main(pod: Json) -> Json:
    """The pod with only the containers that run beside its first one."""
    sidecars = [each for each in pod.get("initContainers", []) if each.get("restartPolicy")]
    return {**pod, "containers": pod["containers"][1:], "initContainers": sidecars}
