"""Turns quotas into the cells that each queue is promised.

The plan is first made from the hardware and the quotas alone. If running guaranteed work does not
fit that plan, as after a fault or a changed quota, it is made again around that work and marked
`makeshift`, to be tried afresh when some of the work has ended.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from scheduling.engine.hardware.cells import Cell, Chain
from scheduling.engine.hardware.matching import NODE
from scheduling.engine.quotas.requests import QuotaRequest
from scheduling.engine.specs import QuotaLine

# The cells that a queue's running work is in: each promised cell, with the nodes or parts in use.
InUse = Mapping[Cell, Sequence[Cell]]


@dataclass(slots=True, eq=False)
class Grant:
    chain: Chain
    level: int
    cell: Cell | None = None  # where it must be bound

    @property
    def size(self) -> int:
        return self.chain.sizes[self.level]


class Planner:
    """Works on the chains' own free lists, and leaves them as it found them."""

    def __init__(self, chains: list[Chain], asks: list[QuotaRequest]) -> None:
        self.chains = chains
        self.asks = asks
        self.grants: dict[QuotaRequest, list[Grant]] = {ask: [] for ask in asks}
        self.granted = Counter[QuotaRequest]()  # GPUs
        self.provisional = False

    def plan(
        self, in_use: Mapping[str, InUse], rest_for: str | None
    ) -> dict[QuotaRequest, list[Grant]]:
        """`rest_for` is the queue that holds whatever is left."""
        for ask in self.asks:
            for cell in ask.pins:
                self._add(ask, Grant(cell.chain, cell.level, cell))
        movable = [ask for ask in self.asks if ask.chains]
        others = {queue: cells for queue, cells in in_use.items() if queue != rest_for}
        self._plan_afresh(movable)
        if not all(self._fits_plan(queue, cells) for queue, cells in others.items()):
            self.provisional = True
            for ask in movable:
                self._withdraw(ask)
            self._plan_around(movable, others)
        if rest_for is not None:
            parts = [part for parts in in_use.get(rest_for, {}).values() for part in parts]
            self._spare_if_possible(movable, others, parts)
            self._give_rest(rest_for, parts)
        plan = {ask: list(grants) for ask, grants in self.grants.items()}
        for ask in plan:
            self._withdraw(ask)
        return plan

    def _plan_afresh(self, asks: list[QuotaRequest]) -> None:
        # What is missing is charged to the last queues, whatever kind of line they have.
        left = {chain: chain.spare()[0] for chain in self.chains if chain.healthy}
        allowed = {}
        for ask in sorted(asks, key=lambda ask: not ask.line.zone):
            allowed[ask] = 0
            for chain in ask.chains:
                if share := min(left.get(chain, 0), ask.gpus - allowed[ask]):
                    left[chain] -= share
                    allowed[ask] += share
        for ask in asks:
            if ask.level:
                self._fill(ask, allowed[ask], whole_only=True)
        for ask, gpus in allowed.items():
            self._fill(ask, gpus)
        for ask in asks:
            self._fill(ask, ask.gpus)

    def _fits_plan(self, queue: str, in_use: InUse) -> bool:
        unbound: dict[tuple[Chain, int], list[Grant]] = {}
        for ask in self._asks_of(queue):
            for grant in self.grants[ask]:
                unbound.setdefault((grant.chain, grant.level), []).append(grant)
        for cell in in_use:
            grants = unbound.get((cell.chain, cell.level))
            if not grants or not cell.chain.may_bind(cell):
                return False
            grants.pop().cell = cell
            cell.chain.promised[cell.level] -= 1
            cell.chain.take(cell)
        return True

    def _spare_if_possible(
        self, asks: list[QuotaRequest], in_use: Mapping[str, InUse], cells: list[Cell]
    ) -> None:
        """Leave these cells to the work in them, if every line does as well without them."""
        cells = [cell for cell in cells if cell.chain.healthy]
        with _set_aside(cells) as count:
            if count == len(cells):
                return
        before = {ask: list(self.grants[ask]) for ask in asks}
        for ask in asks:
            self._withdraw(ask)
        self._plan_around(asks, in_use, cells)
        if all(_no_worse(self.grants[ask], before[ask]) for ask in asks):
            self.provisional = True
            return
        for ask in asks:
            self._withdraw(ask)
        for ask in asks:
            for grant in before[ask]:
                self._add(ask, grant)

    def _plan_around(
        self, asks: list[QuotaRequest], in_use: Mapping[str, InUse], spared: Sequence[Cell] = ()
    ) -> None:
        shaped = [ask for ask in asks if ask.level]
        for ask in shaped:
            self._fill(ask, ask.gpus, whole_only=True)
        users: dict[Cell, set[str]] = {}
        for queue, cells in in_use.items():
            for part in (part for parts in cells.values() for part in parts):
                above: Cell | None = part
                while above is not None:
                    users.setdefault(above, set()).add(queue)
                    above = above.parent
        for queue, cells in in_use.items():
            own = self._asks_of(queue)
            for ask in own:
                self._withdraw(ask)
            self._keep_all(own, cells, users)
            for ask in own:
                if ask.level:
                    self._fill(ask, ask.gpus, whole_only=True)
        with _set_aside(spared):
            for ask in sorted(asks, key=lambda ask: not ask.line.zone):
                self._fill(ask, ask.gpus)
            for ask in asks:
                self._merge(ask)

    def _keep_all(
        self, asks: list[QuotaRequest], in_use: InUse, users: Mapping[Cell, set[str]]
    ) -> None:
        # Under a lowered quota, whole racks would use it up and leave running work outside.
        affordable = sum(cell.size for cell in in_use) <= sum(ask.gpus for ask in asks)
        for cell, parts in in_use.items():
            if not (affordable and len(users[cell]) == 1 and self._keep(asks, cell)):
                for part in parts:
                    self._keep(asks, part)

    def _keep(self, asks: list[QuotaRequest], cell: Cell) -> bool:
        """Charge a cell that is in use to the line that suits it best."""
        chain = cell.chain
        able = [
            ask
            for ask in asks
            if chain in ask.chains
            and cell.level <= ask.top_level(chain)
            and self.granted[ask] + cell.size <= ask.gpus
        ]
        if not able or cell.free_ancestor() is None:
            return False
        ask = min(able, key=lambda a: (a.level != chain.names[cell.level], bool(a.level)))
        grant = Grant(chain, cell.level, cell)
        self._add(ask, grant)
        if min(chain.spare()) < 0:
            self._remove(ask, grant)
            return False
        return True

    def _fill(self, ask: QuotaRequest, gpus: int, *, whole_only: bool = False) -> None:
        """Promise the largest cells that can be, until the line has this many GPUs."""
        if self.granted[ask] >= gpus:
            return
        zones = self._zones_for(ask, gpus - self.granted[ask])
        options = [
            (chain, level)
            for chain in ask.chains
            if chain.healthy
            for level in range(ask.top_level(chain) if whole_only else 0, ask.top_level(chain) + 1)
        ]

        def preference(option: tuple[Chain, int]) -> tuple[int, ...]:
            chain, level = option
            size, node = chain.sizes[level], chain.pool.count
            return zones.index(chain.zone), -min(size, node), -size, node, level

        for chain, level in sorted(options, key=preference):
            wanted = (gpus - self.granted[ask]) // chain.sizes[level]
            for _ in range(min(wanted, chain.promisable(level)) if wanted else 0):
                self._add(ask, Grant(chain, level))

    def _zones_for(self, ask: QuotaRequest, gpus: int) -> list[str]:
        """Gangs stay in one zone, so a quota is kept in as few as can hold it."""
        spare = Counter[str]()
        for chain in ask.chains:
            spare[chain.zone] += chain.spare()[0] if chain.healthy else 0
        used = {grant.chain.zone for own in self._asks_of(ask.queue) for grant in self.grants[own]}
        return sorted(spare, key=lambda zone: (zone not in used, -min(spare[zone], gpus), zone))

    def _merge(self, ask: QuotaRequest) -> None:
        """Join cells in use, and enough unbound ones, into the larger cell that holds them."""
        for level in range(max(len(chain.sizes) for chain in ask.chains)):
            families: dict[Cell, list[Grant]] = {}
            unbound: dict[Chain, list[Grant]] = {}
            for grant in self.grants[ask]:
                if grant.level != level or level >= ask.top_level(grant.chain):
                    continue
                if grant.cell is None:
                    unbound.setdefault(grant.chain, []).append(grant)
                elif grant.cell.parent:
                    families.setdefault(grant.cell.parent, []).append(grant)
            for parent, bound in sorted(families.items(), key=lambda item: -len(item[1])):
                self._merge_into(ask, parent, bound, unbound.get(parent.chain, []))

    def _merge_into(
        self, ask: QuotaRequest, parent: Cell, bound: list[Grant], unbound: list[Grant]
    ) -> None:
        missing = len(parent.children) - len(bound)
        if missing > len(unbound) or missing != sum(child.is_free for child in parent.children):
            return
        parts = bound + unbound[:missing]
        for part in parts:
            self._remove(ask, part)
        whole = Grant(parent.chain, parent.level, parent)
        self._add(ask, whole)
        if min(parent.chain.spare()) >= 0:
            del unbound[:missing]
            return
        self._remove(ask, whole)
        for part in parts:
            self._add(ask, part)

    def _give_rest(self, queue: str, in_use: list[Cell]) -> None:
        """The rest is promised node by node, so that it never stands in another queue's way."""
        kept: dict[Chain, list[Cell]] = {}
        for part in in_use:
            kept.setdefault(part.chain, []).append(part)
        for chain in self.chains:
            ask = QuotaRequest(queue, 0, QuotaLine(), chain.model, NODE, chain.spare()[0], [chain])
            self.grants[ask] = []
            whole_nodes = chain.promisable(chain.node_level)
            for cell in kept.get(chain, ()):
                self._keep([ask], cell)
            self._fill(ask, ask.gpus)
            self._merge(ask)
            if chain.healthy:
                nodes = sum(grant.level == chain.node_level for grant in self.grants[ask])
                self.provisional |= nodes < whole_nodes
            ask.gpus = self.granted[ask]
        # Its quota does not shrink with a fault: what Bad nodes take from it is its shortfall.
        unclaimed = Counter[str]()
        for chain in self.chains:
            unclaimed[chain.model] += sum(root.size for root in chain.roots)
        for ask in self.grants:
            unclaimed[ask.model] -= ask.gpus
        for model, gpus in (+unclaimed).items():
            self.grants[QuotaRequest(queue, 0, QuotaLine(), model, NODE, gpus)] = []

    def _asks_of(self, queue: str) -> list[QuotaRequest]:
        return [ask for ask in self.asks if ask.queue == queue and ask.chains]

    def _add(self, ask: QuotaRequest, grant: Grant) -> None:
        self.grants[ask].append(grant)
        self.granted[ask] += grant.size
        if grant.cell:
            grant.chain.take(grant.cell)
        else:
            grant.chain.promised[grant.level] += 1

    def _remove(self, ask: QuotaRequest, grant: Grant) -> None:
        grants = self.grants[ask]
        grants.pop(-1 if grants[-1] is grant else grants.index(grant))
        self.granted[ask] -= grant.size
        if grant.cell:
            grant.chain.give_back(grant.cell)
        else:
            grant.chain.promised[grant.level] -= 1

    def _withdraw(self, ask: QuotaRequest) -> None:
        while self.grants[ask]:
            self._remove(ask, self.grants[ask][-1])


@contextmanager
def _set_aside(cells: Sequence[Cell]) -> Iterator[int]:
    """Take off the free lists, for a while, as many of these cells as the invariant allows."""
    taken = []
    for cell in cells:
        if cell.free_ancestor():
            cell.chain.take(cell)
            if min(cell.chain.spare()) < 0:
                cell.chain.give_back(cell)
            else:
                taken.append(cell)
    yield len(taken)
    for cell in taken:
        cell.chain.give_back(cell)


def _no_worse(grants: list[Grant], others: list[Grant]) -> bool:
    """As many GPUs, in cells as large, in no more zones."""
    sizes, other_sizes = (sorted((g.size for g in each), reverse=True) for each in (grants, others))
    zones, other_zones = (len({g.chain.zone for g in each}) for each in (grants, others))
    return sum(sizes) >= sum(other_sizes) and sizes >= other_sizes and zones <= other_zones
