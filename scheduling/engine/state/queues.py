"""A queue while the engine runs: its cells, its line and what it holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from scheduling.engine.quotas.virtual_cells import View
from scheduling.engine.specs import QueueSpec
from scheduling.engine.state.claims import WHOLE, Claim
from scheduling.engine.state.pending import PendingQueue


class Queue:
    def __init__(self, spec: QueueSpec, *, known: bool) -> None:
        self.name = spec.name
        self.spec = spec
        self.known = known  # False: claims name it, but it does not exist
        self.line = PendingQueue()
        self.views: dict[tuple[str, str], View] = {}  # by (model, pinned cell)
        self.quota = Counter[str]()  # GPUs by model
        self.missing = Counter[str]()  # of those, what no healthy hardware could be found for
        self.guaranteed: dict[Claim, None] = {}  # charged to its cells
        self.uncharged: dict[Claim, None] = {}  # borrowed or CPU-only
        self.priorities = Counter[int]()  # of the guaranteed
        self.uncharged_priorities = Counter[int]()
        self.borrowed = Counter[str]()  # hundredths of a GPU, by model
        self.totals = {"cpu": 0, "memory": 0, "gpus": 0}
        self.changed = 0  # the ledger's change count when its cells last gained room
        self.promotions_tried = (-1, -1)
        self.blockers: tuple[str, ...] | None = None  # those to name to its waiters, once known

    @property
    def is_open(self) -> bool:
        return self.known and not self.spec.held

    def count(self, claim: Claim, sign: int) -> None:
        """Add a claim that holds or reserves slots to the queue's sums, or with -1 take it out."""
        if not claim.is_workload:
            return
        self.blockers = None
        charged = claim.guaranteed and claim.gpus > 0
        members = self.guaranteed if charged else self.uncharged
        priorities = self.priorities if charged else self.uncharged_priorities
        if sign > 0:
            members[claim] = None
        else:
            del members[claim]
        priorities[claim.priority] += sign
        if not priorities[claim.priority]:
            del priorities[claim.priority]
        if not charged:
            self.borrowed[claim.model] += sign * claim.amount
        for name, amount in claim.totals.items():
            self.totals[name] += sign * amount

    def over_limit(
        self, *claims: Claim, alone: bool = False, without: Collection[Claim] = ()
    ) -> str | None:
        """The first cap that these claims would pass, on top of what runs unless `alone`."""
        for name, limit in self.spec.limits.items():
            asked = sum(claim.totals.get(name, 0) for claim in claims)
            used = 0 if alone else self.totals.get(name, 0)
            used -= sum(claim.totals.get(name, 0) for claim in without)
            if claims[0].totals.get(name) and used + asked > limit * unit_of(name):
                return name
        return None


def unit_of(limit: str) -> int:
    return WHOLE if limit == "gpus" else 1
