from datetime import timedelta

from controlplane.foundation.controllers import Controller

ACT = Controller("hived.act", "scheduling.hived.gangs.acting.act", every=timedelta(seconds=30))
