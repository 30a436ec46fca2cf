"""A pass: a batch of due workloads, decided on one snapshot and stored in one commit."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from controlplane.cluster.kube.client import connect
from controlplane.cluster.kube.errors import Unreachable
from controlplane.foundation import histograms
from controlplane.foundation.queries import prepared
from controlplane.foundation.reconciling import RENEW_SECONDS, Batch
from workloads.adoption.reading import Adoptions
from workloads.lifecycle.actions import ClusterAction
from workloads.lifecycle.workload import decide
from workloads.models import KeptLog, Workload
from workloads.reconciler.calls import Caller
from workloads.reconciler.events import Warnings
from workloads.reconciler.rows import Snapshot
from workloads.reconciler.storing import Decided, store_answers, store_decisions

logger = logging.getLogger(__name__)

_THREADS = 12
_warnings = Warnings()


def reconcile(batch: Batch[Workload]) -> None:
    began = time.monotonic()
    _Pass(batch).run()
    histograms.RECONCILE.observe(time.monotonic() - began)


@prepared
def _leased(keys: list[int], holder: UUID) -> QuerySet[Workload]:
    rows = Workload.objects.filter(pk__in=keys, lease_holder=holder)
    return rows.select_related("queue", "owner")


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="call")


class _Pass:
    def __init__(self, batch: Batch[Workload]) -> None:
        self.batch = batch
        self.outage: Unreachable | None = None

    def run(self) -> None:
        batch = self.batch
        snapshot = Snapshot(_leased(batch.keys, batch.holder))
        decided = store_decisions(self._decide(snapshot), batch.holder)
        for case, decision in decided:
            if decision.again_at:
                batch.due_at[case.workload.pk] = _coarse(decision.again_at, snapshot.now)
        if calling := [(case, decision) for case, decision in decided if decision.calls]:
            self._call(calling, snapshot)

    def _decide(self, snapshot: Snapshot) -> list[Decided]:
        decided, adoptions = [], Adoptions(snapshot)
        for case in snapshot.cases:
            with self.batch.isolate(case.workload):
                if case.workload.adopted:
                    decided.append((case, adoptions.decide(case)))
                else:
                    decided.append((case, decide(snapshot.observed(case), case.status())))
        return decided

    def _call(self, decided: Sequence[Decided], snapshot: Snapshot) -> None:
        kube, installation = connect(snapshot.settings), snapshot.installation
        callers = {
            case.workload.pk: Caller(
                kube, installation, str(case.workload.uid), case.workload.namespace, _warnings
            )
            for case, _ in decided
        }
        pending = {
            _threads(os.getpid()).submit(self._perform, callers[case.workload.pk], action)
            for case, decision in decided
            for action in decision.calls
        }
        try:
            while pending := wait(pending, timeout=RENEW_SECONDS).not_done:
                self.batch.renew()
        finally:  # no call outlasts its pass
            wait({call for call in pending if not call.cancel()})
        logs = [
            KeptLog(workload_id=key, attempt=attempt, pod=pod, text=text)
            for key, caller in callers.items()
            for attempt, pod, text in caller.logs
        ]
        store_answers(decided, logs, self.batch.holder)
        now = timezone.now()
        self.batch.due_at.update({key: now for key, caller in callers.items() if caller.has_news})

    def _perform(self, caller: Caller, action: ClusterAction) -> None:
        try:
            if self.outage:
                caller.note_failure(action, self.outage)
            else:
                caller.perform(action)
        except Unreachable as error:
            # A 5xx may be about this one object, such as a webhook that only it sets off.
            self.outage = self.outage or (None if error.answered else error)
        except Exception:
            logger.exception("%s for %s failed", type(action).__name__, caller.workload)


def _coarse(moment: datetime, now: datetime) -> datetime:
    """Rounded up to a second, so that a batch's timers take few statements."""
    return now if moment <= now else moment.replace(microsecond=0) + timedelta(seconds=1)
