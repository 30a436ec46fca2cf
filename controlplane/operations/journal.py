"""Writes a structured log line for each event that an operator would search for. No queries."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from certification.models import Certification
from certification.signals import run_finished
from controlplane.cluster.models import NodeProblem
from controlplane.cluster.signals import problems_raised
from scheduling.models import Preemption
from scheduling.signals import preemptions_started
from workloads.models import Workload
from workloads.phases import FINAL
from workloads.signals import workloads_changed

logger = logging.getLogger("cellwright.events")


def _log(event: str, message: str, **fields: object) -> None:
    transaction.on_commit(partial(logger.info, "%s", message, extra={"event": event, **fields}))


@receiver(workloads_changed)
def _on_workloads_changed(workloads: Sequence[Workload], **_: Any) -> None:
    for each in workloads:
        if each.phase in FINAL:
            fields = {"queue": each.queue_name, "phase": each.phase, "reason": each.reason}
            _log("workload.ended", f"{each} is {each.phase}.", workload=each.uid, **fields)


@receiver(preemptions_started)
def _on_preemptions(preemptions: Sequence[Preemption], **_: Any) -> None:
    for each in preemptions:
        if not each.report_only:
            fields = {"workload": each.victim, "queue": each.victim_queue, "reason": each.reason}
            _log(
                "workload.preempted", f"{each.victim_title} is preempted. {each.message}", **fields
            )


@receiver(problems_raised)
def _on_problems(problems: Sequence[NodeProblem], **_: Any) -> None:
    for each in problems:
        message = f"{each.node_id} is Bad. {each.message}"
        _log("node.bad", message, node=each.node_id, reason=each.reason)


@receiver(run_finished)
def _on_certification_result(run: Certification, **_: Any) -> None:
    message = f"{run.kind} {run.name} is {run.result}."
    _log("certification.finished", message, certification=run.uid, result=run.result)
