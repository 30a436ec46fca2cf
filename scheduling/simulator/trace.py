"""The simulator's two inputs: a trace of jobs, and each queue's quota."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from cellwright.common.text import did_you_mean
from controlplane.foundation.errors import FieldError, Invalid
from scheduling.simulator.tables import Parsers, read_table

_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
# Thousands separators that are unambiguous: spaces, apostrophes, repeated, or before decimals.
_GROUPED = re.compile(
    r"(?P<whole>\d{1,3}(?P<mark>[ \xa0\u202f'’.,])\d{3}((?P=mark)\d{3})*)"
    r"((?!(?P=mark))[.,](?P<part>\d+))?",
    re.ASCII,
)
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")
_MAX_SECONDS = 1e11  # a time in milliseconds is larger
_MAX_GPUS = 1_000_000
# Dates that can be read only one way: 2030/1/31 and 31.1.2030.
_DATES = (
    re.compile(r"(?P<year>\d{4})/(?P<month>\d\d?)/(?P<day>\d\d?)"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})"),
)
_SPREADSHEET_DAYS = (36_526, 54_789)  # the years 2000 to 2049, as spreadsheets count


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    queue: str
    gpus: int
    submit: float
    duration: float


@dataclass(frozen=True, slots=True)
class Trace:
    jobs: list[Job]  # in order of submission
    without_gpus: int = 0  # jobs that were left out


def read_quotas(content: bytes) -> dict[str, int]:
    """GPUs by queue, in the file's order. Raises Invalid."""
    rows = read_table(content, {"vc": str, "gpus": _gpus})
    *others, (_, (last_name, last_gpus)) = rows
    is_sum = last_gpus == sum(gpus for _, (_, gpus) in others)
    if is_sum and last_name.lower().rstrip(":") in ("total", "sum", "grand total"):
        rows = others
    errors = list(_repeats("vc", [(line, name) for line, (name, _) in rows]))
    quotas = {name: gpus for _, (name, gpus) in rows}
    if not 0 < sum(quotas.values()) <= _MAX_GPUS:
        errors.append(FieldError("gpus", f"The queues must have 1 to {_MAX_GPUS:,} GPUs in all."))
    if errors:
        raise Invalid(errors)
    return quotas


def read_trace(content: bytes, quotas: Mapping[str, int]) -> Trace:
    """Raises Invalid, also for a job whose queue is not among `quotas`."""
    columns: Parsers = {
        "job_id": str,
        "vc": str,
        "gpu_num": _gpus,
        "submit_time": _time,
        "duration": _seconds,
    }
    rows = [(line, Job(*values)) for line, values in read_table(content, columns)]
    with_gpus = [(line, job) for line, job in rows if job.gpus]
    errors = list(_repeats("job_id", [(line, job.id) for line, job in rows]))[:50]
    unknown = {job.queue: line for line, job in reversed(with_gpus) if job.queue not in quotas}
    for queue, line in sorted(unknown.items(), key=lambda each: each[1])[:50]:
        message = f"{queue!r} is not in the queues file.{did_you_mean(queue, quotas)}"
        errors.append(FieldError("vc", message, line))
    if _are_day_numbers([job.submit for _, job in rows]):
        message = (
            "These look like a spreadsheet's day numbers; format them like 2030-01-31 12:00:00. "
            "If they are seconds, count them from the first."
        )
        errors.append(FieldError("submit_time", message, rows[0][0]))
    if not with_gpus:
        errors.append(FieldError("gpu_num", "No job asks for a GPU."))
    if errors:
        raise Invalid(errors)
    jobs = sorted((job for _, job in with_gpus), key=lambda job: job.submit)
    return Trace(jobs, without_gpus=len(rows) - len(jobs))


def _repeats(column: str, values: list[tuple[int, str]]) -> Iterator[FieldError]:
    first_lines: dict[str, int] = {}
    for line, value in values:
        if (first := first_lines.setdefault(value, line)) != line:
            yield FieldError(column, f"{value!r} was already given on line {first}.", line)


def _number(text: str) -> float:
    if _AMBIGUOUS.fullmatch(text):
        whole, part = text.split(",")
        raise ValueError(f"{text!r} is ambiguous; write {whole}{part} or {whole}.{part}.")
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return float(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['part'] or 0}")
    raise ValueError(f"Must be a number of 0 or more, not {text[:40]!r}.")


def _gpus(text: str) -> int:
    number = _number(text)
    if not number.is_integer() or number > _MAX_GPUS:
        raise ValueError(f"Must be a whole number up to {_MAX_GPUS:,}, not {text[:40]!r}.")
    return int(number)


def _seconds(text: str) -> float:
    number = _number(text)
    if number > _MAX_SECONDS:
        raise ValueError(f"{text[:40]} is too large for seconds; is it in milliseconds?")
    return number


def _time(text: str) -> float:
    """Parses seconds from any origin, or a date and time, which becomes seconds since 1970."""
    if not re.match(r"\d+[-/]\d+[-/]|\d+\.\d+\.\d{4}", text):
        return _seconds(text)
    try:
        moment = datetime.fromisoformat(_with_iso_date(text))
    except ValueError:
        raise ValueError(
            f"Must be seconds or like 2030-01-31 12:00:00, not {text[:40]!r}."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _with_iso_date(text: str) -> str:
    for pattern in _DATES:
        if date := pattern.match(text):
            return f"{date['year']}-{date['month']:0>2}-{date['day']:0>2}{text[date.end() :]}"
    return text


def _are_day_numbers(times: list[float]) -> bool:
    """Whether these are spreadsheet dates saved as day numbers, which would be read as seconds."""
    first, last = min(times), max(times)
    in_range = _SPREADSHEET_DAYS[0] <= first and last < _SPREADSHEET_DAYS[1]
    return in_range and last - first < 1000 and not all(each.is_integer() for each in times)
