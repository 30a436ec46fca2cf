"""Keeping Python's cycle collector from walking, again and again, objects that will stay."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 20_000  # between collections; by default a batch is walked while it is built


def settle_heap() -> None:
    """Call once a long-lived process has made its imports, and before it forks.

    They are then never walked again: that took 100 ms at a time, and unshared a fork's pages.
    """
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and little garbage with loops in it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
