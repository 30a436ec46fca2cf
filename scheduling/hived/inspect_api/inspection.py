"""HiveD's inspect API, from the database alone and in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Q

from cellwright.common.durations import format_time
from controlplane.foundation.errors import NotFound
from controlplane.foundation.schema import Json
from scheduling.columns import PromisedCell
from scheduling.engine import SPARE_ONLY, ClaimState, Phase, from_json
from scheduling.hardware import current_hardware
from scheduling.hived.configuration.cells import PhysicalCluster
from scheduling.hived.configuration.config import Configuration
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs.groups import is_reserving
from scheduling.hived.inspect_api.bindings import CellBindings, Gang, Granted, preassigned_level
from scheduling.hived.inspect_api.cell_status import CellStatus
from scheduling.hived.models import AffinityGroup, Member
from scheduling.models import Allocation, Claim, Queue, QueueCells

PREFIX = "/v1/inspect/"
PATHS = (
    f"{PREFIX}affinitygroups/",
    f"{PREFIX}clusterstatus",
    f"{PREFIX}clusterstatus/physicalcluster",
    f"{PREFIX}clusterstatus/virtualclusters/",
)
_NO_CONFIG = Configuration({"physicalCluster": {}})


def inspect(route: str) -> Json | list[Json]:
    """`route` is what follows PREFIX. Raises NotFound."""
    match route.removesuffix("/").split("/"):
        case ["affinitygroups"]:
            return {"items": _Snapshot().groups()}
        case ["affinitygroups", *name]:
            return _Snapshot().group("/".join(name))
        case ["clusterstatus"]:
            status = CellStatus(_Snapshot().bindings)
            physical, virtual = status.physical_cluster(), status.virtual_clusters()
            return {"physicalCluster": physical, "virtualClusters": virtual}
        case ["clusterstatus", "physicalcluster"]:
            return CellStatus(_Snapshot().bindings).physical_cluster()
        case ["clusterstatus", "virtualclusters"]:
            return CellStatus(_Snapshot().bindings).virtual_clusters()
        case ["clusterstatus", "virtualclusters", *name]:
            bindings, wanted = _Snapshot().bindings, "/".join(name)
            if wanted not in bindings.roots:
                raise NotFound(f"There is no virtual cluster {wanted[:253]}.")
            return CellStatus(bindings).virtual_cluster(wanted)
    raise NotFound(f"There is no path {PREFIX}{route[:253]}.")


class _Snapshot:
    def __init__(self) -> None:
        hardware = current_hardware()
        self._config = config = current_config() or _NO_CONFIG
        holding = Claim.objects.filter(uid__in=Allocation.objects.values("claim"))
        claims = holding.only("demand", "priority", "state", "booking")
        self._claims = {claim.uid: claim for claim in claims.order_by("placed_at", "queued_at")}
        healthy = {name for name, node in hardware.nodes.items() if node.healthy}
        gangs = sorted(map(self._gang, self._claims.values()), key=lambda gang: gang.reserving)
        self.bindings = CellBindings(config.physical, healthy, _granted(config), gangs)

    def _gang(self, claim: Claim) -> Gang:
        state, queue = from_json(claim.booking, ClaimState), claim.demand["queue"]
        return Gang(
            id=str(claim.uid),
            virtual_cluster=self._config.virtual_clusters.get(queue, queue),
            priority=claim.priority if state.guaranteed else SPARE_ONLY,
            reserving=state.phase is Phase.RESERVING,
            slots=state.slots,
        )

    def groups(self, condition: Q | None = None) -> list[Json]:
        """A group that only waits is not listed."""
        rows = AffinityGroup.objects.filter(condition or Q()).order_by("name", "namespace")
        members = defaultdict(list)
        for member in Member.objects.filter(group__in=rows).order_by("gpus", "slot", "uid"):
            members[member.group_id].append(member)
        return [self._group(row, members[row.pk]) for row in rows if row.pk in self._claims]

    def group(self, name: str) -> Json:
        """Where several namespaces use a name, `namespace/name` picks one."""
        namespace, _, rest = name.partition("/")
        if found := self.groups(Q(name=name)) or self.groups(Q(namespace=namespace, name=rest)):
            return found[0]
        raise NotFound(f"There is no affinity group {name[:317]}.")

    def _group(self, group: AffinityGroup, members: list[Member]) -> Json:
        claim = self._claims[group.pk]
        physical, virtual = defaultdict[str, list[int]](list), defaultdict(list)
        for slot in claim.booking["slots"]:
            physical[slot["node"]] += slot["gpus"]
        for leaf in self.bindings.virtual_leaves[str(claim.uid)]:
            virtual[leaf.root.address].append(leaf.address)
        lazily = {
            "preemptor": group.lazy_preemptor,
            "preemptionTime": format_time(group.lazily_preempted_at),
        }
        details = {
            "physicalPlacement": {node: sorted(gpus) for node, gpus in physical.items()},
            "virtualPlacement": virtual,
            "allocatedPods": [member.uid for member in members if member.slot is not None],
            "preemptingPods": is_reserving(claim) and [member.uid for member in members],
            "lazyPreemptionStatus": group.lazily_preempted_at and lazily,
        }
        status = {"vc": group.virtual_cluster, "priority": claim.priority, "state": _state(claim)}
        status |= {key: value for key, value in details.items() if value}
        return {"metadata": {"name": group.name}, "status": status}


def _state(claim: Claim) -> str:
    if is_reserving(claim):
        return "Preempting"
    return "BeingPreempted" if claim.state == Claim.State.EVICTING else "Allocated"


def _granted(config: Configuration) -> dict[str, list[Granted]]:
    """The virtual clusters, and any other queue with a quota of its own in their hardware."""
    stored = dict(QueueCells.objects.values_list("queue", "cells"))
    granted = {}
    for queue in Queue.objects.oldest_first():
        cells = list(_cells_of(queue, stored.get(queue.name, []), config.physical))
        if cells or queue.name in config.virtual_clusters:
            granted[config.virtual_clusters.get(queue.name, queue.name)] = cells
    return granted


def _cells_of(
    queue: Queue, virtual: list[PromisedCell], physical: PhysicalCluster
) -> Iterator[Granted]:
    """A queue's preassigned cells, pinned ones last: as configured, or as the engine cut them."""
    lines = queue.settings.quota or []
    asked = [(line.zone, line.cells) for line in lines if not line.pinned]
    if all(cells and zone in physical.chains for zone, cells in asked):
        kinds = [(zone, cells.level) for zone, cells in asked if cells for _ in range(cells.count)]
    else:
        kinds = [(cell["zone"], cell["level"]) for cell in virtual if not cell["pinned"]]
    for zone, level in kinds:
        if chain := physical.chains.get(zone or ""):
            yield Granted(chain, preassigned_level(chain, level) or 0)
    for line in lines:
        if cell := physical.pins.get(line.pinned.name if line.pinned else ""):
            yield Granted(cell.chain, cell.level, cell)
