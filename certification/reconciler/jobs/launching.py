"""Creates a Job's workload, restarts it from a checkpoint, and cleans up after it."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction

from certification.logs.goodput import summarize
from certification.logs.training import Segment
from certification.planning.render import render_dependencies, render_workload
from certification.reconciler import dependencies
from certification.reconciler.jobs.context import SOON, JobContext
from certification.spec.options import Evict
from certification.spec.template import Placement
from certification.states import Outcome, Phase
from controlplane.cluster.kube.errors import ObserveOnly, Rejected, Unreachable
from controlplane.cluster.models import Pod
from controlplane.foundation.errors import CellwrightError, NotFound
from workloads import services

_POD_WAIT = timedelta(minutes=5)


def create_workload(ctx: JobContext) -> None:
    job = ctx.job
    shared, own = render_dependencies(ctx.plan, ctx.identity)
    try:
        dependencies.create_all(shared + own)
    except (Unreachable, ObserveOnly) as error:
        job.enter(Phase.IN_PROGRESS, "WorkloadCreationError", str(error))
        return
    except Rejected as error:
        ctx.end(Outcome.NOT_RUN, "DependencyCreationError", str(error))
        return
    pinned = ctx.options.placement is Placement.PINNED
    document = render_workload(
        ctx.plan,
        ctx.identity,
        size=len(job.nodes) if pinned else ctx.plan.nodes_per_job,
        mnnvl=job.mnnvl,
        restart=job.workloads_created,
        among=() if pinned else sorted(job.workflow.domains),
    )
    try:
        with transaction.atomic():
            workload = services.submit_internal(
                document,
                held_to=job.nodes if pinned else None,
                evict=ctx.options.evict is Evict.ALL,
                owner=ctx.certification.owner,
            )
            job.workload_uid = workload.uid
            job.workloads_created += 1
            job.enter(Phase.IN_PROGRESS, "WorkloadCreated", "Its workload is queued.")
            ctx.save(notify=False)
        ctx.requeue_at(ctx.now + SOON)  # by then the scheduler has said why it waits
    except CellwrightError as error:
        ctx.end(Outcome.NOT_RUN, "JobCreationError", str(error))


def restart_or_end(ctx: JobContext, outcome: Outcome, reason: str, message: str) -> None:
    """Restart from a checkpoint, if there is one and a restart is left. Otherwise end the Job."""
    job, options = ctx.job, ctx.options
    saved = summarize([Segment(), *ctx.progress.earlier, *ctx.progress.segments])
    restarts_left = job.workloads_created <= (options.max_restarts or 0)
    if not (options.enable_checkpoint and restarts_left and saved.last_checkpoint_step):
        ctx.end(outcome, reason, message)
        return
    if reason == "WorkloadStalled":  # the silence was lost time too
        ctx.progress.segments[-1].stopped_at = ctx.now.timestamp()
    note = f"Restarted from step {saved.last_checkpoint_step}. {message}"
    job.warnings.append(note)
    job.enter(Phase.IN_PROGRESS, "WorkloadPending", note)
    job.workload_uid = None
    ctx.reset_progress(0)
    with transaction.atomic():
        _delete_workload(ctx)
        ctx.save(notify=False)
    ctx.requeue_at(ctx.now)


def _delete_workload(ctx: JobContext) -> None:
    if ctx.workload:
        with suppress(NotFound), transaction.atomic():
            services.delete_workload(ctx.workload, actor=None, volumes=True)


def clean_up(ctx: JobContext, finished_at: datetime) -> None:
    job = ctx.job
    _delete_workload(ctx)
    pods = Pod.objects.filter(workload_uid=job.workload_uid)
    if job.workload_uid and pods.exists() and ctx.now < finished_at + _POD_WAIT:
        return
    dependencies.delete_all(render_dependencies(ctx.plan, ctx.identity)[1])
    job.cleaned_at = ctx.now
    ctx.save(notify=True)
