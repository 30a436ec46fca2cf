"""The flavors that Cellwright makes for queues that bring none: one for each kind of GPU. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from controlplane.cluster.inventory.hardware import MODEL_LABELS
from controlplane.cluster.kueue.names import HOSTNAME
from controlplane.cluster.kueue.spec import FlavorSpec, TopologySpec
from scheduling.engine import NodeSpec
from scheduling.engine.hardware.matching import ZONE_LABEL

# A flavor with a topology must select by some label. Every flavor has this one, since Kueue can
# check a pod's selector against a label that only a neighbouring flavor has.
_ANY_NODE = {"kubernetes.io/os": "linux"}
_MOST_LEVELS = 8
_MOST_LABELS = 8


@dataclass(frozen=True, slots=True)
class Pool:
    """The GPUs of one model, on the nodes that have one label's value."""

    flavor: FlavorSpec
    topology: TopologySpec
    model: str = ""
    resource: str = ""
    gpus: int = 0


def pools_of(
    nodes: Collection[NodeSpec], level_labels: Mapping[str, str], node_selector: Mapping[str, str]
) -> list[Pool]:
    """The cluster's pools. The first is for pods without GPUs, and has every node."""
    groups: dict[tuple[str, str, str, str], list[NodeSpec]] = defaultdict(list)
    for node in nodes:
        key = next((key for key in MODEL_LABELS if node.labels.get(key)), "")
        for pool in node.gpus:
            groups[pool.model, pool.resource, key, node.labels.get(key, "")].append(node)
    scope = _ANY_NODE | dict(sorted(node_selector.items())[: _MOST_LABELS - 2])
    pools = [Pool(*_flavor("cellwright-cpu", scope, _levels(nodes, level_labels)))]
    for (model, resource, key, value), members in sorted(groups.items()):
        # Named by its label, so that another product of the same model renames nothing.
        name = _name(model, value, resource, taken={pool.flavor.name for pool in pools})
        labels = ({key: value} if key else {}) | scope
        gpus = sum(p.count for node in members for p in node.gpus if p.resource == resource)
        flavor, topology = _flavor(name, labels, _levels(members, level_labels))
        pools.append(Pool(flavor, topology, model, resource, gpus))
    return pools


def deal(pools: Sequence[Pool], quotas: Mapping[str, Mapping[str, int]]) -> dict[str, Counter[str]]:
    """Each queue's GPUs by flavor, from its GPUs by model. The queues are served in order."""
    left = {pool.flavor.name: pool.gpus for pool in pools}
    dealt: dict[str, Counter[str]] = {queue: Counter() for queue in quotas}
    for queue, by_model in quotas.items():
        for model, wanted in by_model.items():
            for flavor in (pool.flavor.name for pool in pools if pool.model == model):
                dealt[queue][flavor] = given = min(wanted, left[flavor])
                left[flavor] -= given
                wanted -= given
    return dealt


def _flavor(
    name: str, labels: dict[str, str], levels: list[str]
) -> tuple[FlavorSpec, TopologySpec]:
    """Each has a topology of its own, since a flavor can never be pointed at another."""
    flavor = FlavorSpec(name=name, node_labels=labels, topology_name=name)
    return flavor, TopologySpec(name=name, levels=levels)


def _name(model: str, label: str, resource: str, taken: Collection[str]) -> str:
    """A flavor's name, such as cellwright-nvidia-h200. A slice's ends with its resource."""
    part = resource.rpartition("/")[2]
    words = f"cellwright {label or model} {'' if part == 'gpu' else part}".lower()
    name = "-".join(re.findall(r"[a-z0-9]+", words))[:60].rstrip("-")
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)


def _levels(nodes: Collection[NodeSpec], level_labels: Mapping[str, str]) -> list[str]:
    """The topology labels that all nodes have. Kueue ignores a node that lacks one."""
    widest_first = [level for node in list(nodes)[:1] for level, _ in node.topology]
    known = [key for level in widest_first for key, its in level_labels.items() if its == level]
    shared = [key for key in (ZONE_LABEL, *known) if nodes and all(key in n.labels for n in nodes)]
    return [*shared[-(_MOST_LEVELS - 1) :], HOSTNAME]
