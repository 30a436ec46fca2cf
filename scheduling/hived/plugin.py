"""The scheduler's plug-in for HiveD: the configured cells, and the affinity groups' pods."""

from collections.abc import Callable, Collection
from typing import Any

from django.db.models import F, QuerySet

from controlplane.cluster.labels import HIVED_ENABLE
from controlplane.cluster.models import Pod
from scheduling.engine import NodeSpec
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs.annotations import foreign_use
from scheduling.hived.gangs.groups import assigned_members
from scheduling.hived.gangs.reconciler import GroupReconciler
from scheduling.inbox import ChangeBatch, Topic
from scheduling.plugins import Plugin
from scheduling.scheduler.cache import Outdated


class HivedPlugin(Plugin):
    @staticmethod
    def describe_nodes(nodes: dict[str, NodeSpec], names: Collection[str] | None) -> None:
        """The configured cells replace what a node's labels say."""
        if config := current_config():
            configured = config.physical.nodes
            for name in configured if names is None else sorted(configured.keys() & names):
                nodes[name] = config.overlay(name, nodes.get(name))

    @staticmethod
    def claimed_pods() -> QuerySet[Any]:
        return assigned_members().annotate(claim=F("group"))

    @staticmethod
    def gpus_of(pod: Pod) -> tuple[int, tuple[int, ...]] | None:
        return foreign_use(pod.annotations) if HIVED_ENABLE in pod.requests else None

    def before_rebuild(self, renew_lease: Callable[[], None]) -> None:
        self._config = current_config()
        self._groups = GroupReconciler(self._config, renew_lease) if self._config else None
        if self._groups:
            self._groups.reconcile_all()

    def before_cycle(self, changes: ChangeBatch) -> ChangeBatch:
        if Topic.SETTINGS in changes.keys and current_config() is not self._config:
            raise Outdated
        return self._groups.reconcile(changes) if self._groups else changes
