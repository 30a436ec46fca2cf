"""Kubernetes quantities as integers: CPU in thousandths, everything else in whole units."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

GIB = 2**30

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", start=1)}
_SCALES: dict[str, int | Fraction] = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 10**3),
    **_DECIMAL,
    **_BINARY,
}
_QUANTITY = re.compile(
    rf"\+?(\d{{1,20}}\.?\d{{0,20}}|\.\d{{1,20}})(?:[eE]([+-]?\d{{1,2}})|({'|'.join(_SCALES)}))?",
    re.ASCII,
)


def _exact(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a quantity; write it like 2, 500m, 512Mi or 16Gi.")
    number, exponent, suffix = match.groups()
    return Fraction(number) * Fraction(10) ** int(exponent or 0) * _SCALES.get(suffix, 1)


@lru_cache(maxsize=4096, typed=True)
def parse_amount(resource: str, quantity: str | float) -> int:
    """Parse a resource's quantity, rounding up as Kubernetes does. Raises ValueError."""
    return math.ceil(_exact(str(quantity)) * (1000 if resource == "cpu" else 1))


def parse_resources(quantities: Mapping[str, str | float]) -> dict[str, int]:
    return {name: parse_amount(name, quantity) for name, quantity in quantities.items()}


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact quantity, which `parse_amount` reads back."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and resource.startswith(("memory", "storage", "ephemeral-storage", "hugepages-")):
        for suffix, scale in [*reversed(_BINARY.items()), *reversed(_DECIMAL.items())]:
            if amount % scale == 0:
                return f"{amount // scale}{suffix}"
    return str(amount)
