"""Prometheus metrics, built from the database at each scrape so that every process agrees."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Max, Q
from django.utils import timezone
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from certification.logs.measurement import Measurement
from certification.models import Certification, Job, Tier, Workflow
from certification.reports.building import jobs_by_workflow
from certification.states import Phase, Standing
from certification.web.objects import verdict_of

# A finished run is exported for this long, or until a newer run has the same name.
RETENTION = timedelta(days=1)

_GOODPUT = {
    "goodput_ratio": "goodput_ratio",
    "goodput_avg_tflops_per_gpu": "avg_tflops",
    "goodput_avg_step_time_seconds": "avg_step_time_sec",
    **{
        f"goodput_{part}_time_seconds": f"{part}_time_sec"
        for part in (
            *("training", "lost_work", "resume", "reschedule"),
            *("checkpoint_save", "warmup", "non_warmup"),
        )
    },
}
_FAMILIES = {
    "certification_status": ("gauge", "1 for the phase that a certification is in."),
    "workflow_status": ("gauge", "1 for the phase that a Workflow is in."),
    "job_status": ("gauge", "1 for the phase that a Job is in."),
    "job_failed_nodes": ("gauge", "Nodes that failed a Job's health check."),
    "hardware_failed_jobs": ("counter", "Jobs that a health check failed."),
    "hardware_failures_detected": ("counter", "Nodes that a health check named."),
    "nodes_evaluated": ("counter", "Health checks of a node."),
    "workload_created": ("counter", "Workloads made for a Job, restarts included."),
    "reconcile": ("counter", "Passes of the reconciler."),
    "reconcile_duration_seconds": ("summary", "Time in the reconciler."),
    "node_health_check_duration_seconds": ("summary", "Time in health checks of a node."),
    **dict.fromkeys(_GOODPUT, ("gauge", "From a training Job's log.")),
    "nccl_algbw_gbs": ("gauge", "Algorithm bandwidth in GB/s, out of place."),
    "nccl_busbw_gbs": ("gauge", "Bus bandwidth in GB/s, out of place."),
    "topology_validated_nodes": ("gauge", "1 for a node that passed."),
    "topology_failed_nodes": ("gauge", "1 for a node that failed."),
}

Labels = dict[str, str]
Sample = tuple[str, str, Labels, float]  # family, suffix, labels and value


class CertificationCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        families = {
            name: Metric(f"cellwright_{name}", text, type_)
            for name, (type_, text) in _FAMILIES.items()
        }
        for name, suffix, labels, value in _samples():
            families[name].add_sample(f"cellwright_{name}{suffix}", labels, value)
        yield from families.values()


def _samples() -> Iterator[Sample]:
    recent = Certification.objects.filter(
        Q(finished_at=None) | Q(finished_at__gt=timezone.now() - RETENTION)
    )
    newest = recent.values("namespace", "name").annotate(last=Max("pk")).values("last")
    runs = list(Certification.objects.filter(pk__in=newest).prefetch_related("workflows"))
    jobs = jobs_by_workflow([workflow for run in runs for workflow in run.workflows.all()])
    for run in runs:
        simulated = str(run.simulated).lower()
        labels = {"namespace": run.namespace, "certification": run.name, "simulated": simulated}
        yield from _status("certification_status", run, labels)
        yield from _reconciles(run, {**labels, "workflow": "", "job": ""})
        for workflow in run.workflows.all():
            workflow_labels = {**labels, "workflow": workflow.name}
            yield from _status("workflow_status", workflow, workflow_labels)
            yield from _nodes(workflow, workflow_labels)
            for job in jobs[workflow.pk]:
                yield from _job(job, {**workflow_labels, "job": job.name})


def _status(family: str, row: Tier, labels: Labels) -> Iterator[Sample]:
    for phase in (Phase.IN_PROGRESS, Phase.SUCCEEDED, Phase.FAILED):
        yield family, "", {**labels, "status": phase.value}, float(row.phase == phase)


def _reconciles(row: Tier, labels: Labels) -> Iterator[Sample]:
    yield "reconcile", "_total", labels, row.reconciles
    yield "reconcile_duration_seconds", "_count", labels, row.reconciles
    yield "reconcile_duration_seconds", "_sum", labels, row.reconcile_seconds


def _nodes(workflow: Workflow, labels: Labels) -> Iterator[Sample]:
    verdict = verdict_of(workflow)
    key = (workflow.blueprint or {}).get("options", {}).get("topologyKey", "")
    failed = sorted({node.name for node in verdict.failed_nodes})
    for family, nodes in (("validated", verdict.having(Standing.PASSED)), ("failed", failed)):
        for node in nodes:
            node_labels = {
                "topology_key": key,
                "domain": workflow.domains.get(node, ""),
                "node": node,
            }
            yield f"topology_{family}_nodes", "", {**labels, **node_labels}, 1


def _job(job: Job, labels: Labels) -> Iterator[Sample]:
    yield from _status("job_status", job, labels)
    yield from _reconciles(job, labels)
    yield "job_failed_nodes", "", labels, len(job.unhealthy_nodes)
    yield "hardware_failed_jobs", "_total", labels, float(bool(job.unhealthy_nodes))
    yield "hardware_failures_detected", "_total", labels, len(job.unhealthy_nodes)
    yield "nodes_evaluated", "_total", labels, job.health_checks
    yield "workload_created", "_total", labels, job.workloads_created
    yield "node_health_check_duration_seconds", "_count", labels, job.health_checks
    yield "node_health_check_duration_seconds", "_sum", labels, job.health_check_seconds
    measurement = Measurement.load(job.measurement or {})
    for family, field in _GOODPUT.items():
        if (value := getattr(measurement.training, field, None)) is not None:
            yield family, "", labels, value
    runs = {run.collective or "": run for run in measurement.nccl.runs} if measurement.nccl else {}
    for test, run in runs.items():
        for size in run.sizes:
            point = {**labels, "nccl_test": test, "message_size_bytes": str(size.bytes)}
            yield "nccl_algbw_gbs", "", point, size.alg_bandwidth
            yield "nccl_busbw_gbs", "", point, size.bus_bandwidth
