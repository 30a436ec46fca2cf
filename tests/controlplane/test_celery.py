import json
import subprocess
import sys

import pytest
import redis
from celery.fixups.django import DjangoWorkerFixup
from django.db import connection

from controlplane import tasks  # noqa: F401
from controlplane.beat import Scheduler
from controlplane.celery import app
from controlplane.environment import broker_url
from controlplane.foundation.controllers import installed_controllers
from controlplane.foundation.models import ControllerLease
from controlplane.foundation.wakeups import Wakeup
from controlplane.processes import ENVIRONMENT, QUEUES, module_command
from tests.support import wait_for


def test_a_worker_keeps_its_database_connection_from_task_to_task(db):
    connection.ensure_connection()
    reconcile = app.tasks["workloads.reconcile"]
    fixup = DjangoWorkerFixup(app)
    fixup.on_task_prerun(reconcile)
    fixup.on_task_postrun(reconcile)
    assert connection.is_usable()


@pytest.mark.parametrize("controller", installed_controllers(), ids=lambda each: each.name)
def test_a_controller_is_a_task_that_a_worker_takes(controller):
    assert callable(controller.import_handler()) and controller.name in app.tasks
    assert controller.queue in QUEUES.values()
    assert app.amqp.router.route({}, controller.name)["queue"].name == controller.queue


def test_beat_sends_a_controller_at_its_declared_period(broker):
    beat = Scheduler(app)
    entry = beat.schedule["workloads.sweep"]
    assert entry.schedule.seconds == 60 and "workloads.reconcile" not in beat.schedule

    beat.apply_entry(entry)

    headers = json.loads(broker.rpop("slow"))["headers"]
    assert headers["task"] == "workloads.sweep" and headers["expires"]


def test_a_worker_drops_an_older_releases_task_and_takes_the_next(process_env, broker):
    Wakeup("hived.act", "celery").send(), Wakeup("workloads.resync", "celery").send()
    command = [sys.executable, "-m", *module_command("worker", processes=1)]
    with subprocess.Popen(command, env=process_env | ENVIRONMENT) as worker:
        try:
            wait_for(ControllerLease.objects.filter(name="workloads.resync").exists)
            wait_for(lambda: not broker.llen("celery") and not broker.hlen("unacked"))
        finally:
            worker.terminate()


@pytest.mark.parametrize(
    ("url", "for_celery"),
    [
        ("redis://cache/3", "redis://cache/3"),
        ("redis://:secret@cache:6380?db=3", "redis://:secret@cache:6380/3"),
        ("rediss://cache/1?db=3&ssl_cert_reqs=required", "rediss://cache/3?ssl_cert_reqs=required"),
        ("unix:///run/redis.sock?db=3", "redis+socket:///run/redis.sock?virtual_host=3"),
    ],
)
def test_workers_listen_on_the_database_that_wake_ups_are_sent_to(url, for_celery):
    assert redis.connection.parse_url(url)["db"] == 3
    assert broker_url(url) == for_celery
