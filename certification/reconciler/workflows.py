"""A Workflow's steps: begin, start a Job for each group of nodes, and record the verdict."""

from collections import Counter
from collections.abc import Sequence

from django.utils import timezone

from certification.columns import named_node
from certification.controllers import JOBS
from certification.models import Certification, Job, Workflow
from certification.planning.build import Built, Recipe
from certification.planning.partition import Group
from certification.planning.rounds import Step, last_tries, next_step
from certification.planning.verdict import HARDWARE, THRESHOLD, Verdict, judge_workflow
from certification.spec.options import Scale
from certification.spec.template import Placement
from certification.states import CANCELLED, Outcome, Phase, Standing
from certification.verdicts.standings import record_early_failures, record_verdict

_SETUP_FAILURES = ("DependencyCreationError", "JobCreationError")


def begin(workflow: Workflow, built: Built) -> None:
    workflow.blueprint = built.blueprint.dump()
    workflow.domains = built.domain_of
    workflow.groups = [group.dump() for group in built.groups]
    workflow.excluded_nodes = [named_node(each) for each in built.discovery.excluded]
    workflow.started_at = timezone.now()
    workflow.enter(Phase.IN_PROGRESS, "GroupsPartitioned", f"{len(built.domain_of)} nodes to test.")


def find_step(workflow: Workflow, jobs: Sequence[Job]) -> Step:
    groups = [Group.load(group) for group in workflow.groups]
    if workflow.certification.cancelled_by:
        return Step(workflow.iteration, groups, [], done=True)
    return next_step(workflow.plan, workflow.domains, groups, workflow.iteration, jobs)


def take_step(workflow: Workflow, step: Step, jobs: Sequence[Job]) -> None:
    new_iteration = step.iteration != workflow.iteration
    workflow.iteration, workflow.groups = step.iteration, [group.dump() for group in step.groups]
    started = Job.objects.bulk_create(_job(workflow, group, retry) for group, retry in step.starts)
    if started:
        JOBS.wake()
    if _judges_nodes(workflow):
        record_early_failures(workflow, jobs)
    reason = "IterationCompleted" if new_iteration else "JobCreated" if started else "JobRunning"
    workflow.enter(Phase.IN_PROGRESS, reason, _progress(workflow, step, [*jobs, *started]))


def finish(workflow: Workflow, step: Step, jobs: Sequence[Job]) -> None:
    run = workflow.certification
    if run.cancelled_by:
        workflow.enter(Phase.FAILED, CANCELLED, f"Cancelled by {run.cancelled_by}.")
        return
    workflow.iteration, workflow.groups = step.iteration, [group.dump() for group in step.groups]
    verdict = judge_workflow(workflow.plan, workflow.domains, jobs, step.conclusion)
    not_created = next((job for job in last_tries(jobs) if job.reason in _SETUP_FAILURES), None)
    if not_created and verdict.reason == "JobFailed":
        verdict.reason = not_created.reason
    if _judges_nodes(workflow):
        record_verdict(workflow, verdict, jobs)
    workflow.verdict = verdict.dump()
    phase = Phase.SUCCEEDED if verdict.passed else Phase.FAILED
    workflow.enter(phase, verdict.reason, verdict.message)
    for condition, reason in (("ValidationFailed", THRESHOLD), ("HardwareFailed", HARDWARE)):
        if node := next((each for each in verdict.failed_nodes if each.reason == reason), None):
            workflow.set_condition(condition, True, reason, node.message)
    if _wants_diagnose(workflow, verdict, jobs):
        _follow_with_diagnose(workflow)


def _judges_nodes(workflow: Workflow) -> bool:
    """A user's own program may fail for its own reasons, so only the catalogue marks nodes Bad."""
    run = workflow.certification
    return run.kind == Certification.Kind.CERTIFICATION and not run.cancelled_by


def _job(workflow: Workflow, group: Group, retry: int) -> Job:
    options = workflow.plan.options
    is_lone = len(workflow.groups) == options.repeat_count == 1 and not workflow.plan.diagnoses
    part = "job" if is_lone else f"{group.name}-iter-{workflow.iteration}"
    job = Job(
        workflow=workflow,
        name=f"{workflow.name}-{part}" + (f"-retry-{retry}" if retry else ""),
        group=group.name,
        stage=group.stage,
        iteration=workflow.iteration,
        retry=retry,
        nodes=group.nodes,
        mnnvl=bool(options.enable_mnnvl if group.mnnvl is None else group.mnnvl),
        due_at=timezone.now(),
    )
    job.enter(Phase.IN_PROGRESS, "WorkloadPending", "Its workload is about to be made.")
    return job


def _progress(workflow: Workflow, step: Step, jobs: Sequence[Job]) -> str:
    if step.done:
        return "Waiting for its pods to stop."
    latest = {job.group: job for job in jobs if job.iteration == step.iteration}
    active = [job for job in latest.values() if not job.outcome]
    counts = Counter(job.outcome == Outcome.PASSED for job in latest.values() if job.outcome)
    text = f"{counts[True]} of {len(step.groups)} groups passed, {counts[False]} failed."
    if workflow.plan.diagnoses:
        text = f"{step.groups[-1].stage}: {text}"
    elif (repeats := workflow.plan.options.repeat_count or 1) > 1:
        text = f"Iteration {step.iteration} of {repeats}: {text}"
    if active and not any(job.reason == "WorkloadRunning" for job in active):
        text += f" {active[0].group}: {active[0].message}"
    return text


def _wants_diagnose(workflow: Workflow, verdict: Verdict, jobs: Sequence[Job]) -> bool:
    failed_together = any(job.outcome == Outcome.FAILED and len(job.nodes) > 1 for job in jobs)
    wanted = workflow.plan.options.diagnose_on_failure and not workflow.plan.diagnoses
    return bool(wanted and failed_together and verdict.having(Standing.SUSPECT))


def _follow_with_diagnose(workflow: Workflow) -> None:
    """Over the whole target, since suspects need healthy partners."""
    recipe = Recipe.model_validate(workflow.recipe)
    grouping = {"placement": Placement.PINNED, "strict_domain": False, "repeat_count": 1}
    recipe.options = recipe.options.model_copy(update={"test_scale": Scale.DIAGNOSE, **grouping})
    Workflow.objects.create(
        certification=workflow.certification,
        name=f"{workflow.name}-diagnose",
        position=workflow.position,
        category=workflow.category,
        follows=workflow,
        recipe=recipe.dump(),
    )
