from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

_MAX_NAMES = 4


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"  # work runs, but some feature does not
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    message: str
    remedy: str | None = None


def some(names: Collection[str]) -> str:
    first, more = sorted(names)[:_MAX_NAMES], len(names) - _MAX_NAMES
    return ", ".join(first) + (f" and {more} more" if more > 0 else "")
