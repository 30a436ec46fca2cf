"""What processes cost, read from /proc. Each is counted with all that it has started."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from controlplane.sandbox.processes import Process

_TICKS = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True, slots=True)
class _Stat:
    pid: int
    parent: int
    cpu_seconds: float  # with that of the children that have ended


def cpu_seconds(processes: Iterable[Process]) -> dict[str, float]:
    stats = list(_stats())
    return {each.name: sum(one.cpu_seconds for one in _family(each, stats)) for each in processes}


def cpu_seconds_since(
    before: Mapping[str, float], processes: Iterable[Process]
) -> dict[str, float]:
    return {name: round(now - before[name], 2) for name, now in cpu_seconds(processes).items()}


def memory_mib(processes: Iterable[Process], measure: str) -> dict[str, float]:
    """`Rss` counts a shared page in every process that maps it; `Pss` divides it among them."""
    stats = list(_stats())
    return {
        each.name: round(sum(_kib(one.pid, measure) for one in _family(each, stats)) / 1024, 1)
        for each in processes
    }


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{len(os.sched_getaffinity(0))} cores, {next(models, os.uname().machine)}"


def _stats() -> Iterator[_Stat]:
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has ended
            columns = path.read_text().rpartition(")")[2].split()
            ticks = sum(map(int, columns[11:15]))
            yield _Stat(int(path.parent.name), int(columns[1]), ticks / _TICKS)


def _family(process: Process, stats: list[_Stat]) -> list[_Stat]:
    family = [each for each in stats if each.pid == process.pid]
    for member in family:
        family += [each for each in stats if each.parent == member.pid]
    return family


def _kib(pid: int, measure: str) -> int:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith(f"{measure}:"):
                return int(line.split()[1])
    return 0
