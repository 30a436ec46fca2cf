"""What a finished Workflow says about each node."""

from collections.abc import Mapping, Sequence

from cellwright.common.text import first_few
from certification.planning.build import Blueprint
from certification.planning.diagnose import Conclusion, Fault
from certification.planning.rounds import JobRow, last_tries
from certification.records import Record
from certification.states import Outcome, Standing
from certification.verdicts.comparison import Sample, below_peers, headline
from certification.verdicts.thresholds import Finding

HARDWARE = "HardwareFailureDetected"
THRESHOLD = "ThresholdViolation"
WORKLOAD = "WorkloadFailed"


class FailedNode(Record):
    name: str
    reason: str
    message: str


class NodeVerdict(Record):
    standing: Standing
    message: str
    with_peers: bool
    by_threshold: bool


class Verdict(Record):
    reason: str
    message: str
    nodes: dict[str, NodeVerdict] = {}  # only nodes that were tested
    failed_nodes: list[FailedNode] = []
    infrastructure_faults: list[Fault] = []
    transient_failures: list[str] = []
    inconclusive: bool = False
    judged: bool = False
    flags: list[str] = []
    # What was done to the nodes.
    taken_out: list[str] = []
    withheld: list[str] = []  # failed, but left in service because of maxBadShare
    cleared: list[str] = []

    @property
    def passed(self) -> bool:
        return self.reason == "JobCompleted"

    def having(self, standing: Standing) -> list[str]:
        return sorted(name for name, node in self.nodes.items() if node.standing == standing)


def sample_of(blueprint: Blueprint, domain_of: Mapping[str, str], job: JobRow) -> Sample | None:
    if (found := headline(job.values)) is None:
        return None
    spans = len({domain_of.get(node) for node in job.nodes}) > 1
    options = blueprint.options
    shape = f"{len(job.nodes)}x{blueprint.gpus_per_node}{'+' if spans else ''}"
    setup = f"{blueprint.architecture} {shape} {job.mnnvl} {options.max_bytes} {options.backend}"
    return Sample(job.group, setup, *found)


def judge_workflow(
    blueprint: Blueprint,
    domain_of: Mapping[str, str],
    jobs: Sequence[JobRow],
    conclusion: Conclusion | None,
) -> Verdict:
    tries = last_tries(jobs)
    verdict = Verdict("JobCompleted", "", judged=any(_was_judged(job) for job in tries))
    failures = [job for job in tries if job.outcome != Outcome.PASSED]
    if not blueprint.diagnoses:
        _judge_groups(verdict, tries)
    elif conclusion:
        _judge_diagnosis(verdict, conclusion, {job.group: job for job in tries})
    for job in jobs:
        for node, why in job.unhealthy_nodes.items():
            verdict.nodes[node] = NodeVerdict(Standing.FAILED, why, False, False)
            verdict.failed_nodes.append(FailedNode(node, HARDWARE, why))
    unique = {(node.name, node.reason): node for node in reversed(verdict.failed_nodes)}
    verdict.failed_nodes = [unique[key] for key in sorted(unique)]
    samples = filter(None, (sample_of(blueprint, domain_of, job) for job in tries))
    failed = {job.group for job in failures}
    verdict.flags = [text for sample, text in below_peers(samples) if sample.name not in failed]
    if conclusion:
        verdict.reason, verdict.message = _diagnosis_summary(verdict, len(jobs))
    elif failures:
        verdict.reason, verdict.message = _failure_summary(verdict, blueprint, failures, len(tries))
    else:
        note = "" if verdict.judged else ", not judged: no threshold is set"
        verdict.message = f"{len(verdict.nodes)} of {len(domain_of)} nodes passed{note}."
    return verdict


def _was_judged(job: JobRow) -> bool:
    return job.finding not in ("", Finding.NOT_JUDGED)


def _reason_of(job: JobRow) -> str:
    return WORKLOAD if job.finding in ("", Finding.FAULT) else THRESHOLD


