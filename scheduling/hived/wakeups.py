from controlplane.foundation.wakeups import Wakeup

ACT = Wakeup("hived.act")
