import json
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.beat import Scheduler, due_wakeups
from controlplane.celery import app
from controlplane.cluster import heartbeats
from controlplane.cluster.models import Heartbeat, Turn
from workloads.models import Workload
from workloads.utilization.cycle import MEASURE
from workloads.wakeups import RECONCILE


@pytest.fixture
def quiet(db):
    heartbeats.beat("workers")
    Heartbeat.objects.update(seen_at=timezone.now() + timedelta(hours=1))
    Turn.objects.create(name="measure", began_at=timezone.now())


def ago(**how_long):
    return timezone.now() - timedelta(**how_long)


def test_only_a_deadline_that_has_come_wakes_a_worker(quiet):
    Workload.objects.create(name="a", spec={}, plan={}, due_at=ago(hours=-1))
    assert list(due_wakeups()) == []
    Workload.objects.update(due_at=ago(seconds=1))
    assert list(due_wakeups()) == [RECONCILE]
    holder = Workload.objects.hold_due(1)
    assert list(due_wakeups()) == []
    Workload.objects.let_go(holder, {Workload.objects.get().pk: ago(seconds=1)})
    assert list(due_wakeups()) == [RECONCILE]


def test_idle_workers_are_asked_for_a_heartbeat(quiet):
    Heartbeat.objects.update(seen_at=ago(seconds=6))
    assert list(due_wakeups()) == [RECONCILE]


@pytest.mark.parametrize(
    ("seconds", "running", "wakeups"),
    [(20, False, [MEASURE]), (20, True, []), (86400, True, [MEASURE])],
    ids=["due", "still running", "died with its worker"],
)
def test_a_measuring_cycle_is_asked_for_when_its_turn_has_come(quiet, seconds, running, wakeups):
    Turn.objects.update(began_at=ago(seconds=seconds), running=running)
    assert list(due_wakeups()) == wakeups


def test_beat_outlasts_the_loss_of_its_connection(transactional_db, broker, caplog):
    beat = Scheduler(app, lazy=True)
    connection.ensure_connection()
    connection.connection.close()
    beat.look()
    assert "Cannot look for deadlines" in caplog.text and not broker.llen("celery")
    beat.look()
    assert json.loads(broker.rpop("celery"))["headers"]["task"] == RECONCILE.task
