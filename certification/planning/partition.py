"""Splits the target into groups, each of which is one Job."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import chain, islice

from certification.records import Record


class Group(Record):
    name: str
    nodes: list[str]  # empty when the scheduler chooses
    domains: list[str] = []
    stage: str = ""  # in diagnose mode, a diagnose.Stage
    mnnvl: bool | None = None  # None: as the options say


def by_domain(domain_of: Mapping[str, str]) -> dict[str, list[str]]:
    """Group node names by domain. Both are sorted."""
    members = defaultdict(list)
    for node in sorted(domain_of):
        members[domain_of[node]].append(node)
    return dict(sorted(members.items()))


def simple_groups(nodes: Sequence[str], size: int) -> list[Group]:
    """Split nodes into groups of `size`. A last, partial group overlaps the one before."""
    ordered = sorted(nodes)
    full, remainder = divmod(len(ordered), size)
    groups = [Group(f"group-{i}", ordered[i * size : (i + 1) * size]) for i in range(full)]
    if remainder:
        groups.append(Group(f"group-{full}-overflow", ordered[-size:]))
    return groups


def strict_groups(domain_of: Mapping[str, str]) -> list[Group]:
    domains = _largest_first(by_domain(domain_of))
    return [Group(f"group-{i}", nodes, [name]) for i, (name, nodes) in enumerate(domains)]


def topology_groups(domain_of: Mapping[str, str], size: int) -> list[Group]:
    """Groups that span as few domains as they can, then overflow groups for the nodes left."""
    members = by_domain(domain_of)
    span = math.ceil(size / max(map(len, members.values())))
    free = dict(members)
    groups: list[Group] = []

    def add(nodes: list[str], suffix: str = "") -> None:
        domains = sorted({domain_of[node] for node in nodes})
        groups.append(Group(f"group-{len(groups)}{suffix}", sorted(nodes), domains))

    while True:
        top = _largest_first(free)[:span]
        taken = list(islice(chain.from_iterable(nodes for _, nodes in top), size))
        if len(taken) < size:
            break
        add(taken)
        gone = set(taken)
        free |= {name: [node for node in nodes if node not in gone] for name, nodes in top}

    untested = set(chain.from_iterable(free.values()))
    queues = {
        name: deque(sorted(nodes, key=lambda node: node not in untested))
        for name, nodes in members.items()
    }
    while untested:
        taken = _take_overflow(queues, untested, size)
        add(taken, "-overflow")
        untested.difference_update(taken)
    return groups


def _largest_first(members: Mapping[str, list[str]]) -> list[tuple[str, list[str]]]:
    return sorted(members.items(), key=lambda domain: (-len(domain[1]), domain[0]))


def _take_overflow(queues: dict[str, deque[str]], untested: set[str], size: int) -> list[str]:
    def priority(name: str) -> tuple[int, int, str]:
        return -len(untested.intersection(queues[name])), -len(queues[name]), name

    taken: list[str] = []
    for name in sorted(queues, key=priority):
        count = min(size - len(taken), len(queues[name]))
        taken += islice(queues[name], count)
        queues[name].rotate(-count)
    return taken
