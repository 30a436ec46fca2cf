"""Summarizes a replay, by queue and overall."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TextIO

from scheduling.simulator.policies import Setup
from scheduling.simulator.replay import Outcome, Replay


@dataclass(frozen=True, slots=True)
class Figures:
    quota_gpus: int
    jobs: int
    never_ran: int
    delays: list[float]  # of the jobs that finished, sorted
    gpu_hours: float  # lost work included
    use_percent: float | None
    preemptions: int
    lost_gpu_hours: float

    @property
    def mean_delay(self) -> float | None:
        return fmean(self.delays) if self.delays else None

    def delay_percentile(self, percent: float) -> float | None:
        rank = max(math.ceil(len(self.delays) * percent / 100), 1)
        return self.delays[rank - 1] if self.delays else None

    def dump(self) -> dict[str, Any]:
        figures = {
            "quotaGpus": self.quota_gpus,
            "jobs": self.jobs,
            "neverRan": self.never_ran,
            "meanDelaySeconds": self.mean_delay,
            "medianDelaySeconds": self.delay_percentile(50),
            "p95DelaySeconds": self.delay_percentile(95),
            "maxDelaySeconds": self.delay_percentile(100),
            "gpuHours": self.gpu_hours,
            "usePercent": self.use_percent,
            "preemptions": self.preemptions,
            "lostGpuHours": self.lost_gpu_hours,
        }
        return {key: value and round(value, 3) for key, value in figures.items()}


@dataclass(frozen=True, slots=True)
class Report:
    replay: Replay
    start: float  # the first submission
    end: float  # the last finish
    overall: Figures
    queues: dict[str, Figures]

    @property
    def setup(self) -> Setup:
        return self.replay.setup

    def dump(self) -> dict[str, Any]:
        checkpoint = self.setup.checkpoint_seconds
        return {
            "simulated": True,
            "policy": self.setup.policy,
            "gpusPerNode": self.setup.gpus_per_node,
            "checkpointSeconds": checkpoint if math.isfinite(checkpoint) else None,
            "spanSeconds": round(self.end - self.start, 3),
            "overall": self.overall.dump(),
            "queues": [{"name": name, **each.dump()} for name, each in self.queues.items()],
        }


def summarize(replay: Replay) -> Report:
    outcomes, quotas = replay.outcomes, replay.setup.quotas
    start = min(each.job.submit for each in outcomes)
    end = max((each.finish for each in outcomes if each.finish is not None), default=start)
    by_queue: dict[str, list[Outcome]] = {name: [] for name in quotas}
    for outcome in outcomes:
        by_queue[outcome.job.queue].append(outcome)
    # After the last submission the cluster drains only because the trace has ended.
    last_submit = max(each.job.submit for each in outcomes)
    period = (start, last_submit if last_submit > start else end)
    queues = {name: _figures(own, quotas[name], period) for name, own in by_queue.items()}
    return Report(replay, start, end, _figures(outcomes, sum(quotas.values()), period), queues)


def _gpu_seconds(outcomes: Sequence[Outcome], until: float = math.inf) -> float:
    return sum(
        each.job.gpus * max(min(attempt.end, until) - attempt.start, 0)
        for each in outcomes
        for attempt in each.attempts
    )


def _figures(outcomes: Sequence[Outcome], quota: int, period: tuple[float, float]) -> Figures:
    delays = sorted(delay for each in outcomes if (delay := each.delay) is not None)
    start, until = period
    available = quota * (until - start)
    return Figures(
        quota_gpus=quota,
        jobs=len(outcomes),
        never_ran=len(outcomes) - len(delays),
        delays=delays,
        gpu_hours=_gpu_seconds(outcomes) / 3600,
        use_percent=100 * _gpu_seconds(outcomes, until) / available if available else None,
        preemptions=sum(each.preemptions for each in outcomes),
        lost_gpu_hours=sum(each.job.gpus * each.lost for each in outcomes) / 3600,
    )


def write_schedule(replay: Replay, file: TextIO) -> None:
    """A row for each pod of each attempt, on the trace's clock."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["job_id", "node", "gpus", "start", "end"])
    for outcome in replay.outcomes:
        id = outcome.job.id
        if id.startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
            id = f"'{id}"
        for attempt in outcome.attempts:
            times = [f"{time:.6f}".rstrip("0").rstrip(".") for time in (attempt.start, attempt.end)]
            writer.writerows([id, node, gpus, *times] for node, gpus in attempt.pods)
