"""Which idle or overdue GPU users to stop, so that Kueue can start a waiter. Pure.

Kueue counts GPUs and knows no cells, so this does too: a waiter needs quota by Kueue's sums, and
nodes with enough free GPUs.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scheduling.engine import EvictionReason, NodeSpec, PodSet
from scheduling.engine.hardware.matching import domain_of, pool_matches, selects, untolerated


@dataclass(frozen=True, slots=True)
class Share:
    """A ClusterQueue, as far as GPUs go."""

    nominal: Mapping[str, int] = field(default_factory=dict)  # by model
    cohort: str = ""
    borrows: bool = False
    most: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class User:
    id: str
    queue: str  # empty if it uses no quota
    model: str
    gpus: int
    seats: Mapping[str, int]  # GPUs by node
    reason: EvictionReason | None = None  # why it may be stopped


@dataclass(frozen=True, slots=True)
class Waiter:
    id: str
    title: str
    queue: str  # empty if it has its quota already
    resource: str
    pod_sets: Sequence[PodSet]  # those that have no node yet
    level: str = ""  # all in one cell of this level


class Tally:
    """What is in use, which a search changes as it tries victims."""

    def __init__(self, nodes: Collection[NodeSpec], shares: Mapping[str, Share]) -> None:
        self._nodes = [node for node in nodes if node.healthy and node.gpus]
        self._shares = shares
        self._on_node: Counter[tuple[str, str]] = Counter()  # by node and model
        self._in_queue: Counter[tuple[str, str]] = Counter()  # by queue and model

    def add(self, user: User, sign: int = 1) -> None:
        self._in_queue[user.queue, user.model] += sign * user.gpus
        for node, gpus in user.seats.items():
            self._on_node[node, user.model] += sign * gpus

    def victims_for(self, waiter: Waiter, candidates: Sequence[User]) -> list[User] | None:
        """Candidates of which none can be spared, the early ones first. None if all will not do."""
        places = list(self._places(waiter))
        if self._fit(waiter, places):
            return []
        for user in candidates:
            self.add(user, -1)
        possible, victims = self._fit(waiter, places) is not None, []
        for user in reversed(candidates):
            self.add(user)
            if possible and not self._fit(waiter, places):
                self.add(user, -1)
                victims.append(user)
        for user in victims:
            self.add(user)
        return victims[::-1] if possible else None

    def keep_room(self, waiter: Waiter) -> None:
        """So that the next waiter does not count on the same GPUs."""
        if user := self._fit(waiter, list(self._places(waiter))):
            self.add(user)

    def _places(self, waiter: Waiter) -> Iterator[tuple[str, dict[str, int]]]:
        """Each model and set of nodes that could hold the gang, with the nodes' GPU counts."""
        places: dict[tuple[str, object], dict[str, int]] = defaultdict(dict)
        for node in self._nodes:
            domain = domain_of(node, waiter.level) if waiter.level else ""
            allowed = all(selects(p, node) and not untolerated(p, node) for p in waiter.pod_sets)
            for pool in node.gpus if allowed and domain is not None else ():
                suits = all(pool_matches(pods, pool) for pods in waiter.pod_sets)
                if suits and pool.resource == waiter.resource:
                    places[pool.model, domain][node.name] = pool.count
        return ((model, sizes) for (model, _), sizes in places.items())

    def _fit(self, waiter: Waiter, places: list[tuple[str, dict[str, int]]]) -> User | None:
        """The waiter as it would be if it started now."""
        gpus = sum(pods.count * pods.gpus for pods in waiter.pod_sets)
        models = {m for m in {model for model, _ in places} if self._admits(waiter.queue, m, gpus)}
        for model, sizes in places:
            if model in models and (seats := self._seat(waiter.pod_sets, model, sizes)):
                return User(waiter.id, waiter.queue, model, gpus, seats)
        return None

    def _admits(self, queue: str, model: str, gpus: int) -> bool:
        if not queue:
            return True
        share = self._shares.get(queue, Share())
        in_all = sum(used for (name, _), used in self._in_queue.items() if name == queue)
        if share.most is not None and in_all + gpus > share.most:
            return False
        if self._in_queue[queue, model] + gpus <= share.nominal.get(model, 0):
            return True
        unused = sum(
            other.nominal.get(model, 0) - self._in_queue[name, model]
            for name, other in self._shares.items()
            if other.cohort == share.cohort
        )
        return bool(share.borrows and share.cohort) and gpus <= unused

    def _seat(
        self, pod_sets: Sequence[PodSet], model: str, sizes: Mapping[str, int]
    ) -> Counter[str] | None:
        seats: Counter[str] = Counter()
        for pods in sorted(pod_sets, key=lambda pods: -pods.gpus):
            left = pods.count
            for node, size in sizes.items():
                free = size - self._on_node[node, model] - seats[node]
                if taken := min(left, max(free, 0) // pods.gpus):
                    seats[node] += taken * pods.gpus
                    left -= taken
            if left:
                return None
        return seats
