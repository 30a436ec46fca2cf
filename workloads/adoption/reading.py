"""From the rows of adopted workloads to their decisions."""

from collections import defaultdict
from dataclasses import fields, replace
from functools import cached_property
from uuid import UUID

from django.db.models import Q

from controlplane.cluster.models import Pod, QueuedJob
from controlplane.cluster.pod_rules.admission import AdmissionRules
from controlplane.cluster.pod_rules.admission_cache import admission_rules_in
from controlplane.cluster.watcher.columns import template_columns
from controlplane.foundation.schema import Json
from scheduling.models import PriorityClass
from workloads.adoption.demand import Rules, plan_adopted
from workloads.adoption.lifecycle import Adopted
from workloads.adoption.source import GatedPod, JobView, Kind, Source
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.records import Reason
from workloads.models import Workload
from workloads.reconciler.rows import Snapshot, WorkloadRows

_POD_COLUMNS = [each.name for each in fields(PodView)]


class Adoptions:
    """Reads nothing until the batch is found to hold an adopted workload, and then all at once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def decide(self, case: WorkloadRows) -> Decision:
        workload, (released, _) = case.workload, self._pods
        source = self._source(workload)
        is_waiting = not (case.attempts or workload.finished_at or workload.stop)
        blocker = self._plan(workload, source) if is_waiting else None
        observed = replace(self._snapshot.observed(case), pods=released[workload.uid])
        adopted = Adopted(observed, case.status(), source, self._snapshot.settings)
        return adopted.decide(workload.queue_name, blocker)

    def _source(self, workload: Workload) -> Source:
        about, key = workload.adopted or {}, workload.adoption_key or ""
        _, gated = self._pods
        if about["kind"] == Kind.JOB:
            return Source.of_job(about["name"], self._jobs.get(key), gated[key])
        return Source.of_pods(Kind(about["kind"]), about["name"], gated[key])

    def _plan(self, workload: Workload, source: Source) -> Reason | None:
        """Its demand follows its pods for as long as it waits."""
        if workload.queue is None:
            return None
        classes = self._priority_classes if source.terms.priority_class else {}
        rules = Rules(self._snapshot.settings, workload.queue.settings, classes)
        plan, blocker = plan_adopted(source, rules)
        if plan.replicas and (stored := plan.dump()) != workload.plan:
            sized = {"replicas": plan.replicas, "gpus": plan.gpus, "priority": plan.demand.priority}
            workload.plan, workload.gpus, workload.spec = stored, plan.gpus, workload.spec | sized
            row = Workload.objects.filter(pk=workload.pk, lease_holder=workload.lease_holder)
            row.update(plan=workload.plan, gpus=workload.gpus, spec=workload.spec)
        return blocker

    @cached_property
    def _keys(self) -> dict[UUID, str]:
        workloads = (case.workload for case in self._snapshot.cases)
        return {each.uid: each.adoption_key for each in workloads if each.adoption_key}

    @cached_property
    def _pods(self) -> tuple[dict[UUID, list[PodView]], dict[str, list[GatedPod]]]:
        """Released and gated ones in one query, or a pod released just now could be in neither."""
        released: dict[UUID, list[PodView]] = defaultdict(list)
        gated: dict[str, list[GatedPod]] = defaultdict(list)
        waits = Q(adoption_key__in=self._keys.values(), deleting_at=None)
        rows = Pod.objects.filter(Q(workload_uid__in=self._keys) | waits)
        more = ("workload_uid", "adoption_key", "requests", "footprint")
        for row in rows.order_by("created_at", "name").values(*_POD_COLUMNS, *more):
            view = PodView(**{name: row[name] for name in _POD_COLUMNS})
            if row["workload_uid"]:
                released[row["workload_uid"]].append(view)
            else:
                gated[row["adoption_key"]].append(GatedPod(view, row["requests"], row["footprint"]))
        return released, gated

    @cached_property
    def _jobs(self) -> dict[str, JobView]:
        rows = QueuedJob.objects.filter(uid__in=self._keys.values())
        rules = admission_rules_in({row.namespace for row in rows})
        views = [(row, _with_admission(row, rules[row.namespace])) for row in rows]
        return {row.uid: view for row, view in views if view.verdict.ended or not row.deleting_at}

    @cached_property
    def _priority_classes(self) -> dict[str, int]:
        return dict(PriorityClass.objects.values_list("name", "value"))


def _with_admission(row: QueuedJob, rules: AdmissionRules) -> JobView:
    """A template has not been through admission, as a pod has."""
    view, spec = job_view(row), row.template.get("spec")
    if spec is None:  # stored by release 0.1.0, and not yet listed again
        return view
    metadata = {key: row.template[key] for key in ("labels", "annotations")}
    columns = template_columns({"metadata": metadata, "spec": rules.complete(spec)})
    return replace(view, admitted=_applicant(row.name, columns), refusal=rules.refusal(spec))


def _applicant(name: str, template: Json) -> GatedPod:
    parts: Json = {key: template[key] for key in _POD_COLUMNS if key in template}
    return GatedPod(PodView("", name, **parts), template["requests"], template.get("footprint", {}))


def job_view(row: QueuedJob) -> JobView:
    return JobView(
        uid=row.uid,
        name=row.name,
        template=_applicant(row.name, row.template),
        labels=row.labels,
        annotations=row.annotations,
        suspended=row.suspended,
        pod_count=row.pod_count,
        conditions=row.conditions,
        paused=row.paused,
    )
