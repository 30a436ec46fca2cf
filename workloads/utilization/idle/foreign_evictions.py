"""Warns and deletes idle owners that Cellwright did not start. Only those that opted in."""

import logging
import random
from collections.abc import Sequence

from django.utils import timezone

from cellwright.common.durations import format_time
from controlplane.cluster import labels
from controlplane.cluster.installation import current_settings, installation_id
from controlplane.cluster.kube.client import Kube, connect
from controlplane.cluster.kube.errors import ClusterError, ObserveOnly, Rejected, Unreachable
from controlplane.cluster.kube.events import event_about
from scheduling.idle import abandon_eviction
from scheduling.models import Preemption
from workloads.utilization.controllers import EVICT
from workloads.utilization.idle.rules import Rules
from workloads.utilization.models import GpuWorkload
from workloads.utilization.owners import read_again

logger = logging.getLogger(__name__)

MOST_WARNINGS = 50  # in one cycle, as each is a request; the rest wait for the next


def wake(preemptions: Sequence[Preemption], **_: object) -> None:
    if any(each.foreign_pods and not each.report_only for each in preemptions):
        EVICT.wake()


def evict_foreign() -> None:
    """Delete the root of every foreign victim. Safe to repeat; each cycle does."""
    evictions = [
        each
        for each in Preemption.objects.under_way().filter(reason=Preemption.Reason.IDLE)
        if each.foreign_pods and not each.report_only and "deletedAt" not in each.evidence
    ]
    if not evictions:
        return
    kube, rules = connect(), Rules(current_settings())
    rows = GpuWorkload.objects.in_bulk([each.victim for each in evictions])
    for eviction in evictions:
        try:
            obstacle = _delete_root(kube, rules, eviction, rows.get(eviction.victim))
        except (Rejected, ObserveOnly) as error:
            obstacle = str(error)
        except Unreachable as error:
            logger.warning("Cannot stop %s yet: %s", eviction.victim_title, error)
            continue
        if obstacle:
            abandon_eviction(eviction, obstacle)
        else:
            evidence = {**eviction.evidence, "deletedAt": format_time(timezone.now())}
            Preemption.objects.filter(pk=eviction.pk).update(evidence=evidence)


def _delete_root(kube: Kube, rules: Rules, eviction: Preemption, row: GpuWorkload | None) -> str:
    """Returns what stands in the way. The decision may be stale, so it is checked once more."""
    if row is None:
        return "It is no longer tracked."
    root = read_again(kube, row.namespace, row.chain)
    if root.gone or root.deleting:
        return ""
    row.annotations, row.protected = root.annotations, row.protected or root.protected
    policy = rules.policy_of(row)
    if not policy.enabled or policy.report_only:
        return row.protected or "No idle policy allows it any more."
    if not policy.has_terms_of(row.policy):
        return "Its idle policy has changed."
    if not (row.is_measured and row.idle_since and row.idle_since <= eviction.created_at):
        return "It is not known to have stayed idle."
    kube.delete(row.root["apiVersion"], row.root["kind"], row.namespace, row.root["name"], row.uid)
    return ""


def warn_owners(kube: Kube, rows: Sequence[GpuWorkload]) -> list[GpuWorkload]:
    """Send each foreign owner a Kubernetes event. Returns the rows that now count as warned.

    Cellwright's own workloads need no event: their owners get a notification.
    """
    warned = [row for row in rows if row.workload_uid]
    foreign = [row for row in rows if not row.workload_uid]
    # At random, or owners that can never be warned would keep the others waiting.
    for row in random.sample(foreign, min(len(foreign), MOST_WARNINGS)):
        metadata = {
            "generateName": "cellwright-idle-",
            "labels": {labels.INSTALLATION: installation_id()},
        }
        event = event_about(
            {**row.root, "namespace": row.namespace}, metadata, "GpusIdle", row.message
        )
        try:
            kube.create(event)
        except Unreachable:
            break
        except ClusterError as error:
            if not row.policy["reportOnly"]:  # a report stops nothing, so it need not wait
                row.message = f"It is idle, but stays until its owner can be warned: {error}"
                continue
        warned.append(row)
    return warned
