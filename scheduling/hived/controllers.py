from datetime import timedelta

from controlplane.foundation.controllers import Controller

WAKE_PODS = Controller(
    "hived.wake_pods",
    "scheduling.hived.gangs.pod_updates.wake_placed_pods",
    every=timedelta(seconds=30),
)
