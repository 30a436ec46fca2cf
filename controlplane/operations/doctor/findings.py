from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from cellwright.common.text import first_few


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
    return first_few(sorted(names), 4)
