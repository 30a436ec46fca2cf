"""A container's requests and limits, and what its pod comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from controlplane.cluster.pod_rules import pod_specs
from controlplane.foundation.quantities import format_amount, parse_resources
from controlplane.foundation.schema import Json
from workloads.profiles.rules import Ask, merge_asks, requests_for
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
        """Kubernetes takes the limit where there is no request."""
        return {**self.limits, **self.requests}

    def without(self, names: Mapping[str, int]) -> "Amounts":
        sides = (self.requests, self.limits)
        return Amounts(*({k: v for k, v in side.items() if k not in names} for side in sides))

    def over(self, other: "Amounts") -> "Amounts":
        """Key by key, these win. What they would contradict in `other` is left out."""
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
    written: Amounts, defaults: Ask, floor: Ask, strategy: Strategy, pod_class: PodClass
) -> Amounts:
    """Limits are the ask. Requests are as the user wrote them, or else follow the strategy."""
    ask = {**merge_asks(defaults, written.requests), **written.limits}
    ask = merge_asks(ask, floor)
    requests = {**requests_for(ask, strategy, pod_class), **written.requests}
    requests = merge_asks(requests, requests_for(floor, strategy, pod_class))
    return Amounts(requests, ask)


def limit_devices(container: Json) -> None:
    """Kubernetes refuses a request for a device or for huge pages that has no limit."""
    resources = container.get("resources", {})
    for name, quantity in resources.get("requests", {}).items():
        if name not in ELASTIC:
            resources.setdefault("limits", {}).setdefault(name, quantity)


def pod_requests(pod: Json) -> dict[str, int]:
    """What kube-scheduler sets aside."""
    return pod_specs.pod_requests(pod_specs.read_spec(pod))


def beside_main(pod: Json) -> Json:
    """The pod with only the containers that run beside its first one."""
    sidecars = [each for each in pod.get("initContainers", []) if each.get("restartPolicy")]
    return {**pod, "containers": pod["containers"][1:], "initContainers": sidecars}
