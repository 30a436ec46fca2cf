"""The drivers: each says how one kind of object is started, stopped and judged finished.

A module here that defines an `OwnedDriver` is found by itself. Kueue's driver and those of adopted
work need facts about each workload, so the reconciler builds them.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workloads.lifecycle.owned import OwnedDriver
    from workloads.spec import Manifest


@cache
def owned_drivers() -> Mapping[str, "OwnedDriver"]:
    """The drivers of the objects that Cellwright creates, by kind, with custom resources first."""
    # Loaded on first use, because the drivers import the code that looks them up.
    modules = [import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
    found: list[Any] = [
        driver()
        for module in modules
        for _, driver in inspect.getmembers(module, inspect.isclass)
        if driver.__module__ == module.__name__ and hasattr(driver, "kind")
    ]
    return {each.kind: each for each in sorted(found, key=lambda each: not each.operator)}


def driver_for(manifest: "Manifest") -> "OwnedDriver":
    return next(each for each in owned_drivers().values() if each.selects(manifest))


def custom_resources(*, with_children: bool = False) -> set[tuple[str, str]]:
    """The apiVersion and kind of each, and optionally of the objects that their operators make."""
    return {
        (driver.api_version, kind)
        for driver in owned_drivers().values()
        if driver.operator
        for kind in (driver.kind, *(driver.operator.child_kinds if with_children else ()))
    }
