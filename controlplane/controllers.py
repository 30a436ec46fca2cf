from datetime import timedelta

from controlplane.foundation.controllers import SLOW, Controller

RETENTION = Controller(
    "operations.forget_old_rows",
    "controlplane.operations.retention.enforce_retention",
    queue=SLOW,
    every=timedelta(minutes=10),
    lease=timedelta(minutes=5),
)
ORPHANED_REQUESTS = Controller(
    "operations.forget_orphaned_requests",
    "controlplane.foundation.reconciling.forget_orphaned_requests",
    queue=SLOW,
    every=timedelta(minutes=1),
)
