"""The built-in categories and fabric overrides. Admins add their own as Definition rows."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from certification.spec.category import CategorySpec
from certification.spec.template import Override
from controlplane.foundation.schema import validate


def _load(name: str) -> Any:
    return yaml.safe_load(files(__name__).joinpath(name).read_text())


@cache
def built_in_categories() -> dict[str, CategorySpec]:
    categories = (validate(CategorySpec, entry) for entry in _load("categories.yaml"))
    return {category.key: category for category in categories}


@cache
def fabric_overrides() -> list[Override]:
    return [validate(Override, entry) for entry in _load("fabrics.yaml")]


@cache
def probe_source(name: str) -> str:
    return files("certification.probes").joinpath(name).read_text()
