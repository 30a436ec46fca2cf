"""Wake-ups over Redis. They carry no data, so a lost one costs only the wait for the next."""

import base64
import json
import logging
import uuid
from dataclasses import dataclass
from functools import cache

import redis
from django.conf import settings
from django.db import transaction
from redis.backoff import NoBackoff
from redis.retry import Retry

logger = logging.getLogger(__name__)

# How long a wake-up that nobody has picked up absorbs later ones.
_MERGE_SECONDS = 5
_SEND_UNLESS_SENT = f"""
if redis.call('SET', KEYS[1], 1, 'NX', 'EX', {_MERGE_SECONDS}) then
    redis.call('LPUSH', KEYS[2], ARGV[1])
end
"""
_NO_ARGUMENTS = base64.b64encode(b"[[], {}, {}]").decode()


@cache
def redis_client() -> redis.Redis:
    """A client that fails at once, so that a request never waits for a dead Redis."""
    return redis.Redis.from_url(
        settings.REDIS_URL, socket_connect_timeout=1, socket_timeout=2, retry=Retry(NoBackoff(), 1)
    )


@dataclass(frozen=True, slots=True)
class Wakeup:
    """Asks for one run of a Celery task that handles everything pending."""

    task: str
    queue: str = "celery"

    def send(self) -> None:
        """Send when the transaction commits, unless an earlier wake-up is still on its way."""
        transaction.on_commit(self._send_now)

    def acknowledge(self) -> None:
        """The task calls this before it reads, so that what changes later wakes it again."""
        try:
            redis_client().delete(self._key)
        except redis.RedisError as error:
            logger.warning("Redis is unreachable: %s", error)

    def _send_now(self) -> None:
        try:
            redis_client().eval(_SEND_UNLESS_SENT, 2, self._key, self.queue, self._message())
        except redis.RedisError as error:
            logger.warning("Redis is unreachable, so %s has to wait: %s", self.task, error)

    def _message(self) -> str:
        """In version 2 of Celery's protocol. `send_task` takes several times as long."""
        id_ = str(uuid.uuid4())
        route = {"exchange": "", "routing_key": self.queue}
        message = {
            "headers": {"lang": "py", "task": self.task, "id": id_, "ignore_result": True},
            "properties": {"delivery_tag": id_, "delivery_info": route, "body_encoding": "base64"},
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "body": _NO_ARGUMENTS,
        }
        return json.dumps(message)

    @property
    def _key(self) -> str:
        return f"cellwright:wakeup:{self.task}"
