"""Listens on the scheduler's Celery queue. A wake-up only says to read the inbox."""

import logging
import time
from contextlib import suppress

from celery import current_app
from kombu import Connection, Consumer

from controlplane.foundation.wakeups import BROKER_ERRORS
from scheduling.inbox import WAKEUP

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25  # while Redis is down
_RECONNECT_SECONDS = 5.0


class WakeupListener:
    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._down_since: float | None = None
        self._retry_at = 0.0

    def wait(self, seconds: float) -> None:
        """Return on a wake-up or after `seconds`; without Redis, soon enough to poll."""
        if self._connection is None and time.monotonic() < self._retry_at:
            time.sleep(min(seconds, _POLL_SECONDS))
            return
        try:
            if self._connection is None:
                self._connect()
            else:
                with suppress(TimeoutError):
                    self._connection.drain_events(timeout=seconds)
                    WAKEUP.acknowledge()
        except BROKER_ERRORS as error:
            self._lose(error)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*BROKER_ERRORS):
                connection.release()

    def _connect(self) -> None:
        self._connection = current_app.connection_for_read(transport_options={"socket_timeout": 2})
        self._connection.ensure_connection(max_retries=0)
        queue = current_app.amqp.queues[WAKEUP.queue]
        Consumer(self._connection, [queue], no_ack=True, on_message=lambda _: None).consume()
        # The last scheduler may have died between taking a wake-up and acknowledging it.
        WAKEUP.acknowledge()
        if self._down_since is not None:
            logger.info("Redis is back after %.0f s.", time.monotonic() - self._down_since)
            self._down_since = None

    def _lose(self, error: Exception) -> None:
        self.close()
        self._retry_at = time.monotonic() + _RECONNECT_SECONDS
        if self._down_since is None:
            self._down_since = time.monotonic()
            logger.warning("Redis is unreachable, so the scheduler polls the database: %s", error)
