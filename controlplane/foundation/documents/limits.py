"""What one request may hold."""

from dataclasses import dataclass

from cellwright.common.limits import MAX_BYTES, TOO_LARGE
from controlplane.foundation.errors import FieldError, Invalid, TooLarge

MAX_DOCUMENTS = 1_000
MAX_DEPTH = 64
MAX_ALIAS_VALUES = 10_000
# Bounds memory: 8 MiB of manifests hold under half as many, and 8 MiB of `[1],` four times more.
MAX_VALUES = 1_000_000
MAX_KEY_LENGTH = 1_024  # as in YAML


class OverLimit(Invalid):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__([FieldError("", message, line)])


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TooLarge([FieldError("", TOO_LARGE)])


def check_depth(depth: int, line: int | None) -> None:
    if depth > MAX_DEPTH:
        raise OverLimit(f"Nested too deeply: the depth limit is {MAX_DEPTH}.", line)


def check_documents(count: int, line: int | None) -> None:
    if count > MAX_DOCUMENTS:
        raise OverLimit(f"Too many documents: the limit is {MAX_DOCUMENTS:,} a request.", line)


@dataclass(slots=True)
class Budget:
    """Counts across all the files of a request."""

    documents: int = 0
    values: int = 0
    alias_values: int = 0

    def spend_documents(self, count: int, line: int | None) -> None:
        self.documents += count
        check_documents(self.documents, line)

    def spend_values(self, count: int, line: int | None) -> None:
        self.values += count
        if self.values > MAX_VALUES:
            raise OverLimit(f"Too many values: the limit is {MAX_VALUES:,} a request.", line)

    def spend_alias(self, values: int, line: int) -> None:
        self.alias_values += values
        if self.alias_values > MAX_ALIAS_VALUES:
            raise OverLimit(
                f"YAML aliases expand too far: the limit is {MAX_ALIAS_VALUES:,} values a request.",
                line,
            )
