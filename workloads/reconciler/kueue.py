"""Reads what Kueue's driver needs, and stores its actions. Unused with built-in admission."""

from collections.abc import Collection
from functools import cached_property
from uuid import UUID

from django.utils import timezone

from cellwright.common.text import storable
from controlplane.cluster.installation import the_installation
from controlplane.cluster.kueue import names
from controlplane.cluster.models import KueueWorkload, OwnedObject, Pod
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.queries import in_batches
from controlplane.foundation.schema import Json
from scheduling.claims import report_claim
from scheduling.columns import Evidence
from scheduling.controllers import SYNC
from scheduling.engine import from_json
from scheduling.hardware import Hardware, current_hardware
from scheduling.kueue.avoiding import nodes_to_avoid
from scheduling.kueue.reports import Report
from scheduling.models import Claim, Preemption, PriorityClass
from scheduling.signals import preemptions_started
from workloads.drivers.kueue.driver import Delegate, KueueDriver, RecordEviction, ReportClaim
from workloads.lifecycle.actions import ClaimChange
from workloads.lifecycle.claims import demand_of
from workloads.lifecycle.decision import Decision
from workloads.models import Workload
from workloads.planning import claim_for
from workloads.reconciler.rows import WorkloadRows
from workloads.render import Plan
from workloads.render.kueue import KueueTarget

_REASONS = {
    "InClusterQueue": Preemption.Reason.PRIORITY,
    "InCohortReclamation": Preemption.Reason.BORROWED,
    "InCohortReclaimWhileBorrowing": Preemption.Reason.BORROWED,
    "InCohortFairSharing": Preemption.Reason.FAIR_SHARE,
}


class KueueFacts:
    """Created for each batch. Each fact is read when the first workload needs it."""

    def __init__(self, settings: SettingsSpec, owners: Collection[str] = ()) -> None:
        """`owners` are the uids of the batch's Jobs and pods."""
        self._settings, self._owners = settings, owners

    def driver(self, rows: WorkloadRows, plan: Plan) -> KueueDriver:
        reports = {
            uid: from_json(c.delegation, Report) for uid, c in rows.claims.items() if c.delegation
        }
        target = self.target(rows.workload, plan)
        return KueueDriver(plan.driver, target, self._workloads, reports, self._avoided)

    def target(self, workload: Workload, plan: Plan) -> KueueTarget:
        hardware = self._hardware
        return KueueTarget(
            workload.queue_name,
            self._class_for(workload.spec.get("priorityClass"), plan.demand.priority),
            self._settings,
            hardware.nodes.values(),
            hardware.level_labels,
        )

    def _class_for(self, named: str | None, priority: int) -> str:
        """A workload keeps the value that its class had when it was submitted."""
        if named and self._classes.get(named) == priority:
            return names.name_in_kueue(named)
        return names.class_for_priority(priority) if priority else ""

    @cached_property
    def _workloads(self) -> dict[str, list[Json]]:
        found: dict[str, list[Json]] = {}
        for uids in in_batches(list(self._owners)):
            rows = KueueWorkload.objects.filter(job_uid__in=uids)
            found.update(rows.values_list("job_uid", "conditions"))
        return found

    @cached_property
    def _avoided(self) -> set[str]:
        return nodes_to_avoid(self._settings)

    @cached_property
    def _hardware(self) -> Hardware:
        return current_hardware()

    @cached_property
    def _classes(self) -> dict[str, int]:
        return dict(PriorityClass.objects.values_list("name", "value"))


def workloads_owning(uids: Collection[str]) -> list[UUID | None]:
    """The workloads that own the Jobs and pods with these uids."""
    return [
        workload
        for some in in_batches(list(uids))
        for model in (OwnedObject, Pod)
        for workload in model.objects.filter(uid__in=some).values_list("workload_uid", flat=True)
    ]


def change_claim(rows: WorkloadRows, decision: Decision, change: ClaimChange) -> None:
    match change:
        case Delegate(uid, report, class_name):
            claim_for(rows.workload, UUID(uid), demand_of(decision), report)
            # Kueue ignores a Job until the priority class that it names exists.
            if class_name and class_name not in the_installation().kueue.get("priorities", ()):
                SYNC.wake()
        case ReportClaim(uid, report):
            report_claim(UUID(uid), report)
        case RecordEviction(uid) if uid in rows.claims:
            _record_eviction(rows.claims[uid], change)


def _record_eviction(claim: Claim, eviction: RecordEviction) -> None:
    """The record is finished at once, because Kueue and not our scheduler waits for the pods."""
    now, owners = timezone.now(), workloads_owning([eviction.preemptor])
    preemptor = Workload.objects.filter(uid__in=[uid for uid in owners if uid]).first()
    preemption = Preemption.objects.create(
        victim=str(claim.holder),
        victim_title=claim.title,
        victim_queue=claim.demand["queue"],
        preemptor=str(preemptor.uid) if preemptor else eviction.preemptor,
        preemptor_title=str(preemptor or ""),
        preemptor_queue=preemptor.queue_name if preemptor else "",
        reason=_REASONS.get(eviction.reason, Preemption.Reason.KUEUE),
        message=storable(eviction.message),
        requeue=eviction.requeue,
        gpus=claim.gpus,
        slots=claim.slots,
        evidence=Evidence(evictedBy="Kueue", kueueReason=eviction.reason),
        created_at=now,
        finished_at=now,
    )
    preemptions_started.send(sender=Preemption, preemptions=[preemption])
