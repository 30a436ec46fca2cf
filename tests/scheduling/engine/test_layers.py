"""The engine's import structure. Unlike .importlinter, this counts type-only imports."""

from graphlib import TopologicalSorter

import grimp
import pytest

ENGINE = "scheduling.engine"
LAYERS = ["engine", "cycle", "reasons", "placement", "state", "quotas", "hardware"]
BASE = ["specs", "results", "codec", "text"]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("scheduling", exclude_type_checking_imports=False, cache_dir=None)


def test_each_part_imports_only_those_below_it(graph):
    assert graph.find_children(ENGINE) == {f"{ENGINE}.{name}" for name in LAYERS + BASE}
    layers = [*LAYERS, grimp.Layer(*BASE)]
    assert not graph.find_illegal_dependencies_for_layers(layers, containers={ENGINE})


def test_no_modules_import_each_other_in_a_cycle(graph):
    modules = {ENGINE, *graph.find_descendants(ENGINE)}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules  # or it raises CycleError
