"""A queue's virtual cells, grouped so that a large quota still fits on a page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scheduling.columns import PromisedCell

_MAX_UNGROUPED = 24


@dataclass(frozen=True, slots=True)
class Cells:
    cell: PromisedCell  # the first of them
    count: int
    gpus: int
    used: int
    nodes: list[str]


def group_cells(cells: Sequence[PromisedCell]) -> list[Cells]:
    """Unbound cells of one kind are shown together; bound ones too, once they are many."""
    few_bound = sum(bool(cell["nodes"]) for cell in cells) <= _MAX_UNGROUPED
    kinds = defaultdict(list)
    for index, cell in enumerate(cells):
        alone = cell["pinned"] or (cell["nodes"] and few_bound)
        kind = (cell["gpuModel"], cell["level"], cell["gpus"], cell["healthy"], not cell["nodes"])
        kinds[index if alone else kind].append(cell)
    folded = [
        Cells(
            cell=same[0],
            count=len(same),
            gpus=sum(cell["gpus"] for cell in same),
            used=sum(cell["usedGpus"] for cell in same),
            nodes=[node for cell in same for node in cell["nodes"]],
        )
        for same in kinds.values()
    ]
    return sorted(folded, key=lambda cells: (not cells.nodes, -cells.cell["gpus"]))
