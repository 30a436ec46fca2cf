"""Decides which of a Workflow's groups to start next, given its Jobs so far."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from certification.planning.build import Blueprint
from certification.planning.diagnose import Conclusion, diagnose
from certification.planning.partition import Group
from certification.states import Outcome


class JobRow(Protocol):
    """The fields of a Job row that planning reads. Sequences of them are oldest first."""

    name: str
    group: str
    iteration: int
    retry: int
    nodes: list[str]
    mnnvl: bool
    outcome: str  # empty while it runs
    finding: str
    reason: str
    message: str
    values: dict[str, float]
    unhealthy_nodes: dict[str, str]


@dataclass(frozen=True, slots=True)
class Step:
    iteration: int
    groups: list[Group]
    starts: list[tuple[Group, int]]  # each with its retry number
    done: bool = False
    conclusion: Conclusion | None = None  # set when a diagnosis has concluded


def last_tries(jobs: Sequence[JobRow]) -> list[JobRow]:
    """The latest Job of each group in each iteration."""
    return list({(job.iteration, job.group): job for job in jobs}.values())


def conclusive_failures(blueprint: Blueprint, jobs: Sequence[JobRow]) -> list[JobRow]:
    """The Jobs that prove a node faulty, whatever the Workflow's other Jobs find."""
    retries = blueprint.options.retry_failed_groups or 0

    def failed_alone(job: JobRow) -> bool:
        return job.outcome == Outcome.FAILED and len(job.nodes) == 1 and not blueprint.diagnoses

    final = (job for job in last_tries(jobs) if _is_final(job, retries))
    return [job for job in final if job.unhealthy_nodes or failed_alone(job)]


def next_step(
    blueprint: Blueprint,
    domain_of: Mapping[str, str],
    groups: list[Group],
    iteration: int,
    jobs: Sequence[JobRow],
) -> Step:
    retries = blueprint.options.retry_failed_groups or 0
    latest = {job.group: job for job in jobs if job.iteration == iteration}
    final = {name: job for name, job in latest.items() if _is_final(job, retries)}
    running = [job for job in latest.values() if not job.outcome]
    conclusion = None
    if blueprint.diagnoses:
        # A node that broke can no longer be a partner, so the search starts again without it.
        broken = {n for job in jobs if job.iteration < iteration for n in job.unhealthy_nodes}
        healthy = {node: domain for node, domain in domain_of.items() if node not in broken}
        if any(job.unhealthy_nodes for job in final.values()) and not running:
            return next_step(blueprint, domain_of, [], iteration + 1, jobs)
        if not healthy or any(_is_unreliable(job) for job in final.values()):
            return Step(iteration, groups, [], done=not running)
        progress = diagnose(
            healthy,
            {name: job.outcome == Outcome.PASSED for name, job in final.items()},
            mnnvl=bool(blueprint.options.enable_mnnvl),
            min_group_size=blueprint.options.min_group_size or 2,
        )
        groups, conclusion = progress.tests, progress.conclusion
    open_groups = [group for group in groups if group.name not in final]
    if open_groups:
        limit = blueprint.options.max_concurrent or len(groups)
        return Step(iteration, groups, list(_startable(open_groups, latest, running, limit)))
    if not blueprint.diagnoses and iteration < (blueprint.options.repeat_count or 1):
        return next_step(blueprint, domain_of, groups, iteration + 1, jobs)
    return Step(iteration, groups, [], done=True, conclusion=conclusion)


def _is_final(job: JobRow, retries: int) -> bool:
    is_last = job.outcome == Outcome.PASSED or job.retry >= retries or bool(job.unhealthy_nodes)
    return bool(job.outcome) and is_last


def _is_unreliable(job: JobRow) -> bool:
    """Whether the Job's result says nothing reliable about its group, which ends a diagnosis."""
    return job.outcome in (Outcome.NOT_RUN, Outcome.UNMEASURED) or bool(job.unhealthy_nodes)


def _startable(
    groups: Sequence[Group], latest: Mapping[str, JobRow], running: Sequence[JobRow], limit: int
) -> Iterator[tuple[Group, int]]:
    busy = {node for job in running for node in job.nodes}
    slots = limit - len(running)
    for group in groups:
        last = latest.get(group.name)
        if slots > 0 and (last is None or last.outcome) and busy.isdisjoint(group.nodes):
            yield group, last.retry + 1 if last else 0
            busy.update(group.nodes)
            slots -= 1
