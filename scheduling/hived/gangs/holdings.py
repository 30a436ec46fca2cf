"""Which GPUs HiveD's pods have. Neither their requests nor any exporter can say."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.db.models import QuerySet

from controlplane.cluster.labels import HIVED
from controlplane.foundation.schema import Json
from scheduling.columns import StoredSlot
from scheduling.hardware import current_hardware
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs.demand import pod_set_name
from scheduling.hived.models import AffinityGroup, Member
from scheduling.models import Claim


class Holding(NamedTuple):
    resource: str
    devices: list[int]
    queue: str
    guaranteed: bool


def seated() -> QuerySet[Member]:
    return Member.objects.exclude(slot=None)


def holdings() -> dict[str, Holding]:
    """By pod uid."""
    members = seated().values_list("group", "gpus", "slot", "uid")
    pods = {(group, pod_set_name(gpus), slot): uid for group, gpus, slot, uid in members}
    claims = Claim.objects.filter(pk__in=AffinityGroup.objects.values("pk"))
    columns = claims.values_list("uid", "queue__name", "guaranteed", "slots") if pods else ()
    return {
        uid: Holding(_resource(slot), slot["devices"], queue or "", bool(guaranteed))
        for group, queue, guaranteed, slots in columns
        for slot in slots
        if (uid := pods.get((group, slot["podSet"], slot["index"])))
    }


def unoffered_pools() -> dict[str, dict[str, Json]]:
    """By node and made-up resource, the configured GPUs that no device plugin offers."""
    pools: dict[str, dict[str, Json]] = defaultdict(dict)
    for node in current_hardware().nodes.values() if current_config() else ():
        for pool in node.gpus:
            if not pool.resource:
                described = {"model": pool.model.lower(), "count": pool.count}
                pools[node.name][HIVED + pool.model] = described
    return pools


def groups_within(owners: dict[str, Collection[str]]) -> dict[str, str]:
    """The owner of each group whose seated pods are all among that owner's, by claim id."""
    owner_of = {uid: owner for owner, uids in owners.items() for uid in uids}
    found = defaultdict(set)
    for group, uid in seated().values_list("group", "uid") if owner_of else ():
        found[str(group)].add(owner_of.get(uid))
    return {id: owner for id, (owner, *others) in found.items() if owner and not others}


def _resource(slot: StoredSlot) -> str:
    return str(slot["resource"] or HIVED + slot["model"])
