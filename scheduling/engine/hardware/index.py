"""Hosts and groups of hosts, bucketed by free GPUs so that no search scans the cluster.

One index holds the real nodes of a GPU model; each queue has another for its promised cells.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar

T = TypeVar("T")
H = TypeVar("H", bound="Host")

# (pod size, how many pods of that size the gang amounts to), for each of its sizes
Sizes = tuple[tuple[int, int], ...]

_SORTED_ON_DEMAND = 64  # a larger group is read through the index's buckets
_by_free = attrgetter("free")


class Buckets(dict[int, dict[T, None]]):
    """Items by a count. Within a bucket the oldest is first, which no name or address affects."""

    __slots__ = ()

    def put(self, item: T, count: int) -> None:
        bucket = self.get(count)
        if bucket is None:
            self[count] = {item: None}
        else:
            bucket[item] = None

    def move(self, item: T, old: int, new: int) -> None:
        bucket = self[old]
        del bucket[item]
        if not bucket:
            del self[old]
        self.put(item, new)

    def ascending(self, least: int) -> Iterator[T]:
        """The items with at least this count. Nothing may move until the caller is done."""
        for count in sorted(self):
            if count >= least:
                yield from self[count]

    def snapshot(self, least: int, *, descending: bool = False) -> Iterator[T]:
        """The same, for a caller that moves items and puts them back as it goes."""
        for count in sorted(self, reverse=descending):
            if count >= least:
                yield from list(self.get(count, ()))


class Host:
    """GPUs on one node, real or promised: the most that one pod can have."""

    __slots__ = ("free", "groups", "index", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.free = size
        self.groups: tuple[Group[Any], ...] = ()
        self.index: HostIndex[Any] | None = None

    def set_free(self, free: int) -> None:
        old = self.free
        if free == old:
            return
        self.free = free
        if self.index is None:
            return
        change = free - old
        emptied = (free == self.size) - (old == self.size)
        self.index.free += change
        self.index.by_free.move(self, old, free)
        for group in self.groups:
            group.peers.move(group, group.free, group.free + change)
            group.free += change
            group.empty_hosts += emptied

    def set_sharing(self, sharing: bool) -> None:
        if self.index is None:
            return
        if sharing:
            self.index.sharing[self] = None
        else:
            self.index.sharing.pop(self, None)


class Group(Generic[H]):
    """The hosts of one rack, block or zone."""

    __slots__ = ("empty_hosts", "free", "hosts", "key", "level", "peers", "size")

    def __init__(self, level: str, key: Hashable, hosts: list[H]) -> None:
        self.level = level
        self.key = key
        self.hosts = hosts
        self.size = sum(host.size for host in hosts)
        self.free = sum(host.free for host in hosts)
        self.empty_hosts = sum(host.free == host.size for host in hosts)
        self.peers: Buckets[Group[H]] = Buckets()

    def holds(self, host: H) -> bool:
        return self in host.groups if self.peers else host in self.hosts


class HostIndex(Generic[H]):
    def __init__(self, hosts: Iterable[tuple[H, Iterable[tuple[str, Hashable]]]]) -> None:
        """Each host comes with the (level, key) of its groups, narrowest first."""
        self.hosts: list[H] = []
        self.by_free: Buckets[H] = Buckets()
        self.levels: dict[str, Buckets[Group[H]]] = {}
        self.sharing: dict[H, None] = {}  # hosts with a card that is shared
        members: dict[tuple[str, Hashable], list[H]] = {}
        paths = []
        for host, path in hosts:
            host.index = self
            self.hosts.append(host)
            self.by_free.put(host, host.free)
            paths.append(tuple(path))
            for place in paths[-1]:
                members.setdefault(place, []).append(host)
        groups = {place: self._group(*place, inside) for place, inside in members.items()}
        for host, places in zip(self.hosts, paths, strict=True):
            host.groups = tuple(groups[place] for place in places)
        self.size = sum(host.size for host in self.hosts)
        self.free = sum(host.free for host in self.hosts)
        self.largest_host = max((host.size for host in self.hosts), default=0)
        self.largest_group: dict[str, int] = {}
        for group in groups.values():
            largest = self.largest_group.get(group.level, 0)
            self.largest_group[group.level] = max(largest, group.size)

    def _group(self, level: str, key: Hashable, hosts: list[H]) -> Group[H]:
        group = Group(level, key, hosts)
        group.peers = self.levels.setdefault(level, group.peers)
        group.peers.put(group, group.free)
        return group

    def fullest_first(self, group: Group[H] | None, least: int) -> Iterable[H]:
        """The hosts of a group, or all, that have this many GPUs free: the best fit first."""
        if group is None:
            return self.by_free.ascending(least)
        if len(group.hosts) <= _SORTED_ON_DEMAND or not group.peers:
            return sorted([host for host in group.hosts if host.free >= least], key=_by_free)
        return (host for host in self.by_free.ascending(least) if group in host.groups)

    def has_room(self, sizes: Sizes, without: Collection[object] = ()) -> bool:
        """Whether the free GPUs could hold pods of these sizes, if nothing else mattered."""
        for size, needed in sizes:
            if self.free < size * needed:
                return False
            room = sum(len(hosts) * (free // size) for free, hosts in self.by_free.items())
            for host in without:
                if isinstance(host, Host) and host.index is self:
                    room -= host.free // size
            if room < needed:
                return False
        return True
