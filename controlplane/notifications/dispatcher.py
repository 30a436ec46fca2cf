"""Sends what is due, on a thread for each channel.

The threads outlive the task that starts them, so a receiver that hangs holds no worker and no
other channel. If their process dies, the hold on the channel lapses and another sends again.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.sending import Failure, send
from controlplane.notifications.spec import TEST_EVENT

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(hours=24)
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=10), timedelta(hours=1)
_LONGEST_PAUSE = timedelta(minutes=1)
_TIMEOUTS_A_HOLD = 10  # an email takes several steps, each with a time-out of its own

_database_lock = threading.Lock()


def deliver() -> None:
    start(list(Channel.objects.due().values_list("pk", flat=True)))


def start(channels: list[int]) -> list[threading.Thread]:
    threads = [
        threading.Thread(target=_drain, name="courier", args=[key], daemon=True) for key in channels
    ]
    for thread in threads:
        thread.start()
    return threads


def back_off(attempts: int) -> timedelta:
    return min(_FIRST_WAIT * 2 ** min(attempts - 1, 20), _LONGEST_WAIT)


def _drain(key: int) -> None:
    try:
        with _database():
            delivery = _take(key)
        while delivery:
            failure = _attempt(delivery)
            with _database():
                _record(delivery, failure)
                delivery = _take(key)
    except DatabaseError as error:
        logger.warning("Notifications wait, because the database failed: %s", error)


@contextmanager
def _database() -> Iterator[None]:
    """However many receivers hang, all their threads together use one connection."""
    with _database_lock:
        try:
            yield
        finally:
            connection.close()


def _take(key: int) -> Delivery | None:
    """Hold the channel for its oldest delivery that is due."""
    now = timezone.now()
    pending = Delivery.objects.pending().filter(channel=key)
    long_ago = now - GIVE_UP_AFTER
    hold = timedelta(seconds=settings.NOTIFICATION_TIMEOUT * _TIMEOUTS_A_HOLD)
    with transaction.atomic():
        if not Channel.objects.due().filter(pk=key).update(held_until=now + hold):
            return None
        # Only if the receiver is at fault: after an outage of ours, each still gets its try.
        stale = pending.filter(queued_at__lt=long_ago, channel__failing_since__lt=long_ago)
        stale.update(state=Delivery.State.FAILED, error="The receiver was down for a day.")
        due = pending.filter(due_at__lte=timezone.now()).select_related("channel")
        # A test goes first, or it would say nothing until the backlog had gone.
        delivery = due.filter(event=TEST_EVENT, attempts=0).first() or due.order_by("pk").first()
        if delivery is None:
            Channel.objects.filter(pk=key).update(held_until=now)
        return delivery


def _attempt(delivery: Delivery) -> Failure | None:
    try:
        return send(delivery, delivery.channel)
    except Exception as error:  # or this delivery would block its channel for ever
        # By name alone, as its text may quote the URL.
        return Failure(f"It could not be sent: {type(error).__name__}.", only_this=True)


@transaction.atomic
def _record(delivery: Delivery, failure: Failure | None) -> None:
    now, attempts = timezone.now(), delivery.attempts + 1
    channel = Channel.objects.filter(pk=delivery.channel_id)
    channel.update(held_until=now)
    row = Delivery.objects.filter(pk=delivery.pk)
    row.update(attempts=attempts, attempted_at=now, error=failure.message if failure else "")
    if failure is None:
        row.update(state=Delivery.State.DELIVERED)
        channel.update(delivered_at=now, failing_since=None, error="")
        return
    facts = {"channel": delivery.channel.name, "delivery": str(delivery.uid), "attempts": attempts}
    logger.warning("Notifying %s failed. %s", delivery.channel, failure.message, extra=facts)
    if delivery.queued_at < now - GIVE_UP_AFTER:
        row.update(state=Delivery.State.FAILED)
    # An address that an admin has mended meanwhile need not sit out the old one's wait.
    if channel.filter(version=delivery.channel.version).update(
        error=failure.message,
        failing_since=Coalesce("failing_since", Value(now)),
        paused_until=_pause_end(failure, attempts, now),
    ):
        row.update(due_at=now + max(back_off(attempts), failure.retry_after))


def _pause_end(failure: Failure, attempts: int, now: datetime) -> datetime:
    """A dead receiver gets a few requests a minute, however many deliveries wait for it."""
    pause = timedelta(0) if failure.only_this else min(back_off(attempts), _LONGEST_PAUSE)
    return now + max(pause, failure.retry_after)
