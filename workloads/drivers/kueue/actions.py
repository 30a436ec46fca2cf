"""The changes to a claim that Kueue admits."""

from dataclasses import dataclass

from scheduling.kueue.reports import Report
from workloads.lifecycle.actions import ClaimChange


@dataclass(frozen=True, slots=True)
class Delegate(ClaimChange):
    """Submit a claim that Kueue admits."""

    report: Report
    priority_class: str


@dataclass(frozen=True, slots=True)
class ReportClaim(ClaimChange):
    report: Report


@dataclass(frozen=True, slots=True)
class RecordEviction(ClaimChange):
    """Show an eviction by Kueue as a preemption."""

    reason: str  # Kueue's
    message: str
    preemptor: str  # the uid of a Job or a pod, if Kueue named one
    requeue: bool
