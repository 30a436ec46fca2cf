from datetime import timedelta

from django.conf import settings

from controlplane.foundation.controllers import SLOW, RowController
from controlplane.notifications.models import Channel

DELIVER = RowController(
    "notifications.deliver",
    "controlplane.notifications.dispatcher.dispatch",
    queue=SLOW,
    rows=Channel,
    batch_size=20,
    # An email takes several steps, each with a time-out of its own.
    lease=lambda: timedelta(seconds=10 * settings.NOTIFICATION_TIMEOUT),
)
