"""Merges several pods' logs into one stream of lines."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from controlplane.cluster.kube.errors import ClusterError
from controlplane.cluster.kube.transport import Stream
from controlplane.foundation.errors import Unavailable

# A followed log occupies a web thread, so cap their number and duration. Clients reconnect.
MAX_FOLLOWERS = 12
FOLLOW_SECONDS = 300
_RECHECK_SECONDS = 2
_MAX_LINE_BYTES = 2**20  # a progress bar may never end its line

_followers = threading.BoundedSemaphore(MAX_FOLLOWERS)


@dataclass(frozen=True, slots=True)
class Source:
    label: str  # put in front of each line, unless empty
    chunks: Iterator[bytes]


class Merged(Iterator[bytes]):
    """Yields the logs one pod after another or, when following, interleaved as they arrive.

    An iterator and not a generator, so that `close` works even if it was never read.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        follow: bool,
        timestamps: bool,
        may_read: Callable[[], bool],
    ) -> None:
        self._may_read, self._checked_at = may_read, time.monotonic()
        self._streams = [each.chunks for each in sources if isinstance(each.chunks, Stream)]
        self._closed = threading.Event()
        self._following = follow and _followers.acquire(blocking=False)
        if follow and not self._following:
            self.close()
            raise Unavailable("Too many logs are being followed; try again, or do not follow.")
        logs = [_labelled(source, timestamps) for source in sources]
        self._chunks = self._interleave(logs) if follow else (c for log in logs for c in log)

    def __next__(self) -> bytes:
        return next(self._chunks)

    def close(self) -> None:
        self._closed.set()
        for stream in self._streams:
            stream.close()
        if self._following:
            self._following = False
            _followers.release()

    def _interleave(self, logs: Sequence[Iterator[bytes]]) -> Iterator[bytes]:
        arrivals: queue.Queue[bytes | None] = queue.Queue(maxsize=64)
        for log in logs:
            threading.Thread(target=self._relay, args=(log, arrivals), daemon=True).start()
        deadline, unfinished = time.monotonic() + FOLLOW_SECONDS, len(logs)
        while unfinished and (left := deadline - time.monotonic()) > 0:
            try:
                chunk = arrivals.get(timeout=min(left, _RECHECK_SECONDS))
            except queue.Empty:
                chunk = b""
            if not self._is_still_allowed():
                return
            if chunk is None:
                unfinished -= 1
            elif chunk:
                yield chunk

    def _is_still_allowed(self) -> bool:
        if time.monotonic() - self._checked_at < _RECHECK_SECONDS:
            return True
        self._checked_at = time.monotonic()
        return self._may_read()

    def _relay(self, log: Iterator[bytes], arrivals: "queue.Queue[bytes | None]") -> None:
        while not self._closed.is_set():
            chunk = next(log, None)
            while not self._closed.is_set():
                with suppress(queue.Full):
                    arrivals.put(chunk, timeout=1)
                    break
            if chunk is None:
                return


def _labelled(source: Source, timestamps: bool) -> Iterator[bytes]:
    """Yield non-empty, labelled chunks. An error just ends them: the response has started."""
    with suppress(ClusterError):
        if not source.label:
            yield from filter(None, source.chunks)
            return
        label, rest = f"[{source.label}] ".encode(), b""
        for chunk in source.chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            if len(rest) > _MAX_LINE_BYTES:
                lines, rest = [*lines, rest], b""
            if lines:
                yield b"".join(_with_label(line, label, timestamps) for line in lines)
        if rest:
            yield _with_label(rest, label, timestamps)


def _with_label(line: bytes, label: bytes, timestamps: bool) -> bytes:
    start = line.find(b" ") + 1 if timestamps else 0
    return b"%s%s%s\n" % (line[:start], label, line[start:])
