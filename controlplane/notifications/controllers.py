from datetime import timedelta

from controlplane.foundation.controllers import SLOW, Controller

DELIVER = Controller(
    "notifications.deliver",
    "controlplane.notifications.dispatcher.deliver",
    queue=SLOW,
    every=timedelta(seconds=10),
)
