"""Formats numbers, lists and durations for the messages that users read."""

from collections.abc import Iterable


def count_of(count: float, noun: str) -> str:
    number = f"{count:,.2f}".rstrip("0").rstrip(".")
    return f"{number} {noun}" if count == 1 else f"{number} {noun}s"


def are(count: int) -> str:
    return {0: "none are", 1: "1 is"}.get(count, f"{count:,} are")


def listed(names: Iterable[str], most: int = 6) -> str:
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def amount_of(resource: str, amount: float) -> str:
    if resource == "cpu":
        return count_of(amount / 1000, "CPU")
    if resource == "gpus":
        return count_of(amount, "GPU")
    if resource == "pods":
        return count_of(amount, "pod slot")
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        unit, size = ("GiB", 2**30) if amount >= 2**30 else ("MiB", 2**20)
        return f"{round(amount / size, 1):,g} {unit} of {resource}"
    return f"{amount:,} of {resource}"


def span_of(seconds: float) -> str:
    minutes, second = divmod(max(round(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    parts = [(hours, "h"), (minute, "m"), (0 if hours else second, "s")]
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"
