"""Durations as Go and Kubernetes write them, and times in RFC 3339."""

import re
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta

import durationpy

# Go's units, and days. durationpy alone would read a slip such as 5mm as five months.
_DURATION = re.compile(r"0|(\d+(\.\d+)?(ns|us|µs|ms|s|m|h|d))+", re.ASCII)
_LONGEST = timedelta(days=36500)


def parse_duration(text: str) -> timedelta:
    """Raises ValueError for anything but a duration of zero or more."""
    spelling = text.replace(" ", "").strip()
    if len(spelling) > 64 or not _DURATION.fullmatch(spelling):
        raise ValueError(f"{text[:64]!r} is not a duration; write it like 90s, 10m or 1h30m.")
    try:
        duration: timedelta = durationpy.from_str(spelling)
    except (ValueError, OverflowError):
        duration = timedelta.max
    if duration > _LONGEST:
        raise ValueError(f"{text!r} is out of range; a duration is from 0s to 100 years.")
    return duration


def format_duration(duration: timedelta) -> str:
    text: str = durationpy.to_str(duration)
    return "0s" if text == "0" else text


def check_time(moment: datetime) -> datetime:
    """Return the time in UTC, since PostgreSQL refuses offsets of 16 hours or more.

    Raises ValueError for the first and the last year, which in UTC can leave the calendar.
    """
    if moment.year in (MINYEAR, MAXYEAR):
        raise ValueError(f"Must be in the years {MINYEAR + 1} to {MAXYEAR - 1}.")
    return moment.astimezone(UTC)


def format_time(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    # Not strftime, which writes a year below 1000 without its leading zero.
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
