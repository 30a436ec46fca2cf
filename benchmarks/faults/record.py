"""What the API server has shown of every pod, and the invariants that this history breaks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from controlplane.cluster import labels
from controlplane.sandbox.hardware import NVIDIA_GPU
from controlplane.sandbox.kube import Object

HALF_RUNNING_SECONDS = 60  # a gang's pods never start or stop in the same instant


class Invariant(StrEnum):
    LOST = "lost"
    RUN_TWICE = "runTwice"
    OVERBOOKED = "overbooked"
    HALF_RUNNING = "halfRunning"
    ORPHAN = "orphan"
    STOPPED = "stopped"
    STALLED = "stalled"


@dataclass(frozen=True, slots=True)
class Order:
    """A workload that the load submits. No two have the same name."""

    name: str
    queue: str
    pods: int
    gpus_each: int
    seconds: int | None  # None: until it is cancelled
    spare: bool = False  # it runs on lent GPUs, and may be preempted


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    name: str
    attempt: tuple[str, str]  # the workload's uid, and the attempt's number
    node: str  # bound to, or released for; empty while it is gated
    bound: bool
    gpus: int
    phase: str
    deleted: bool

    @classmethod
    def read(cls, pod: Object) -> "Pod":
        metadata, spec = pod["metadata"], pod["spec"]
        limits = (each.get("resources", {}).get("limits", {}) for each in spec["containers"])
        return cls(
            uid=metadata["uid"],
            name=metadata["name"],
            attempt=(metadata["labels"][labels.WORKLOAD], metadata["labels"][labels.ATTEMPT]),
            node=spec.get("nodeName") or _pinned_node(spec),
            bound="nodeName" in spec,
            gpus=sum(int(each.get(NVIDIA_GPU, 0)) for each in limits),
            phase=pod["status"]["phase"],
            deleted="deletionTimestamp" in metadata,
        )

    @property
    def order_name(self) -> str:
        return self.name.partition("-")[0]

    @property
    def holds_gpus(self) -> bool:
        return self.phase in ("Pending", "Running") and bool(self.node)


def _pinned_node(spec: Object) -> str:
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    pins = [
        pin for term in terms.get("nodeSelectorTerms", []) for pin in term.get("matchFields", [])
    ]
    return str(pins[0]["values"][0]) if pins and not spec.get("schedulingGates") else ""


@dataclass(slots=True)
class _Attempt:
    nodes: set[str] = field(default_factory=set)
    bound: set[str] = field(default_factory=set)  # pods' uids, as are the next
    succeeded: set[str] = field(default_factory=set)
    half_running_since: float | None = None


class Record:
    """The history of every pod, from the API server alone. Not thread-safe."""

    def __init__(self, gpus_a_node: int) -> None:
        self.violations: dict[tuple[Invariant, str], str] = {}
        self.preemptions: set[tuple[str, str]] = set()
        self._gpus_a_node = gpus_a_node
        self._orders: dict[str, Order] = {}
        self._cancelled: set[str] = set()
        self._removed_nodes: set[str] = set()
        self._pods: dict[str, Pod] = {}
        self._attempts: dict[str, dict[tuple[str, str], _Attempt]] = defaultdict(dict)

    def ordered(self, order: Order) -> None:
        self._orders[order.name] = order

    def cancelled(self, name: str) -> None:
        self._cancelled.add(name)

    def node_removed(self, name: str) -> None:
        self._removed_nodes.add(name)

    def violate(self, invariant: Invariant, subject: str, message: str) -> None:
        self.violations.setdefault((invariant, subject), message)

    def saw(self, pod: Pod) -> None:
        order = self._orders.get(pod.order_name)
        if order is None:
            self.violate(Invariant.ORPHAN, pod.name, f"Nobody asked for the pod {pod.name}.")
            return
        before, self._pods[pod.uid] = self._pods.get(pod.uid), pod
        attempt = self._attempts[order.name].setdefault(pod.attempt, _Attempt())
        attempt.nodes.add(pod.node)
        if pod.bound:
            attempt.bound.add(pod.uid)
        # A pod that exits with 0 once it is told to stop may only have saved a checkpoint.
        if pod.phase == "Succeeded" and not (before and before.deleted):
            attempt.succeeded.add(pod.uid)
        if before and before.phase == "Running" and pod.deleted and not before.deleted:
            self._check_stop(order, pod)
        if pod.phase == "Running" and pod.node not in self._removed_nodes:
            self._check_only_run(order, pod)
        if pod.holds_gpus:
            self._check_room(pod.node)

    def saw_go(self, uid: str) -> None:
        pod = self._pods.pop(uid, None)
        if pod and pod.phase == "Running" and not pod.deleted:
            self._check_stop(self._orders[pod.order_name], pod)

    def saw_all(self, pods: Iterable[Pod]) -> None:
        """Apply a fresh list. The order of the missed events is unknown, so endings go first."""
        listed = {pod.uid: pod for pod in pods}
        for uid in self._pods.keys() - listed.keys():
            self.saw_go(uid)
        for pod in sorted(listed.values(), key=lambda pod: pod.holds_gpus):
            self.saw(pod)

    def check_gangs(self, now: float) -> None:
        running: dict[tuple[str, tuple[str, str]], set[str]] = defaultdict(set)
        for pod in self._living():
            if pod.phase == "Running":
                running[pod.order_name, pod.attempt].add(pod.uid)
        for (name, key), uids in running.items():
            attempt, size = self._attempts[name][key], self._orders[name].pods
            if len(uids | attempt.succeeded) >= size:
                attempt.half_running_since = None
            elif attempt.half_running_since is None:
                attempt.half_running_since = now
            elif now - attempt.half_running_since > HALF_RUNNING_SECONDS:
                self.violate(
                    Invariant.HALF_RUNNING, name, f"{name} ran {len(uids)} of {size} pods."
                )

    def is_bound(self, name: str) -> bool:
        size = self._orders[name].pods
        return any(len(each.bound) >= size for each in self._attempts[name].values())

    def is_running(self, name: str) -> bool:
        pods = [pod for pod in self._living() if pod.order_name == name and not pod.deleted]
        return sum(pod.phase == "Running" for pod in pods) == self._orders[name].pods

    def is_done(self, name: str) -> bool:
        size = self._orders[name].pods
        return any(len(each.succeeded) >= size for each in self._attempts[name].values())

    def busy_nodes(self) -> list[str]:
        return sorted({pod.node for pod in self._living() if pod.phase == "Running"})

    def _living(self) -> list[Pod]:
        """A pod outlasts its node in the API server, but runs no more."""
        pods = self._pods.values()
        return [pod for pod in pods if pod.holds_gpus and pod.node not in self._removed_nodes]

    def _check_stop(self, order: Order, pod: Pod) -> None:
        lost_a_node = self._attempts[order.name][pod.attempt].nodes & self._removed_nodes
        if lost_a_node or order.name in self._cancelled:
            return
        if order.spare:
            self.preemptions.add(pod.attempt)
        else:
            self.violate(Invariant.STOPPED, pod.name, f"{pod.name} was stopped as it ran.")

    def _check_only_run(self, order: Order, pod: Pod) -> None:
        others = {
            key: each for key, each in self._attempts[order.name].items() if key != pod.attempt
        }
        running = {each.attempt for each in self._living() if each.phase == "Running"}
        if any(workload != pod.attempt[0] for workload, _ in others):
            how = "is of a second workload, made from the same request"
        elif any(len(each.succeeded) >= order.pods for each in others.values()):
            how = "runs although an earlier attempt succeeded"
        elif running & others.keys():
            how = "runs beside a pod of another attempt"
        else:
            return
        self.violate(Invariant.RUN_TWICE, order.name, f"{pod.name} {how}.")

    def _check_room(self, node: str) -> None:
        """Released pods count too: kube-scheduler would hide the fault, by not binding them."""
        pods = [pod for pod in self._living() if pod.node == node]
        if (gpus := sum(pod.gpus for pod in pods)) > self._gpus_a_node:
            names = ", ".join(sorted(pod.name for pod in pods))
            self.violate(Invariant.OVERBOOKED, node, f"{node} was given {gpus} GPUs: {names}.")
