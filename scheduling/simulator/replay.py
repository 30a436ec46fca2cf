"""The event loop: submit, schedule, finish, on the trace's own clock."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from scheduling.engine import ClaimState, Engine
from scheduling.simulator.policies import Setup, build_engines, claim_for
from scheduling.simulator.trace import Job


@dataclass(slots=True)
class Attempt:
    start: float
    end: float
    pods: list[tuple[str, int]]  # node and GPUs


@dataclass(slots=True)
class Outcome:
    job: Job
    attempts: list[Attempt] = field(default_factory=list)
    saved: float = 0.0  # seconds of work up to its last checkpoint
    lost: float = 0.0  # seconds of work that it had to do again
    preemptions: int = 0
    finish: float | None = None  # None: it could never run

    @property
    def delay(self) -> float | None:
        if self.finish is None:
            return None
        return max(round(self.finish - self.job.submit - self.job.duration, 6), 0.0)


@dataclass(frozen=True, slots=True)
class Replay:
    setup: Setup
    outcomes: list[Outcome]  # in the order of the jobs


def replay(
    jobs: Sequence[Job], setup: Setup, on_finish: Callable[[], object] = lambda: None
) -> Replay:
    """`jobs` are in order of submission. `on_finish` is called as each one finishes."""
    outcomes = [Outcome(job) for job in jobs]
    for queues, engine in build_engines(setup):
        names = set(queues)
        # The engine breaks ties by id, so ids follow the trace's order.
        own = {f"{n:09d}": each for n, each in enumerate(outcomes) if each.job.queue in names}
        _Cluster(engine, own, setup, on_finish).run()
    return Replay(setup, outcomes)


class _Cluster:
    """Drives one engine through its jobs."""

    def __init__(
        self,
        engine: Engine,
        outcomes: dict[str, Outcome],
        setup: Setup,
        on_finish: Callable[[], object],
    ) -> None:
        self._engine = engine
        self._outcomes = outcomes
        self._setup = setup
        self._on_finish = on_finish
        self._arrivals = deque(outcomes)
        self._running: dict[str, Attempt] = {}
        self._ends: list[tuple[float, str]] = []  # a heap; a preempted attempt's entry stays in it

    def run(self) -> None:
        timer = math.inf
        while (now := min(self._next_arrival(), self._next_end(), timer)) < math.inf:
            while self._next_end() <= now:
                self._finish(heapq.heappop(self._ends)[1], now)
            while self._next_arrival() <= now:
                id = self._arrivals.popleft()
                self._engine.submit(claim_for(id, self._outcomes[id].job, self._setup))
            timer = self._schedule(now)

    def _next_arrival(self) -> float:
        return self._outcomes[self._arrivals[0]].job.submit if self._arrivals else math.inf

    def _next_end(self) -> float:
        while self._ends:
            end, id = self._ends[0]
            if id in self._running and self._running[id].end == end:
                return end
            heapq.heappop(self._ends)
        return math.inf

    def _schedule(self, now: float) -> float:
        """Run cycles until none evicts, since victims stop at once. Returns the next timer."""
        while True:
            decisions = self._engine.schedule(now)
            for id in decisions.placed:
                self._start(id, decisions.states[id], now)
            for eviction in decisions.evictions:
                self._preempt(eviction.victim, now)
            if not decisions.evictions:
                timer = decisions.next_pass_at
                return timer if timer is not None and timer > now else math.inf

    def _start(self, id: str, state: ClaimState, now: float) -> None:
        outcome = self._outcomes[id]
        pods = [(slot.node, len(slot.gpus)) for slot in state.slots]
        attempt = Attempt(now, now + outcome.job.duration - outcome.saved, pods)
        outcome.attempts.append(attempt)
        self._running[id] = attempt
        heapq.heappush(self._ends, (attempt.end, id))

    def _finish(self, id: str, now: float) -> None:
        del self._running[id]
        self._outcomes[id].finish = now
        self._engine.release(id)
        self._on_finish()

    def _preempt(self, id: str, now: float) -> None:
        outcome, attempt = self._outcomes[id], self._running.pop(id)
        self._engine.requeue(id)
        if attempt.start == now:  # placed and evicted in the same instant, so it never ran
            outcome.attempts.pop()
            return
        attempt.end = now
        ran, interval = now - attempt.start, self._setup.checkpoint_seconds
        lost = ran % interval if interval else 0.0
        outcome.saved += ran - lost
        outcome.lost += lost
        outcome.preemptions += 1