def _node_verdict(standing: Standing, job: JobRow, message: str = "") -> NodeVerdict:
    by_threshold = job.finding in (Finding.MET, Finding.VIOLATED)
    return NodeVerdict(standing, message or job.message, len(job.nodes) > 1, by_threshold)


def _judge_groups(verdict: Verdict, tries: Sequence[JobRow]) -> None:
    """Give each node the worst standing of any group that it was in."""
    severity = list(Standing).index
    for job in tries:
        if job.outcome == Outcome.NOT_RUN or job.unhealthy_nodes:
            continue
        standing = Standing.PASSED if job.outcome == Outcome.PASSED else Standing.SUSPECT
        if job.outcome == Outcome.FAILED and len(job.nodes) == 1:
            standing = Standing.FAILED
        for node in job.nodes:
            earlier = verdict.nodes.get(node)
            if earlier is None or severity(standing) > severity(earlier.standing):
                verdict.nodes[node] = _node_verdict(standing, job)
            if standing is not Standing.PASSED:
                verdict.failed_nodes.append(FailedNode(node, _reason_of(job), job.message))
    unproven = {node for job in tries if job.outcome != Outcome.PASSED for node in job.nodes}
    for node in unproven.intersection(verdict.having(Standing.PASSED)):
        del verdict.nodes[node]


def _judge_diagnosis(verdict: Verdict, conclusion: Conclusion, jobs: Mapping[str, JobRow]) -> None:
    verdict.infrastructure_faults = conclusion.faults
    verdict.transient_failures = conclusion.transient
    verdict.inconclusive = conclusion.inconclusive
    passes = [job for job in jobs.values() if job.outcome == Outcome.PASSED and len(job.nodes) > 1]
    proof = {node: job for job in reversed(passes) for node in job.nodes}
    for node in conclusion.healthy:
        verdict.nodes[node] = _node_verdict(Standing.PASSED, proof[node])
    for node in conclusion.suspects:
        near = (fault for fault in conclusion.faults if node in fault.group_a + fault.group_b)
        why = next((fault.message for fault in near), "It passed with no other node.")
        verdict.nodes[node] = NodeVerdict(Standing.SUSPECT, why, True, False)
    for node, test in conclusion.faulty.items():
        job = jobs[test]
        partner = ", ".join(other for other in job.nodes if other != node)
        why = f"It failed with {partner}, which is healthy: {job.message}"
        verdict.nodes[node] = _node_verdict(Standing.FAILED, job, why)
        verdict.failed_nodes.append(FailedNode(node, _reason_of(job), why))


def _failed_reason(verdict: Verdict, otherwise: str) -> str:
    reasons = {node.reason for node in verdict.failed_nodes}
    if HARDWARE in reasons:
        return "JobHardwareFailed"
    return "JobValidationFailed" if THRESHOLD in reasons else otherwise


def _diagnosis_summary(verdict: Verdict, jobs: int) -> tuple[str, str]:
    faulty = verdict.having(Standing.FAILED)
    parts = [f"Faulty: {names(faulty)}."] if faulty else []
    parts += [fault.message for fault in verdict.infrastructure_faults[:3]]
    if verdict.inconclusive:
        parts.append("Inconclusive: no two nodes passed together, so none can be singled out.")
    if parts:
        return _failed_reason(verdict, "JobFailed"), " ".join(parts)
    note = "" if verdict.judged else " Speed was not judged: no threshold is set."
    return "JobCompleted", f"No fault was found in {jobs} Jobs.{note}"


def _failure_summary(
    verdict: Verdict, blueprint: Blueprint, failures: Sequence[JobRow], total: int
) -> tuple[str, str]:
    repeated = (blueprint.options.repeat_count or 1) > 1
    reason = _failed_reason(verdict, "IterationsFailed" if repeated else "JobFailed")
    if blueprint.diagnoses:
        last = next((job for job in reversed(failures) if job.outcome != Outcome.FAILED), None)
        return reason, f"The diagnose could not go on. {(last or failures[-1]).message}"
    first = failures[0]
    return reason, f"{len(failures)} of {total} groups did not pass. {first.group}: {first.message}"


def names(nodes: Sequence[str]) -> str:
    return first_few(nodes, 8)
