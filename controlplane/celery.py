"""The Celery app, and what beat sends it by the clock. Deadlines are in controlplane/beat.py.

Queues: `celery` for reconciling, `slow` for scrapes and logs, `scheduler` for that process alone.
"""

import os
from typing import Any

from celery import Celery, signals
from django.db import close_old_connections

from controlplane.foundation.collector import settle_heap
from controlplane.foundation.pulse import pulse

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")

app = Celery("cellwright")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()

signals.worker_ready.connect(pulse)
signals.task_postrun.connect(pulse)


@signals.setup_logging.connect
def _keep_our_logging(**_: object) -> None:
    """With no receiver here, Celery would put its own level in place of LOG_LEVEL."""


@signals.worker_init.connect
def _before_forking(**_: Any) -> None:
    settle_heap()


@signals.task_prerun.connect
def _check_connections(task: Any, **_: Any) -> None:
    """As before a request: a database connection is kept until it is old or broken."""
    if not task.request.is_eager:
        close_old_connections()


def _every(seconds: float, task: str, queue: str = "celery") -> tuple[str, dict[str, Any]]:
    # A tick that nobody took before the next one is of no use.
    options = {"queue": queue, "expires": seconds}
    return task, {"task": task, "schedule": seconds, "options": options}


app.conf.beat_schedule = dict(
    [
        _every(300, "utilization.roll_up", "slow"),
        _every(30, "cluster.label_nodes", "slow"),
        _every(30, "cluster.taint_gpu_nodes", "slow"),
        _every(600, "operations.forget_old_rows", "slow"),
        _every(30, "hived.act"),
        _every(10, "scheduling.sync_kueue", "slow"),
        _every(15, "workloads.adopt"),
        _every(60, "workloads.sweep", "slow"),
        _every(10, "workloads.resync"),
        _every(30, "certification.apply_policies"),
        _every(600, "certification.sweep"),
        _every(10, "notifications.deliver", "slow"),  # for retries; a new one wakes it
    ]
)
