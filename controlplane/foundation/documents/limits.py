"""Limits on the documents of one request, which bound the time and memory of reading it."""

import time
from dataclasses import dataclass, field

from cellwright.common.limits import MAX_BYTES, TOO_LARGE
from controlplane.foundation.errors import FieldError, Invalid, TooLarge

MAX_DOCUMENTS = 1_000
MAX_DEPTH = 64
MAX_ALIAS_VALUES = 10_000
# 8 MiB of real manifests hold under half as many, but 8 MiB of `[1],` four times more.
MAX_VALUES = 1_000_000
MAX_KEY_LENGTH = 1_024  # as in YAML
# Processor time, so that load on the machine does not count. 8 MiB of manifests take 4 to 8.
MAX_PARSE_SECONDS = 20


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
    """What a request has used of its limits, across all its files."""

    documents: int = 0
    values: int = 0
    alias_values: int = 0
    deadline: float = field(default_factory=lambda: time.thread_time() + MAX_PARSE_SECONDS)

    def check_time(self) -> None:
        if time.thread_time() > self.deadline:
            limit = f"{MAX_PARSE_SECONDS} seconds of processor time a request"
            raise OverLimit(f"Too slow to parse: the limit is {limit}.")

    def spend_document(self, line: int) -> None:
        self.documents += 1
        check_documents(self.documents, line)

    def spend_values(self, count: int, line: int) -> None:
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
