import pytest
import redis
from celery.fixups.django import DjangoWorkerFixup
from django.db import connection

from controlplane import tasks  # noqa: F401
from controlplane.celery import app
from controlplane.environment import broker_url


def test_a_worker_keeps_its_database_connection_from_task_to_task(db):
    connection.ensure_connection()
    reconcile = app.tasks["workloads.reconcile"]
    fixup = DjangoWorkerFixup(app)
    fixup.on_task_prerun(reconcile)
    fixup.on_task_postrun(reconcile)
    assert connection.is_usable()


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
