"""Matches the hosts in a scrape to nodes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import urlsplit

from controlplane.cluster.metrics.devices import Host
from controlplane.cluster.models import Exporter, Node, Pod


class Locator:
    """Created for each scrape cycle, so that each table is read at most once."""

    def node_of(self, host: Host, source: Exporter) -> str | None:
        if source.node:
            return source.node
        # An exporter's host label is its node's name or, often, its own pod's.
        pods = (user.pod for device in host.devices for user in device.users)
        return (
            next((name for name in host.names if name in self._nodes), None)
            or _first(self._node_by_alias, host.names)
            or _first(self._node_by_pod, [*host.names, *pods])
            or self._node_at_address(source)
        )

    def _node_at_address(self, source: Exporter) -> str | None:
        if source.kind == Exporter.Kind.PROMETHEUS:
            return None
        return self._node_by_alias.get(urlsplit(source.url).hostname or "")

    @cached_property
    def _nodes(self) -> set[str]:
        return set(Node.objects.values_list("name", flat=True))

    @cached_property
    def _node_by_alias(self) -> dict[str, str]:
        return _unambiguous(
            (alias, name)
            for name, addresses in Node.objects.values_list("name", "addresses")
            for alias in (name, name.partition(".")[0], *addresses)
        )

    @cached_property
    def _node_by_pod(self) -> dict[str, str]:
        return _unambiguous(Pod.objects.exclude(node_name="").values_list("name", "node_name"))


def _first(nodes: dict[str, str], names: Iterable[str]) -> str | None:
    return next((nodes[name] for name in names if name in nodes), None)


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    nodes = defaultdict(set)
    for name, node in pairs:
        nodes[name].add(node)
    return {name: found.pop() for name, found in nodes.items() if len(found) == 1}
