"""Picks a minimal set of victims, as kube-scheduler and Kueue do."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def minimal_victims(
    candidates: Iterable[T],
    remove: Callable[[T], object],
    restore: Callable[[T], object],
    fits: Callable[[], object],
) -> list[T] | None:
    """Remove candidates in order until the preemptor fits, then reprieve those not needed.

    Returns the victims, which are left removed. If all candidates together are not enough, it
    returns None and leaves them all removed. The preemptor must not fit to begin with.
    """
    victims = []
    for candidate in candidates:
        remove(candidate)
        victims.append(candidate)
        if fits():
            break
    else:
        return None
    for position in reversed(range(len(victims) - 1)):  # the last one was certainly needed
        restore(victims[position])
        if fits():
            del victims[position]
        else:
            remove(victims[position])
    return victims
