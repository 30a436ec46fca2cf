"""Whether the hardware can honour a change of quotas, and how many GPUs each then has."""

from collections import Counter
from collections.abc import Mapping

from scheduling.engine import Engine, QueueStatus, QuotaProblem, check_quotas
from scheduling.hardware import Hardware
from scheduling.specs import QueueSpec
from scheduling.translate import engine_queue

Specs = Mapping[str, QueueSpec]  # by name, oldest first


def quota_problems(before: Specs, after: Specs, hardware: Hardware) -> list[QuotaProblem]:
    """Why the quotas that grew do not fit the hardware. A line of -1 blames the whole quota.

    A quota that stays or shrinks is never refused, even if hardware has since been lost.
    """
    grown = [name for name, spec in after.items() if _grows(before.get(name), spec)]
    kept = [name for name in after if name not in grown]
    if not grown:
        return []

    def check(names: list[str]) -> list[QuotaProblem]:
        queues = [engine_queue(name, after[name]) for name in names]
        return check_quotas(queues, hardware.nodes.values(), hardware.config)

    problems = check(kept + grown)
    own = [problem for problem in problems if problem.queue in grown]
    if own or not problems:
        return own
    already = {(problem.queue, problem.line) for problem in check(kept)}
    return [
        QuotaProblem(grown[-1], -1, f"It would cost the queue {each.queue} quota. {each.message}")
        for each in problems
        if (each.queue, each.line) not in already
    ]


def promised(specs: Specs, hardware: Hardware) -> dict[str, QueueStatus]:
    """Each queue's quota in GPUs and cells, on an empty cluster."""
    engine = Engine(hardware.config)
    for node in hardware.nodes.values():
        engine.set_node(node)
    engine.set_queues(engine_queue(name, spec) for name, spec in specs.items())
    return engine.queue_statuses()


def _grows(before: QueueSpec | None, after: QueueSpec) -> bool:
    return bool(_amounts(after) - _amounts(before or QueueSpec()))


def _amounts(spec: QueueSpec) -> Counter[tuple[str, ...]]:
    amounts: Counter[tuple[str, ...]] = Counter()
    for line in engine_queue("", spec).quota or ():
        what = (line.model.lower(), line.level, line.pinned, line.zone)
        amounts[what] += 1 if line.pinned else line.gpus + line.count
    return amounts
