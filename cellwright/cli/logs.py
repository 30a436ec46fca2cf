"""`cellwright logs`."""

import json
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from threading import Event

import click

from cellwright.cli.client import Client, Json, connect
from cellwright.cli.completion import workload_names
from cellwright.cli.errors import BadInput, Unreachable
from cellwright.cli.output import output_option, print_json, say
from cellwright.cli.resources import WORKLOADS, find, namespace_option
from cellwright.cli.waiting import Watch, has_ended, path_of

# How far back a new connection starts: pods' clocks differ, and their lines arrive out of order.
_OVERLAP = timedelta(seconds=10)
_TRIES = 3


@click.command()
@click.argument("name", shell_complete=workload_names)
@namespace_option
@click.option(
    "-f", "--follow", is_flag=True, help="Go on until the workload ends, across restarts."
)
@click.option("--pod", help="Only this pod's.")
@click.option("--tail", type=click.IntRange(0), help="Start with each pod's last lines, this many.")
@output_option()
def logs(
    name: str, namespace: str | None, follow: bool, pod: str | None, tail: int | None, output: str
) -> None:
    """Print a workload's logs. JSON is {lines}, or with -f one {line} for each."""
    client = connect()
    workload = find(client, WORKLOADS, name.removeprefix("workload/"), namespace)
    if follow:
        (workload,) = Watch(client).until([workload], has_pods)
        write = _write_json if output == "json" else click.echo
        Follower(client, workload, write, pod=pod, tail=tail).run()
        return
    lines = split_lines(client.stream(f"{path_of(workload)}logs/", pod=pod, tail=tail))
    if output == "json":
        print_json({"lines": [line.decode(errors="replace") for line in lines]})
        return
    for line in lines:
        sys.stdout.buffer.write(line + b"\n")


def has_pods(workload: Json) -> bool:
    return workload["status"]["phase"] not in ("PENDING", "STARTING")


def _write_json(line: bytes) -> None:
    click.echo(json.dumps({"line": line.decode(errors="replace")}))


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
    if rest:
        yield rest


class Resumption:
    """Remembers the latest lines, so that a new connection repeats none and loses none."""

    def __init__(self) -> None:
        self.since: datetime | None = None
        self._recent: deque[tuple[datetime, bytes]] = deque()
        self._untimed: set[bytes] = set()

    def fresh(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """The new lines of one connection, without their timestamps."""
        seen, floor = Counter(line for _, line in self._recent), self.since
        for line in lines:
            moment, text = _split_timestamp(line)
            if moment is None:
                if line not in self._untimed:
                    self._untimed.add(line)
                    yield line
            elif seen[line]:
                seen[line] -= 1
            elif floor is None or moment >= floor:
                self._remember(moment, line)
                yield text

    def _remember(self, moment: datetime, line: bytes) -> None:
        # Never earlier than the first line, or a new stream would print what --tail left out.
        self.since = max(self.since, moment - _OVERLAP) if self.since else moment
        self._recent.append((moment, line))
        while self._recent and self._recent[0][0] < self.since:
            self._recent.popleft()


def _split_timestamp(line: bytes) -> tuple[datetime | None, bytes]:
    stamp, _, text = line.partition(b" ")
    try:
        moment = datetime.fromisoformat(stamp.decode())
    except ValueError:
        return None, line
    return (moment, text) if moment.tzinfo else (None, line)


class Follower:
    """Streams a workload's logs until it ends, reconnecting whenever a stream closes."""

    def __init__(
        self,
        client: Client,
        workload: Json,
        write: Callable[[bytes], None],
        *,
        pod: str | None = None,
        tail: int | None = None,
    ) -> None:
        self._client = client
        self._workload = workload
        self._write = write
        self._pod = pod
        self._tail = tail
        self._resumption = Resumption()

    def run(self, ended: Event | None = None) -> None:
        """Set `ended` to cut short the pause before the last stream."""
        watch = Watch(self._client)
        failures = 0
        while True:
            # Read the phase first, so that the last stream starts after the workload's last line.
            workload = watch.refresh(self._workload)
            try:
                if has_pods(workload):
                    self._stream()
            except Unreachable as error:
                failures += 1
                if failures >= _TRIES and has_ended(workload):
                    raise
                if failures == _TRIES:
                    say(f"The logs are interrupted: {error.message}")
            else:
                failures = 0
                if has_ended(workload):
                    return
            (ended or Event()).wait(1)

    def _stream(self) -> None:
        since, started = self._resumption.since, datetime.now(UTC)
        chunks = self._client.stream(
            f"{path_of(self._workload)}logs/",
            follow=True,
            timestamps=True,
            pod=self._pod,
            tail=None if since else self._tail,
            sinceTime=since and since.isoformat(),
        )
        try:
            for line in self._resumption.fresh(split_lines(chunks)):
                self._write(line)
        except BadInput as error:
            if error.problem.get("status") != 409:  # no pod just now
                raise
        if self._tail == 0:  # with no line yet, resume from when this stream began
            self._resumption.since = self._resumption.since or started
