"""Quota lines, read against the hardware that exists."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scheduling.engine.hardware.cells import Cell, Chain
from scheduling.engine.hardware.matching import NODE, domain_of, is_model, level_name
from scheduling.engine.hardware.nodes import Pool
from scheduling.engine.hardware.topology import Hardware
from scheduling.engine.reasons.words import count_of, listed
from scheduling.engine.specs import Config, QueueSpec, QuotaLine

Pinned = defaultdict[Pool, list[tuple[str, int]]]  # each owner, with a mask of its GPUs


@dataclass(slots=True, eq=False)
class QuotaRequest:
    """One quota line."""

    queue: str
    number: int
    line: QuotaLine
    model: str = ""
    level: str = ""  # empty for a count
    gpus: int = 0
    chains: list[Chain] = field(default_factory=list)  # those that may serve it, and Bad ones
    pins: list[Cell] = field(default_factory=list)
    problem: str = ""  # why no state of this hardware could honour it

    def top_level(self, chain: Chain) -> int:
        """The largest cell that it takes from a chain."""
        level = chain.level_named(self.level) if self.level else None
        return len(chain.sizes) - 1 if level is None else level


def read_quotas(
    queues: Sequence[QueueSpec], hardware: Hardware, config: Config, in_use: Mapping[str, str]
) -> list[QuotaRequest]:
    """`in_use` gives the model that a queue runs on, for a line that names none."""
    asks = []
    pinned: Pinned = defaultdict(list)
    for queue in queues:
        for number, line in enumerate(queue.quota or ()):
            level = level_name(line.level, config)
            ask = QuotaRequest(queue.name, number, line, line.model.lower(), level, line.gpus)
            if line.pinned:
                _read_pin(ask, hardware, pinned)
            elif line.gpus or line.count:
                _read_amount(ask, hardware, in_use.get(queue.name, ""))
            asks.append(ask)
    return asks


def _matches(line: QuotaLine, chain: Chain) -> bool:
    return (not line.model or is_model(chain.pool, line.model)) and line.zone in ("", chain.zone)


def _read_amount(ask: QuotaRequest, hardware: Hardware, model_in_use: str) -> None:
    line = ask.line
    chains = [chain for chain in hardware.chains if _matches(line, chain)]
    if not chains:
        what = f"{line.model} GPUs" if line.model else "GPUs"
        where = f" in zone {line.zone}" if line.zone else ""
        known = f"; it has {listed(hardware.by_model)}" if hardware.by_model else ""
        ask.problem = f"The cluster has no {what}{where}{known}."
        return
    sizes = {chain.model: hardware.by_model[chain.model].size for chain in chains}
    if len(sizes) > 1:
        ask.problem = f"The cluster has {listed(sizes)}; say which GPU model this is for."
    # A cluster can gain a second model after the quota was accepted.
    ask.model = model_in_use if model_in_use in sizes else max(sizes, key=sizes.__getitem__)
    ask.chains = [chain for chain in chains if chain.model == ask.model]
    if ask.level:
        _read_cells(ask)


def _read_cells(ask: QuotaRequest) -> None:
    """Where cells of the level come in several sizes, the line means the commonest."""
    size_in = {}
    held = Counter[int]()
    for chain in ask.chains:
        if (level := chain.level_named(ask.level)) is not None:
            size_in[chain] = chain.sizes[level]
        elif chain.pool.tree and ask.level in dict(chain.pool.tree.levels):
            size_in[chain] = dict(chain.pool.tree.levels)[ask.level]  # its nodes are Bad
        else:
            continue
        held[size_in[chain]] += sum(root.size for root in chain.roots)
    if not held:
        names = dict.fromkeys(name for chain in ask.chains for name in chain.names)
        ask.problem = f"The {ask.model} nodes have no level {ask.level}; they have {listed(names)}."
        ask.chains = []
        return
    size = max(held, key=lambda size: (held[size], size))
    ask.gpus = size * ask.line.count
    ask.chains = [c for c in ask.chains if size_in.get(c) == size or not c.healthy]


def _read_pin(ask: QuotaRequest, hardware: Hardware, pinned: Pinned) -> None:
    line, level = ask.line, ask.level or NODE
    if cells := _cells_named(line, hardware):
        return _pin_cells(ask, cells, pinned)
    pools = [
        pool
        for pool in hardware.pools
        if _matches(line, pool.cell.chain) and _place_name(pool, level) == line.pinned
    ]
    places = {domain_of(pool.node.spec, level) for pool in pools}
    models = sorted({pool.model for pool in pools})
    if not pools:
        ask.problem = f"The cluster has no {level} {line.pinned} with {line.model or 'any'} GPUs."
    elif len(places) > 1:
        ask.problem = f"{line.pinned} is the name of {count_of(len(places), level)}."
    elif len(models) > 1:
        ask.problem = f"{line.pinned} has {listed(models)}; say which GPU model this is for."
    else:
        _pin_cells(ask, list(_covering(pools)), pinned)
    return None


def _cells_named(line: QuotaLine, hardware: Hardware) -> list[Cell]:
    """The cell that a tree gives this name or, if Bad nodes have broken it up, its pieces."""
    whole = []
    for pool in hardware.pools:
        for pin in pool.spec.tree.pins if pool.spec.tree else ():
            if pin.name == line.pinned and pin.level >= pool.cell.level:
                whole.append(pool)
            elif pin.name == line.pinned and (part := pool.part_with(pin.device, pin.level)):
                return [part]
    return list(_covering(whole))


def _pin_cells(ask: QuotaRequest, cells: list[Cell], pinned: Pinned) -> None:
    cells = list(dict.fromkeys(cells))
    masks = [(pool, pool.mask_of(cell)) for cell in cells for pool in cell.pools]
    for pool, mask in masks:
        if owner := next((queue for queue, gpus in pinned[pool] if gpus & mask), None):
            ask.problem = f"{ask.line.pinned} overlaps a cell that is pinned to queue {owner}."
            return
    for pool, mask in masks:
        pinned[pool].append((ask.queue, mask))
    ask.model, ask.gpus, ask.pins = cells[0].chain.model, sum(cell.size for cell in cells), cells


def _place_name(pool: Pool, level: str) -> str | None:
    spec = pool.node.spec
    return spec.name if level == NODE else dict(spec.topology).get(level, spec.labels.get(level))


def _covering(pools: list[Pool]) -> Iterator[Cell]:
    """The largest cells that hold these pools and no others."""
    inside = set(pools)
    for pool in pools:
        cell = pool.cell
        while cell.parent and inside.issuperset(cell.parent.pools):
            cell = cell.parent
        yield cell
