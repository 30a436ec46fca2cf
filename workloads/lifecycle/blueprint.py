"""A workload's plan, as its life cycle needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from controlplane.foundation.schema import Json
from scheduling.engine import ClaimSpec, NodeTerm, PodSet
from workloads import render
from workloads.lifecycle.records import Progress
from workloads.render import Identity, Plan
from workloads.render.naming import lasting_labels
from workloads.render.placement import node_terms


@dataclass(frozen=True, slots=True)
class Blueprint:
    plan: Plan
    identity: Identity

    @property
    def is_service(self) -> bool:
        return self.plan.type == "service"

    @property
    def duration(self) -> timedelta | None:
        seconds = self.plan.demand.expected_duration
        return None if seconds is None else timedelta(seconds=seconds)

    @property
    def claim_names(self) -> list[str]:
        return self.plan.mounted_claims(self.identity.name)

    @property
    def scheduler_name(self) -> str:
        pod = self.plan.groups[-1].template["spec"]
        return str(pod.get("schedulerName", "default-scheduler"))

    def claim_spec(self, progress: Progress) -> ClaimSpec:
        """What one gang asks for, on nodes that reach each of its bound volumes."""
        report, pod_sets = progress.volume_report, self.plan.demand.pod_sets
        for terms in map(node_terms, report.node_terms if report else ()):
            pod_sets = tuple(
                replace(each, affinity=_both(each.affinity, terms)) for each in pod_sets
            )
        return replace(
            self.plan.demand,
            pod_sets=tuple(map(self._labelled, pod_sets)),
            namespace=self.identity.namespace,
            avoid_nodes=tuple(progress.avoid_nodes),
            read_write_once=tuple(report.read_write_once) if report else (),
            read_write_once_pod=tuple(report.read_write_once_pod) if report else (),
        )

    def _labelled(self, pods: PodSet) -> PodSet:
        """Anyone's anti-affinity may select them. Adopted pods come with theirs."""
        group = next((each for each in self.plan.groups if each.name == pods.name), None)
        if group is None:
            return pods
        return replace(pods, labels=lasting_labels(self.plan, self.identity, group))

    def attempt(
        self, number: int, slots: Sequence[Json] = (), *, has_shell: bool = True
    ) -> list[Json]:
        return render.render_attempt(self.plan, self.identity, number, slots, has_shell=has_shell)

    def companions(self) -> list[Json]:
        return render.render_companions(self.plan, self.identity)

    def shared(self) -> list[Json]:
        return render.render_shared(self.plan, self.identity)

    def volumes(self) -> list[Json]:
        return render.render_volumes(self.plan, self.identity)

    def download(self) -> list[Json]:
        return render.render_download(self.plan, self.identity)

    def surroundings(self) -> list[Json]:
        """What is made once, for all attempts."""
        return [*self.companions(), *self.volumes(), *self.download(), *self.shared()]

    def everything(self) -> list[Json]:
        """For a dry run. Of a service's replicas it shows the first."""
        return [*self.surroundings(), *self.attempt(1)]


def _both(first: Sequence[NodeTerm], second: Sequence[NodeTerm]) -> tuple[NodeTerm, ...]:
    return tuple(
        NodeTerm(a.match_expressions + b.match_expressions, a.match_fields + b.match_fields)
        for a in first or [NodeTerm()]
        for b in second
    )
