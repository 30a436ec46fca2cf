"""How fast the engine decides, and how its rebuild and memory grow with the cluster.

    python -m benchmarks.decisions --nodes 12800 --json

The cluster is simulated: 8-GPU nodes in racks of 4 and blocks of 32, shared by 8 equal queues and
kept 80% full. Arrivals are 60% one GPU, 30% 8 GPUs and 10% gangs of 8 × 8, and running claims end
at random. A decision is `submit` and `schedule`, so it includes the booking. A rebuild and a
node's loss are timed in processor seconds, which other programs disturb less.
"""

import gc
import json
import random
import resource
import statistics
import time
from collections.abc import Iterator

import click

from controlplane.foundation.collector import collector_paused
from scheduling.engine import (
    ClaimSpec,
    ClaimState,
    Decisions,
    Engine,
    GpuPool,
    NodeSpec,
    Phase,
    PodSet,
    QueueSpec,
    QuotaLine,
)

QUEUES = 8
FULLNESS = 0.8
SHAPES = [(1, 1)] * 6 + [(1, 8)] * 3 + [(8, 8)]  # pods, GPUs each
GIB = 2**30


def empty_engine(nodes: int) -> Engine:
    engine = Engine()
    pools = (GpuPool("h100", 8),)
    allocatable = {"cpu": 128_000, "memory": 1024 * GIB, "pods": 110}
    for number in range(nodes):
        topology = ("block", f"b{number // 32}"), ("rack", f"r{number // 4}")
        engine.set_node(NodeSpec(f"n{number:05d}", pools, allocatable, topology=topology))
    quota = (QuotaLine("h100", nodes * 8 // QUEUES),)
    engine.set_queues(QueueSpec(f"q{number}", quota) for number in range(QUEUES))
    return engine


class Load:
    """Plays the scheduler process: stores what the engine decides, and stops victims at once."""

    def __init__(self, nodes: int, seed: int) -> None:
        self.nodes = nodes
        self.engine = empty_engine(nodes)
        self.random = random.Random(seed)
        self.specs: dict[str, ClaimSpec] = {}
        self.states: dict[str, ClaimState] = {}
        self.ids: list[str] = []
        self.gpus = 0
        self.now = 0.0

    def new_claim(self, *, own_shape: bool = False) -> ClaimSpec:
        self.now += 0.001
        count, gpus = self.random.choice(SHAPES)
        memory = 64 * GIB * gpus + (len(self.ids) if own_shape else 0)
        pods = PodSet("main", count, gpus, {"cpu": 8000 * gpus, "memory": memory})
        queue = f"q{self.random.randrange(QUEUES)}"
        claim = ClaimSpec(f"{self.now:.3f}", (pods,), queue, queued_at=self.now)
        self.specs[claim.id], self.states[claim.id] = claim, ClaimState()
        self.ids.append(claim.id)
        self.gpus += claim.gpus
        return claim

    def end(self, position: int) -> None:
        self.ids[position], self.ids[-1] = self.ids[-1], self.ids[position]
        claim = self.specs.pop(self.ids.pop())
        del self.states[claim.id]
        self.gpus -= claim.gpus
        self.engine.release(claim.id)

    def store(self, decisions: Decisions) -> None:
        self.states.update(decisions.states)
        for eviction in decisions.evictions:
            self.engine.requeue(eviction.victim)
        if decisions.evictions:
            self.store(self.engine.schedule(self.now))

    def decide(self, claim: ClaimSpec) -> float:
        began = time.perf_counter()
        self.engine.submit(claim)
        decisions = self.engine.schedule(self.now)
        seconds = time.perf_counter() - began
        self.store(decisions)
        return seconds

    def fill(self) -> None:
        while self.gpus < FULLNESS * self.nodes * 8:
            self.decide(self.new_claim())

    def steady(self, arrivals: int) -> Iterator[tuple[ClaimSpec, float]]:
        for _ in range(arrivals):
            while self.gpus > FULLNESS * self.nodes * 8:
                self.end(self.random.randrange(len(self.ids)))
            self.store(self.engine.schedule(self.now))
            claim = self.new_claim()
            yield claim, self.decide(claim)

    def rebuild(self) -> float:
        del self.engine  # as after a restart, there is only one
        gc.collect()
        began = time.process_time()
        with collector_paused():  # as in the scheduler
            self.engine = empty_engine(self.nodes)
            for id, spec in self.specs.items():
                self.engine.restore(spec, self.states[id])
            decisions = self.engine.schedule(self.now)
        seconds = time.process_time() - began
        self.store(decisions)
        return seconds

    def lose_node(self) -> float:
        began = time.process_time()
        self.engine.remove_node("n00000")
        decisions = self.engine.schedule(self.now)
        seconds = time.process_time() - began
        self.store(decisions)
        return seconds

    def backlog(self, waiting: int, passes: int = 200) -> dict[str, float]:
        """Time the cycle after one job ends, with many pending claims of distinct shapes."""
        attempts: list[int] = []
        seconds = []
        while (short := waiting - self._count_waiting()) > 0:
            for _ in range(short):
                self.engine.submit(self.new_claim(own_shape=True))
            self.store(self.engine.schedule(self.now))
        while len(attempts) < passes:
            position = self.random.randrange(len(self.ids))
            if self.states[self.ids[position]].phase is Phase.PLACED:
                self.end(position)
                began = time.perf_counter()
                decisions = self.engine.schedule(self.now)
                seconds.append(time.perf_counter() - began)
                attempts.append(decisions.attempts)
                self.store(decisions)
        return {
            "waitingClaims": waiting,
            "attemptsAfterFinish": statistics.median(attempts),
            "mostAttemptsAfterFinish": max(attempts),
            "passAfterFinishMs": _ms(statistics.median(seconds)),
        }

    def _count_waiting(self) -> int:
        return sum(state.phase is Phase.WAITING for state in self.states.values())


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 3)


def measure(nodes: int, arrivals: int, waiting: int, seed: int) -> dict[str, float]:
    load = Load(nodes, seed)
    load.fill()
    timed = [(claim.gpus, seconds) for claim, seconds in load.steady(arrivals)]
    every = [seconds for _, seconds in timed]
    figures = {
        "nodes": nodes,
        "medianMs": _ms(statistics.median(every)),
        "gangMedianMs": _ms(statistics.median(seconds for gpus, seconds in timed if gpus > 8)),
        "p99Ms": _ms(statistics.quantiles(every, n=100)[-1]),
        "rebuildSeconds": round(load.rebuild(), 4),
        "peakMiB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
        "nodeLossSeconds": round(load.lose_node(), 4),
    }
    if waiting:
        figures |= load.backlog(waiting)
    return figures


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(min=16), default=128, show_default=True)
@click.option("--arrivals", type=click.IntRange(min=200), default=3000, show_default=True)
@click.option("--waiting", type=click.IntRange(min=0), default=10_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(nodes: int, arrivals: int, waiting: int, seed: int, as_json: bool) -> None:
    figures = measure(nodes, arrivals, waiting, seed)
    if as_json:
        click.echo(json.dumps(figures))
    else:
        for name, value in figures.items():
            click.echo(f"{name:<24}{value:>12,}")


if __name__ == "__main__":
    main()
