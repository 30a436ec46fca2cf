"""The Celery app. Its tasks are in controlplane.tasks."""

import os
from typing import Any

from celery import Celery, signals
from django.db import close_old_connections

from controlplane.foundation.pulse import pulse

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")

app = Celery("cellwright", include=["controlplane.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()

signals.worker_ready.connect(pulse)
signals.task_postrun.connect(pulse)


@signals.setup_logging.connect
def _keep_our_logging(**_: object) -> None:
    """With no receiver here, Celery would put its own level in place of LOG_LEVEL."""


@signals.task_prerun.connect
def _check_connections(task: Any, **_: Any) -> None:
    """As before a request: a database connection is kept until it is old or broken."""
    if not task.request.is_eager:
        close_old_connections()
