from celery import shared_task

from certification import policies
from certification.models import Certification, Job, KnownNode
from certification.reconciler.holding import reconcile_due
from certification.reconciler.jobs import reconcile_job
from certification.reconciler.runs import reconcile_run
from certification.wakeups import JOBS, POLICIES, RUNS
from controlplane.cluster.models import Node


@shared_task(name=RUNS.task)
def reconcile() -> None:
    RUNS.acknowledge()
    if not reconcile_due(Certification, reconcile_run):
        RUNS.send()


@shared_task(name=JOBS.task)
def reconcile_jobs() -> None:
    JOBS.acknowledge()
    if not reconcile_due(Job, reconcile_job):
        JOBS.send()


@shared_task(name=POLICIES.task)
def apply_policies() -> None:
    POLICIES.acknowledge()
    policies.apply_policies()


@shared_task(name="certification.sweep")
def sweep() -> None:
    Certification.objects.forget_orphaned_requests()
    Job.objects.forget_orphaned_requests()
    KnownNode.objects.exclude(uid__in=Node.objects.values("uid")).delete()
