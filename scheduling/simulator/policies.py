"""Builds the nodes, queues and claims with which the engine simulates each policy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import count

from scheduling.engine import (
    DEFAULT_QUEUE,
    ClaimSpec,
    Config,
    Engine,
    GpuPool,
    NodeSpec,
    PodSet,
    QueueSpec,
    QuotaLine,
)
from scheduling.simulator.trace import Job

_MODEL = "simulated"


class Policy(StrEnum):
    SHARED = "shared"
    RESERVED = "reserved"
    PRIVATE = "private"
    COUNTS = "counts"

    @property
    def description(self) -> str:
        return {
            Policy.SHARED: "cells and borrowing",
            Policy.RESERVED: "cells only",
            Policy.PRIVATE: "each queue alone on its own hardware",
            Policy.COUNTS: "GPU counts only, no borrowing",
        }[self]


@dataclass(frozen=True, slots=True)
class Setup:
    quotas: Mapping[str, int]
    policy: Policy = Policy.SHARED
    gpus_per_node: int = 8
    checkpoint_seconds: float = 1800  # 0 loses nothing; infinity starts again from the beginning


def build_engines(setup: Setup) -> list[tuple[list[str], Engine]]:
    """One engine for each independent cluster, with the queues that submit to it."""
    size = setup.gpus_per_node
    if setup.policy is Policy.PRIVATE:
        clusters = [([name], _own_nodes(gpus, size)) for name, gpus in setup.quotas.items()]
    else:
        clusters = [(list(setup.quotas), [size] * math.ceil(sum(setup.quotas.values()) / size))]
    numbers = count(1)
    engines = []
    for queues, node_sizes in clusters:
        engine = Engine(Config(explain=False))
        for gpus in node_sizes:
            engine.set_node(NodeSpec(f"node-{next(numbers):04d}", (GpuPool(_MODEL, gpus),)))
        # `default` would otherwise get the last node's GPUs that are in no quota.
        default = [] if DEFAULT_QUEUE in queues else [QueueSpec(DEFAULT_QUEUE, quota=())]
        engine.set_queues([*(_queue(name, setup) for name in queues), *default])
        engines.append((queues, engine))
    return engines


def _own_nodes(gpus: int, size: int) -> list[int]:
    """Node sizes that match a quota's cells: whole nodes, then a half node, a pair, a GPU."""
    whole, rest = divmod(gpus, size)
    return [size] * whole + [
        1 << bit for bit in reversed(range(rest.bit_length())) if rest >> bit & 1
    ]


def _queue(name: str, setup: Setup) -> QueueSpec:
    gpus = setup.quotas[name]
    if setup.policy is Policy.COUNTS:
        # It has no cells, and takes any free GPUs up to its limit. The engine sees that as
        # borrowing, so an infinite minimum run time turns fair-share preemption off.
        return QueueSpec(name, quota=(), limits={"gpus": gpus}, min_run_seconds=math.inf)
    return QueueSpec(name, quota=(QuotaLine(_MODEL, gpus),) if gpus else ())


def claim_for(id: str, job: Job, setup: Setup) -> ClaimSpec:
    """A gang of whole-node pods, and one smaller pod for the rest."""
    whole, rest = divmod(job.gpus, setup.gpus_per_node)
    pod_sets = (PodSet("whole", whole, setup.gpus_per_node), PodSet("rest", 1, rest))
    return ClaimSpec(
        id,
        tuple(pods for pods in pod_sets if pods.count and pods.gpus),
        queue=job.queue,
        queued_at=job.submit,
        borrow=setup.policy in (Policy.SHARED, Policy.COUNTS),
    )
