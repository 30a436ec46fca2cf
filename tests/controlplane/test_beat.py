import json
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.beat import Scheduler, due_controllers
from controlplane.celery import app
from controlplane.cluster import heartbeats
from controlplane.cluster.controllers import HEARTBEAT
from controlplane.cluster.models import Heartbeat
from controlplane.foundation.models import ControllerLease
from controlplane.foundation.reconciling import Batch
from workloads.controllers import RECONCILE
from workloads.models import Workload
from workloads.utilization.controllers import MEASURE


@pytest.fixture
def quiet(db):
    heartbeats.beat("workers")
    Heartbeat.objects.update(seen_at=timezone.now() + timedelta(hours=1))
    ControllerLease.objects.create(name=MEASURE.name, acquired_at=timezone.now())


def ago(**how_long):
    return timezone.now() - timedelta(**how_long)


def test_only_a_deadline_that_has_come_wakes_a_worker(quiet):
    Workload.objects.create(name="a", spec={}, plan={}, due_at=ago(hours=-1))
    assert list(due_controllers()) == []
    Workload.objects.update(due_at=ago(seconds=1))
    assert list(due_controllers()) == [RECONCILE]
    batch = Batch.lease(Workload, 1)
    assert list(due_controllers()) == []
    batch.due_at[Workload.objects.get().pk] = ago(seconds=1)
    batch.release()
    assert list(due_controllers()) == [RECONCILE]


def test_idle_workers_are_asked_for_a_heartbeat(quiet):
    Heartbeat.objects.update(seen_at=ago(seconds=6))
    assert list(due_controllers()) == [HEARTBEAT]
    HEARTBEAT.run()
    assert list(due_controllers()) == []


@pytest.mark.parametrize(
    ("seconds", "running", "wakeups"),
    [(20, False, [MEASURE]), (20, True, []), (86400, True, [MEASURE])],
    ids=["due", "still running", "died with its worker"],
)
def test_a_measuring_cycle_is_asked_for_when_its_interval_has_elapsed(
    quiet, seconds, running, wakeups
):
    expires_at = ago(seconds=seconds - 60) if running else None
    ControllerLease.objects.update(acquired_at=ago(seconds=seconds), expires_at=expires_at)
    assert list(due_controllers()) == wakeups


def test_beat_outlasts_the_loss_of_its_connection(transactional_db, broker, caplog):
    beat = Scheduler(app, lazy=True)
    connection.ensure_connection()
    connection.connection.close()
    beat.poll()
    assert "Cannot look for deadlines" in caplog.text and not broker.llen("celery")
    beat.poll()
    assert json.loads(broker.rpop("celery"))["headers"]["task"] == HEARTBEAT.name
