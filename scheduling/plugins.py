"""How Kueue and HiveD plug into the scheduler, which imports neither."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db.models import QuerySet

from controlplane.cluster.models import Pod
from scheduling.columns import QueueFigures
from scheduling.engine import NodeSpec
from scheduling.inbox import ChangeBatch
from scheduling.models import Claim

if TYPE_CHECKING:
    from scheduling.scheduler.cache import Cache
    from scheduling.scheduler.commit import CycleWrites


class Plugin:
    """Override the hooks that you need. Each scheduler cache has its own instance."""

    due_at: datetime | None = None  # when it needs a cycle even if nothing changes

    # What the cluster looks like. Every process asks these.

    @staticmethod
    def describe_nodes(nodes: dict[str, NodeSpec], names: Collection[str] | None) -> None:
        """Change or add to the nodes that were read: those with these names, or all."""

    @staticmethod
    def claimed_pods() -> QuerySet[Any] | None:
        """Others' pods that have a slot in a claim, as rows with a `uid` and a `claim`."""
        return None

    @staticmethod
    def gpus_of(pod: Pod) -> tuple[int, tuple[int, ...]] | None:
        """The number and indices of a foreign pod's GPUs, if its requests do not show them."""
        return None

    # Before anything is decided. Only the leader calls these, and only these may write.

    def before_rebuild(self, renew_lease: Callable[[], None]) -> None:
        """Bring the plug-in's own claims up to date, before the cache is loaded."""

    def before_cycle(self, changes: ChangeBatch) -> ChangeBatch:
        """The same for one batch of changes. Returns the batch, with the plug-in's own added."""
        return changes

    # Claims with a `delegation`, which the engine does not place.

    def attach(self, cache: "Cache") -> None:
        """Called once, before the cache loads any claim."""

    def load_claim(self, claim: Claim) -> None:
        """A delegated claim is new or has changed."""

    def drop_claim(self, id: str) -> None:
        """A delegated claim was released."""

    def claims_on(self, node: str) -> Iterable[str]:
        """The ids of the delegated claims that have a pod on a node."""
        return ()

    def decide(self, writes: "CycleWrites", changes: ChangeBatch, touched: Collection[str]) -> None:
        """Add rows and evictions to the writes, after the engine. `touched` holds claim ids."""

    def amend_figures(self, queue: str, figures: QueueFigures) -> QueueFigures:
        """Add to a queue's figures what the engine does not count."""
        return figures


PLUGINS: list[type[Plugin]] = []  # each app adds its own when it is ready


def create_plugins() -> list[Plugin]:
    return [plugin() for plugin in PLUGINS]


def claimed_pods() -> list[QuerySet[Any]]:
    return [pods for plugin in PLUGINS if (pods := plugin.claimed_pods()) is not None]
