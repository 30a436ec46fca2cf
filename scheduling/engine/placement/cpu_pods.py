"""Places for pods that need no GPU. They keep off GPU nodes while other nodes have room."""

from collections.abc import Callable, Iterable, Iterator

from scheduling.engine.hardware.nodes import Node
from scheduling.engine.placement.sites import best_of
from scheduling.engine.placement.trial import Trial
from scheduling.engine.state.claims import Pods
from scheduling.engine.state.cluster_state import ClusterState


def place_cpu_pods(
    cluster: ClusterState,
    trial: Trial,
    pods: Pods,
    indices: Iterable[int],
    within: Callable[[Node], bool],
) -> bool:
    trial.particular = True
    beside_gang = dict.fromkeys(booking.node for booking in trial.bookings if booking.count)
    sources: list[Iterable[Node]] = [
        cluster.cpu_nodes,
        beside_gang,
        (node for node in cluster.nodes.values() if node.gpus),
    ]
    tiers: list[list[Node]] = []
    # A pod that must do with less than its defaults goes where the most is left.
    spread = pods.spec.spread or bool(pods.spec.least and not trial.ample)

    def cost_of_use(node: Node) -> tuple[float, str]:
        room = node.room.resources.get("cpu", 0)
        return (-room if spread else room), node.name

    def candidates() -> Iterator[Node]:
        for number, source in enumerate(sources):
            if number == len(tiers):
                tiers.append(sorted(filter(within, source), key=cost_of_use))
            yield from tiers[number]

    for index in indices:
        offer = best_of(trial.offer(pods, node, None) for node in candidates())
        if offer is None:
            return False
        trial.take(offer, pods, index)
        if spread:
            tier = next(tier for tier in tiers if offer.node in tier)
            tier.remove(offer.node)
            tier.append(offer.node)
    return True
