"""Tunes Python's garbage collector, so that it does not keep scanning long-lived objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 20_000  # allocations between collections; the default is less than one batch


def settle_heap() -> None:
    """Exclude existing objects from collection. Call it after imports and before forking.

    Scanning them takes 100 ms each time, and breaks copy-on-write sharing with forks.
    """
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Disable collection, for work that allocates many objects and few reference cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
