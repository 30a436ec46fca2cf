"""Which GPUs HiveD's pods have. Neither their requests nor any exporter can say."""

from collections import defaultdict
from typing import NamedTuple

from controlplane.cluster.labels import HIVED
from controlplane.foundation.schema import Json
from scheduling.columns import StoredSlot
from scheduling.hardware import current_hardware
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs.demand import pod_set_name
from scheduling.hived.gangs.groups import assigned_members
from scheduling.hived.models import AffinityGroup
from scheduling.models import Claim


class AssignedGpus(NamedTuple):
    resource: str
    devices: list[int]
    queue: str
    guaranteed: bool


def assigned_gpus() -> dict[str, AssignedGpus]:
    """The GPUs of each pod that has a slot, by pod uid."""
    members = assigned_members().values_list("group", "gpus", "slot", "uid")
    pods = {(group, pod_set_name(gpus), slot): uid for group, gpus, slot, uid in members}
    claims = Claim.objects.filter(pk__in=AffinityGroup.objects.values("pk"))
    columns = claims.values_list("uid", "queue__name", "guaranteed", "slots") if pods else ()
    return {
        uid: AssignedGpus(_resource(slot), slot["devices"], queue or "", bool(guaranteed))
        for group, queue, guaranteed, slots in columns
        for slot in slots
        if (uid := pods.get((group, slot["podSet"], slot["index"])))
    }


def unadvertised_pools() -> dict[str, dict[str, Json]]:
    """By node and made-up resource, the configured GPUs that no device plugin advertises."""
    pools: dict[str, dict[str, Json]] = defaultdict(dict)
    for node in current_hardware().nodes.values() if current_config() else ():
        for pool in node.gpus:
            if not pool.resource:
                described = {"model": pool.model.lower(), "count": pool.count}
                pools[node.name][HIVED + pool.model] = described
    return pools


def _resource(slot: StoredSlot) -> str:
    return str(slot["resource"] or HIVED + slot["model"])
