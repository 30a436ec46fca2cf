"""Who uses GPUs and who waits for them under Kueue: our workloads, and everybody else's."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from controlplane.cluster.installation import the_installation
from controlplane.cluster.inventory.gpu_models import gpu_requests
from controlplane.cluster.kueue.conditions import wants_quota
from controlplane.cluster.models import KueueWorkload, OwnedObject, Pod
from scheduling.engine import EvictionReason
from scheduling.engine.hardware.matching import level_name
from scheduling.foreign import foreign_pods
from scheduling.kueue.delegation import DelegatedClaims
from scheduling.kueue.reclaim import ClusterQueue, GpuUser, Waiter
from scheduling.kueue.reports import Shortage
from scheduling.models import Claim
from scheduling.pod_sets import pod_set_of
from scheduling.scheduler.cache import Cache

Quotas = Mapping[str, Mapping[str, int]]  # by queue, then model

_MOST_FOREIGN_WAITERS = 500


def cluster_queues(cache: Cache, quotas: Quotas) -> dict[str, ClusterQueue]:
    default = cache.settings.kueue.cohort
    return {
        name: ClusterQueue(
            quotas.get(name, {}),
            default if spec.kueue is None or spec.kueue.cohort is None else spec.kueue.cohort,
            spec.borrow,
            spec.limits.gpus,
        )
        for name, spec in cache.queues.items()
    }


def is_overdue(claim: Claim, now: datetime) -> bool:
    return claim.overdue_at is not None and claim.overdue_at <= now


def own_users(
    cache: Cache, delegated: DelegatedClaims, quotas: Quotas, now: datetime
) -> Iterator[GpuUser]:
    """Our running claims. Those that the engine placed occupy nodes, but none of Kueue's quota."""
    for id, claim in cache.claims.items():
        if not (claim.gpus and claim.placed_at) or claim.eviction:
            continue
        queue = claim.demand["queue"] if claim.delegation else ""
        by_node: Counter[str] = Counter()
        for slot in claim.slots:
            by_node[slot["node"]] += slot["gpus"]
        reason = EvictionReason.OVERDUE if is_overdue(claim, now) else None
        idle = cache.idle.by_victim.get(id)
        if idle and not (idle.report_only and reason):
            reason = EvictionReason.IDLE
        model = delegated.model_of(claim, quotas.get(queue, ()))
        yield GpuUser(id, queue, model, claim.gpus, by_node, reason)


def foreign_users(cache: Cache, leaving: Collection[str]) -> Iterator[GpuUser]:
    owners = cache.idle.pod_owners()
    admitted = KueueWorkload.objects.exclude(cluster_queue="")
    queues = dict(admitted.values_list("job_uid", "cluster_queue"))
    by_node: dict[str, Counter[str]] = defaultdict(Counter)
    accounts = {}
    bound = foreign_pods().filter(workload_uid=None, gpus__gt=0, deleting_at=None)
    for pod in bound.exclude(node_name="").defer("annotations", "status"):
        node, owner = cache.hardware.nodes.get(pod.node_name), owners.get(pod.uid, pod.uid)
        pools = (p for p in (node.gpus if node else ()) if p.resource in gpu_requests(pod.requests))
        jobs = (pod.uid, pod.controller["uid"] if pod.controller else "", pod.owner_uid)
        queue = next((queues[uid] for uid in jobs if uid in queues), "")
        by_node[owner][pod.node_name] += pod.gpus
        accounts[owner] = queue, next((pool.model for pool in pools), "")
    for owner in by_node.keys() - leaving:
        reason = EvictionReason.IDLE if owner in cache.idle.by_victim else None
        yield GpuUser(owner, *accounts[owner], by_node[owner].total(), by_node[owner], reason)


def own_waiter(cache: Cache, claim: Claim, delegated: DelegatedClaims, now: datetime) -> Waiter:
    report, spec = delegated.reports[str(claim.uid)], claim.spec
    threshold = cache.settings.scheduling.pending_threshold_for_preemption
    bound = Counter(pod.pod_set for pod in report.assignments)
    missing = (replace(pods, count=pods.count - bound[pods.name]) for pods in spec.pod_sets)
    return Waiter(
        id=spec.id,
        title=claim.title,
        queue=spec.queue if report.lacks is Shortage.QUOTA else "",
        resource=report.resource,
        pod_sets=[pods for pods in missing if pods.gpus and pods.count > 0],
        level=level_name(spec.required_level, cache.config),
        takes_overdue=now >= claim.queued_at + threshold,
    )


def foreign_waiters(cache: Cache) -> Iterator[Waiter]:
    """Others' Jobs that Kueue holds back for the quota of one of our queues."""
    ours = Pod.objects.exclude(workload_uid=None).values("uid")
    pending = KueueWorkload.objects.filter(demand__isnull=False).exclude(job_uid__in=ours)
    pending = pending.exclude(job_uid__in=OwnedObject.objects.values("uid"))
    queues = the_installation().kueue.get("localQueues", {})
    for workload in pending.order_by("created_at", "uid")[:_MOST_FOREIGN_WAITERS]:
        demand = workload.demand
        assert demand is not None
        queue = queues.get(f"{workload.namespace}/{demand['queue']}")
        pod_sets = [
            replace(pod_set_of(Pod(**each["pod"])), count=each["count"])
            for each in demand["podSets"]
        ]
        if queue in cache.queues and wants_quota(workload.conditions):
            level = level_name(demand["level"], cache.config)
            resource = pod_sets[0].gpu_resource
            yield Waiter(workload.job_uid, str(workload), queue, resource, pod_sets, level)
