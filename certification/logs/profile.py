"""Log profiles: how to find steps, checkpoints and bandwidth in a program's output."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal, Self

import re2
from pydantic import Field, model_validator

from certification.logs.lines import to_number
from controlplane.foundation.schema import Choice, Schema

Captures = dict[str, str | None]

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_LAYOUT_PARTS = {
    "2006": "%Y",
    "Z07:00": "%z",
    "-07:00": "%z",
    "Z0700": "%z",
    "-0700": "%z",
    "January": "%B",
    "Jan": "%b",
    "Mon": "%a",
    "MST": "%Z",
    "PM": "%p",
    "01": "%m",
    "02": "%d",
    "_2": "%d",
    "03": "%I",
    "04": "%M",
    "05": "%S",
    "06": "%y",
    "15": "%H",
}
_LAYOUT_PART = re.compile("|".join(_LAYOUT_PARTS))
_FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)")
# Each pattern needs one capture from each of these sets.
_REQUIRED_CAPTURES: dict[str, list[tuple[str, ...]]] = {
    "training_step": [("globalStep", "iteration")],
    "checkpoint_done": [("step",)],
    "bandwidth_result": [("size",), ("algBW",), ("busBW",)],
    "network_transport": [("transport",)],
}


@lru_cache(maxsize=256)
def _compile(regex: str) -> Any:
    # RE2 runs in linear time, so no pattern can hang a worker.
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(regex, options)
    except re2.error as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"The regex is not valid RE2: {cause}.") from None


class Pattern(Schema):
    regex: str = Field(min_length=1, max_length=2000)
    example: str | None = Field(None, max_length=4000)
    units: dict[Literal["stepTiming", "elapsedTime", "saveDuration"], Literal["s", "ms", "us"]] = {}

    @model_validator(mode="after")
    def _matches_its_example(self) -> Self:
        _compile(self.regex)
        if self.example is not None and self.search(self.example) is None:
            raise ValueError("The regex does not match its own example.")
        return self

    def search(self, text: str) -> Captures | None:
        """The named captures, with durations in seconds."""
        match = _compile(self.regex).search(text)
        if match is None:
            return None
        captures: Captures = match.groupdict()
        for name, unit in self.units.items():
            if (amount := to_number(captures.get(name))) is not None:
                captures[name] = repr(amount * _SECONDS[unit])
        return captures


class Patterns(Schema):
    """Whatever is left out is read as Megatron-LM, NeMo and nccl-tests write it."""

    training_step: Pattern | None = None
    checkpoint_save: Pattern | None = None
    checkpoint_done: Pattern | None = None
    checkpoint_restore: Pattern | None = None
    checkpoint_loaded: Pattern | None = None
    application_start: Pattern | None = None
    warmup_step: Pattern | None = None
    bandwidth_result: Pattern | None = None
    network_transport: Pattern | None = None

    @model_validator(mode="after")
    def _capture_what_is_read(self) -> Self:
        for field, needs in _REQUIRED_CAPTURES.items():
            if (pattern := getattr(self, field)) is None:
                continue
            for names in needs:
                if not _compile(pattern.regex).groupindex.keys() & set(names):
                    alias = type(self).model_fields[field].alias
                    raise ValueError(f"{alias} needs a capture named {' or '.join(names)}.")
        return self


class Timestamp(Schema):
    layout: str = Field(min_length=1, max_length=100)

    def parse(self, text: str) -> float | None:
        """Parse a time with a Go time layout. A time without a zone is UTC."""
        layout = _FRACTION.sub("", self.layout.replace("%", "%%"))
        directives = _LAYOUT_PART.sub(lambda part: _LAYOUT_PARTS[part[0]], layout)
        try:
            moment = datetime.strptime(_FRACTION.sub("", text), directives)  # noqa: DTZ007
        except (ValueError, re.error):
            return None
        fraction = _FRACTION.search(text)
        whole = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        return whole + (float(f"0.{fraction[1]}") if fraction else 0.0)


class Workers(Choice):
    SINGLE = "Single"
    MULTI = "Multi"


class End(Choice):
    FIRST = "first"
    LAST = "last"


class WorkerStrategy(Schema):
    type: Workers = Workers.SINGLE
    lifecycle_pod: End = End.FIRST
    training_step_pod: End = End.LAST
    # Accepted for NVIDIA's manifests. Every value means the first pod, which is MPI's launcher.
    replicated_job_name: Literal["launcher", "trainer", "node"] | None = None


class LogProfileSpec(Schema):
    timestamp: Timestamp | None = None
    patterns: Patterns = Patterns()
    worker_strategy: WorkerStrategy = WorkerStrategy()
    container_name: str | None = None
    warmup_steps: int = Field(0, ge=0)
    log_interval: int = Field(1, ge=1)


_FIRST_AND_LAST_POD = WorkerStrategy(type=Workers.MULTI)
BUILT_IN_PROFILES = {
    "megatron-training": LogProfileSpec(
        warmup_steps=10, log_interval=10, worker_strategy=_FIRST_AND_LAST_POD
    ),
    "megatron-bridge": LogProfileSpec(warmup_steps=5, worker_strategy=_FIRST_AND_LAST_POD),
    "nccl-bandwidth": LogProfileSpec(),
    "nccl-loopback": LogProfileSpec(),
}
