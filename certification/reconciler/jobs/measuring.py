"""Reads a Job's logs into its measurement."""

from contextlib import suppress

from certification.logs.goodput import summarize
from certification.logs.measurement import LogKind, Measurement
from certification.reconciler.jobs.context import JobContext
from controlplane.cluster.kube.errors import ClusterError


def measure(ctx: JobContext, *, provisional: bool = False) -> Measurement:
    logs, progress = ctx.logs(), ctx.progress
    measurement = logs.measure(provisional=provisional)
    if LogKind.TRAINING in ctx.plan.measures:
        # The final reading starts from the top, so it does not depend on the samples.
        segments, read_to = (progress.segments, progress.read_to) if provisional else ([], {})
        progress.segments, progress.read_to = logs.train(segments, read_to)
        measurement.training = summarize(progress.earlier + progress.segments)
    ctx.job.measurement, ctx.job.values = measurement.dump(), measurement.values()
    return measurement


def measure_after_failure(ctx: JobContext) -> Measurement | None:
    """None if the pods are gone. The last sample then stands."""
    with suppress(ClusterError):
        measurement = measure(ctx)
        ctx.job.set_condition("Measured", True, "JobFailed", "The figures are final.")
        return measurement
    return None
