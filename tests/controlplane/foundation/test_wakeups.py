import json
import time

import pytest
from django.db import transaction

from controlplane.foundation.wakeups import Wakeup

WAKEUP = Wakeup("tests.work", "slow")

pytestmark = pytest.mark.usefixtures("transactional_db")


def test_it_is_sent_on_commit_and_merges_until_it_is_acknowledged(broker):
    with transaction.atomic():
        WAKEUP.send(), WAKEUP.send()
        assert not broker.llen("slow")
    assert broker.llen("slow") == 1
    WAKEUP.acknowledge(), WAKEUP.send()
    tasks = [json.loads(message)["headers"]["task"] for message in broker.lrange("slow", 0, -1)]
    assert tasks == [WAKEUP.task] * 2


def test_a_sender_outlasts_a_restart_of_redis(broker, redis_server, caplog):
    WAKEUP.send()
    redis_server.stop()
    WAKEUP.send()
    assert "tests.work has to wait" in caplog.text
    redis_server.start()
    broker.flushall()
    WAKEUP.send()
    assert broker.llen("slow") == 1


def test_a_redis_that_hangs_does_not_hang_the_sender(broker, caplog):
    broker.client_pause(60_000, all=False)
    began = time.monotonic()
    try:
        WAKEUP.send()
    finally:
        broker.client_unpause()
    assert time.monotonic() - began < 30 and "tests.work has to wait" in caplog.text


def test_a_message_that_redis_refuses_does_not_fail_the_sender(broker, caplog):
    broker.set("slow", "not a list")
    WAKEUP.send()
    assert "tests.work has to wait" in caplog.text
