"""Reads the Jobs and pods of a batch's adopted workloads, and builds their drivers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import Q

from controlplane.cluster.models import Pod, QueuedJob
from controlplane.cluster.pod_rules.admission import AdmissionRules
from controlplane.cluster.pod_rules.admission_cache import admission_rules_in
from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.cluster.watcher.columns import template_columns
from controlplane.foundation.schema import Json
from scheduling.models import PriorityClass
from workloads.adoption.demand import Rules, plan_adopted
from workloads.adoption.driver import AdoptedDriver
from workloads.adoption.work import AdoptedWork, GatedPod, JobView, Kind
from workloads.drivers.adopted_job import AdoptedJobDriver
from workloads.drivers.adopted_pods import AdoptedPodsDriver
from workloads.lifecycle.observed import PodView
from workloads.models import Workload
from workloads.render import Plan

_POD_COLUMNS = [each.name for each in fields(PodView)]


class AdoptionFacts:
    """Created for each batch. Each fact is read when the first workload needs it."""

    def __init__(self, workloads: Sequence[Workload], settings: SettingsSpec) -> None:
        self._keys = {each.uid: each.adoption_key for each in workloads if each.adoption_key}
        self._settings = settings

    def driver(self, workload: Workload, is_waiting: bool) -> tuple[AdoptedDriver, Plan | None]:
        """Also returns a new plan for a workload that waits, whose demand follows its pods."""
        work, plan, blocker = self._work(workload), None, None
        if is_waiting and workload.queue:
            classes = self._priority_classes if work.terms.priority_class else {}
            rules = Rules(self._settings, workload.queue.settings, classes)
            planned, blocker = plan_adopted(work, rules)
            plan = planned if planned.replicas else None
        if work.job is None:
            return AdoptedPodsDriver(work, self._settings, blocker), plan
        return AdoptedJobDriver(work, self._settings, blocker, work.job, workload.queue_name), plan

    def released_pods(self, workload: Workload) -> list[PodView]:
        return self._pods[0][workload.uid]

    def _work(self, workload: Workload) -> AdoptedWork:
        assert workload.adopted is not None
        kind, name = workload.adopted["kind"], workload.adopted["name"]
        key, (_, gated) = self._keys[workload.uid], self._pods
        if kind == Kind.JOB:
            return AdoptedWork.of_job(name, self._jobs.get(key), gated[key])
        return AdoptedWork.of_pods(Kind(kind), name, gated[key])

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
        return {row.uid: view for row, view in views if view.status.ended or not row.deleting_at}

    @cached_property
    def _priority_classes(self) -> dict[str, int]:
        return dict(PriorityClass.objects.values_list("name", "value"))


def _with_admission(row: QueuedJob, rules: AdmissionRules) -> JobView:
    """A template has not been through admission, as a pod has."""
    view, spec = job_view(row), row.template.get("spec")
    if spec is None:  # stored by release 0.1.0, and not yet listed again
        return view
    metadata = {"labels": row.template["labels"], "annotations": row.template["annotations"]}
    columns = template_columns({"metadata": metadata, "spec": rules.complete(spec)})
    return replace(view, admitted=_template(row.name, columns), refusal=rules.refusal(spec))


def _template(name: str, template: Mapping[str, Any]) -> GatedPod:
    parts: Json = {key: template[key] for key in _POD_COLUMNS if key in template}
    return GatedPod(PodView("", name, **parts), template["requests"], template.get("footprint", {}))


def job_view(row: QueuedJob) -> JobView:
    return JobView(
        uid=row.uid,
        name=row.name,
        template=_template(row.name, row.template),
        labels=row.labels,
        annotations=row.annotations,
        suspended=row.suspended,
        pod_count=row.pod_count,
        conditions=row.conditions,
        paused=row.paused,
    )
