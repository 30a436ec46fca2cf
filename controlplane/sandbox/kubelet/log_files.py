"""Containers' logs on disk. Each line starts with its time, as `timestamps=true` serves it."""

from datetime import UTC, datetime
from pathlib import Path

STAMP_BYTES = len("2026-01-01T00:00:00.000000000Z ")
MAX_BYTES = 64 * 2**20  # an endless loop of `echo` must not fill the disk


def stamp(seconds: float) -> bytes:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()


class LogWriter:
    """Appends to a log. Skips as many lines as it already has, so a script can be replayed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        written = read_from(path, 0)
        self._skip = written.count(b"\n")
        self._size = len(written)

    def write(self, text: str, at: float) -> None:
        lines = text.encode(errors="replace").removesuffix(b"\n").split(b"\n")
        lines, self._skip = lines[self._skip :], max(self._skip - len(lines), 0)
        if lines and self._size < MAX_BYTES:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                self._size += file.write(b"".join(stamp(at) + line + b"\n" for line in lines))


def read_from(path: Path, offset: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()
    except FileNotFoundError:
        return b""
