"""A pass: every workload that is due, decided on one snapshot and stored in one commit."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from controlplane.cluster.kube.client import connect
from controlplane.cluster.kube.errors import Unreachable
from controlplane.foundation import histograms
from controlplane.foundation.pacing import Pacer
from controlplane.foundation.reconciling import HOLD
from workloads.adoption.reading import Adoptions
from workloads.lifecycle.actions import ClusterAction
from workloads.lifecycle.workload import decide
from workloads.models import KeptLog, Workload
from workloads.reconciler.calls import Caller
from workloads.reconciler.events import Warnings
from workloads.reconciler.rows import Snapshot, held_workloads
from workloads.reconciler.storing import Decided, store_answers, store_decisions

logger = logging.getLogger(__name__)

BATCH = 200
_THREADS = 12
_PUT_OFF = timedelta(seconds=30)
_warnings = Warnings()


def reconcile_due(seconds: float) -> bool:
    """Run passes for about that long. True if everything due was handled."""
    deadline, is_first = time.monotonic() + seconds, True
    while holder := Workload.objects.hold_due(BATCH, expected=is_first):
        started, is_first = time.monotonic(), False
        workloads = held_workloads(holder)
        again_at = _Pass(holder).run(workloads)
        Workload.objects.let_go(holder, again_at)
        histograms.RECONCILE.observe(time.monotonic() - started)
        if time.monotonic() > deadline:
            return False
        if len(workloads) < BATCH:  # a full pass cannot grow by waiting
            time.sleep(_pacer(os.getpid()).pause(started))
    return True


@cache
def _pacer(pid: int) -> Pacer:
    """It lasts from one task to the next."""
    return Pacer()


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="call")


class _Pass:
    def __init__(self, holder: UUID) -> None:
        self.holder = holder
        self.again_at: dict[int, datetime] = {}
        self.outage: Unreachable | None = None

    def run(self, workloads: Sequence[Workload]) -> dict[int, datetime]:
        """Returns when each workload that has a timer is due again."""
        try:
            snapshot = Snapshot(workloads)
            decided = store_decisions(self._decide(snapshot), self.holder)
        except (InterfaceError, OperationalError):  # the database itself is in trouble
            raise
        except Exception:
            self._bisect(workloads)
            return self.again_at
        for case, decision in decided:
            if decision.again_at:
                self.again_at[case.workload.pk] = _coarse(decision.again_at, snapshot.now)
        if calling := [(case, decision) for case, decision in decided if decision.calls]:
            self._call(calling, snapshot)
        return self.again_at

    def _decide(self, snapshot: Snapshot) -> list[Decided]:
        decided, adoptions = [], Adoptions(snapshot)
        for case in snapshot.cases:
            try:
                if case.workload.adopted:
                    decided.append((case, adoptions.decide(case)))
                else:
                    decided.append((case, decide(snapshot.observed(case), case.status())))
            except Exception:  # one workload must not hold up the others
                self._put_off(case.workload)
        return decided

    def _bisect(self, workloads: Sequence[Workload]) -> None:
        """Run each half of a failed batch, until only the workload at fault is put off."""
        if len(workloads) == 1:
            self._put_off(workloads[0])
            return
        for half in (workloads[::2], workloads[1::2]):
            keys = {workload.pk for workload in half}
            # Read again, because the rows in memory are half written.
            if rows := [row for row in held_workloads(self.holder) if row.pk in keys]:
                self.run(rows)

    def _put_off(self, workload: Workload) -> None:
        logger.exception("Could not reconcile %s", workload)
        self.again_at[workload.pk] = timezone.now() + _PUT_OFF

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
            while pending := wait(pending, timeout=HOLD.total_seconds() / 3).not_done:
                Workload.objects.renew(self.holder)
        finally:  # no call outlasts its pass
            wait({call for call in pending if not call.cancel()})
        logs = [
            KeptLog(workload_id=key, attempt=attempt, pod=pod, text=text)
            for key, caller in callers.items()
            for attempt, pod, text in caller.logs
        ]
        store_answers(decided, logs, self.holder)
        now = timezone.now()
        self.again_at.update({key: now for key, caller in callers.items() if caller.has_news})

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
