"""The right to write placements. Times are the database's, so that hosts' clocks may differ."""

import os
import socket
import uuid
from datetime import timedelta
from pathlib import Path

from django.db.models import Q
from django.db.models.functions import Now

from controlplane.foundation.queries import Update, prepared_change
from scheduling.models import Lease

TERM = timedelta(seconds=15)
_NAME = "scheduler"


class LeaseLost(Exception):
    """Another scheduler has taken over, so all that this one holds in memory is stale."""


class SchedulerLease:
    def __init__(self) -> None:
        self._place = f"{socket.gethostname()}/{_process_table()}/"
        self.holder = f"{self._place}{os.getpid()}/{uuid.uuid4().hex[:8]}"

    def acquire(self) -> bool:
        row = Lease.objects.filter(name=_NAME)
        # Read first, so that a standby never competes for SQLite's write lock.
        holder = row.values_list("holder", flat=True).first()
        if holder is None:
            Lease.objects.bulk_create([Lease(name=_NAME)], ignore_conflicts=True)
        given_up = ["", self.holder, *([holder] if holder and self._has_died(holder) else [])]
        takeable = row.filter(Q(holder__in=given_up) | Q(expires_at__lt=Now()))
        return takeable.exists() and bool(
            takeable.update(holder=self.holder, expires_at=Now() + TERM)
        )

    def renew(self) -> None:
        """Inside a transaction this also keeps a standby out until the commit."""
        if not _extend(self.holder):
            raise LeaseLost

    def release(self) -> None:
        Lease.objects.filter(name=_NAME, holder=self.holder).update(holder="", expires_at=None)

    def _has_died(self, holder: str) -> bool:
        """Whether the holder was a process here that has ended, so that a restart need not wait."""
        if not holder.startswith(self._place):
            return False
        pid = holder.removeprefix(self._place).partition("/")[0]
        return not Path("/proc", pid).exists()


@prepared_change
def _extend(holder: str) -> Update:
    return Update(Lease.objects.filter(name=_NAME, holder=holder), {"expires_at": Now() + TERM})


def _process_table() -> str:
    """The same for processes that see each other's ids. Containers and hosts can share a name."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return f"{boot[:8]}-{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return uuid.uuid4().hex
