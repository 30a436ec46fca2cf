"""One module for each group of routes: its docstring, its objects, and its `OPERATIONS`."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

_FIRST = ("workloads", "queues", "nodes", "usage", "certification", "catalogue")


def import_areas() -> dict[str, ModuleType]:
    """By name, in the order of the page."""
    names = dict.fromkeys([*_FIRST, *(each.name for each in iter_modules(__path__))])
    return {name: import_module(f"{__name__}.{name}") for name in names}
