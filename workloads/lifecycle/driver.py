"""The interface between the life cycle and one kind of object. See `workloads.drivers`."""

# ruff: noqa: B027 (the empty methods are optional hooks)

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from controlplane.foundation.schema import Json
from workloads.columns import PodSummary
from workloads.lifecycle.actions import Submit
from workloads.lifecycle.checks import Check
from workloads.lifecycle.decision import Decision
from workloads.lifecycle.observed import PodView
from workloads.lifecycle.pods import summarize
from workloads.lifecycle.records import AttemptResult, AttemptState, Reason, TerminalStatus
from workloads.render import pin_patch


class Driver(ABC):
    """A driver does no I/O. It updates the decision's status, and adds actions to the decision."""

    replaces_pods: bool = False  # the controller replaces a lost pod, and the attempt goes on
    delegates: bool = False  # Kueue, and not our scheduler, admits the next attempt
    routine_waits: Collection[str] = ()  # reasons from `hold_back` that are not errors

    # The steps of an attempt, in the order in which `attempts.advance` takes them.

    def for_attempt(self, attempt: AttemptState) -> "Driver":
        """An attempt that began under another driver ends under that one."""
        return self

    def summarize_pods(self, decision: Decision, attempt: AttemptState) -> list[PodSummary]:
        keep_all = not decision.plan.is_service  # a service's replaced pods would pile up
        return summarize(attempt.pods, decision.pods(attempt), keep_all=keep_all)

    @abstractmethod
    def observe(self, decision: Decision, attempt: AttemptState) -> None:
        """Record whether the attempt is ready, and which pods it has lost."""

    @abstractmethod
    def checks(self) -> Sequence[Check]:
        """The ways in which an attempt can end. The first that applies wins."""

    @abstractmethod
    def start(self, decision: Decision, attempt: AttemptState) -> None:
        """Create or resume the objects. Called in every decision until the attempt ends."""

    @abstractmethod
    def pods_to_ungate(self, decision: Decision, attempt: AttemptState) -> Sequence[PodView]:
        """Choose the gated pods that may start, and enter them in `attempt.progress.pins`."""

    def ungate_patch(self, decision: Decision, attempt: AttemptState, pod: PodView) -> Json:
        """The patch that pins the pod to the node of its slot, and removes our gate."""
        node = attempt.slots[attempt.progress.pins[pod.uid]]["node"]
        return pin_patch(pod.constraints, node, pod.gates)

    @abstractmethod
    def stop(self, decision: Decision, attempt: AttemptState, result: AttemptResult) -> bool:
        """Request removal; may revise the result. Called until no pod holds a node: then True."""

    def update_claims(self, decision: Decision, attempt: AttemptState) -> None:
        """Tell the scheduler that the attempt's size or its nodes have changed."""

    # The steps around attempts, in the order in which `workload.decide` takes them.

    def before_decision(self, decision: Decision) -> None:
        """Adjust the observed state of an unfinished workload."""

    def may_queue(self, decision: Decision) -> bool:
        """Whether this decision may prepare the workload and change its claims."""
        return True

    def hold_back(self, decision: Decision) -> Reason | None:
        """Return the reason, if any, why the workload must have no claim yet."""
        return None

    def submit(self, decision: Decision, claim: str) -> None:
        """Queue a new claim with this uid."""
        decision.claim_changes.append(Submit(claim))

    def finalize(self, decision: Decision, end: TerminalStatus) -> bool:
        """Clean up for a workload that is ending. Return True once its phase may be final."""
        return True

    def after_decision(self, decision: Decision) -> None:
        """Amend the status and the calls that the decision arrived at."""
