"""Sends the deliveries that are due, on a thread for each channel.

The threads outlive the task that starts them, so a receiver that hangs blocks no worker and no
other channel. If their process dies, the channel's lease expires and another worker sends again.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import Min, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from controlplane.foundation.reconciling import Batch
from controlplane.notifications.models import Channel, Delivery
from controlplane.notifications.sending import Failure, send
from controlplane.notifications.spec import TEST_EVENT

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(hours=24)
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=10), timedelta(hours=1)
_LONGEST_PAUSE = timedelta(minutes=1)

_database_lock = threading.Lock()


def dispatch(batch: Batch[Channel]) -> None:
    for lease in map(batch.detach, batch.keys):
        threading.Thread(target=_drain, name="dispatcher", args=[lease], daemon=True).start()


def back_off(attempts: int) -> timedelta:
    return min(_FIRST_WAIT * 2 ** min(attempts - 1, 20), _LONGEST_WAIT)


def _drain(lease: Batch[Channel]) -> None:
    try:
        with _database():
            delivery = _next_or_release(lease)
        while delivery:
            failure = _attempt(delivery)
            with _database():
                _record(delivery, failure)
                delivery = _next_or_release(lease)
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


def _next_or_release(lease: Batch[Channel]) -> Delivery | None:
    """The delivery to send now. With none, the channel is released until its next one is due."""
    lease.renew()
    if channel := lease.rows().filter(enabled=True).first():
        if delivery := _next_due(channel):
            return delivery
        if due_at := channel.deliveries.pending().aggregate(first=Min("due_at"))["first"]:
            lease.due_at[channel.pk] = max(due_at, channel.paused_until)
    lease.release()
    return None


def _next_due(channel: Channel) -> Delivery | None:
    now, pending = timezone.now(), channel.deliveries.pending()
    if channel.paused_until > now:
        return None
    long_ago = now - GIVE_UP_AFTER
    # Only if the receiver is at fault: after an outage of ours, each is still tried once.
    stale = pending.filter(queued_at__lt=long_ago, channel__failing_since__lt=long_ago)
    stale.update(state=Delivery.State.FAILED, error="The receiver was down for a day.")
    due = pending.filter(due_at__lte=now)
    # A test goes first, or it would say nothing until the backlog had gone.
    return due.filter(event=TEST_EVENT, attempts=0).first() or due.order_by("pk").first()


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
    # If an admin has changed the channel meanwhile, the old address's back-off does not apply.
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
