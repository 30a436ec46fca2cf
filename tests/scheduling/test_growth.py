import pytest

from scheduling.claims import update_claim
from scheduling.growth import one_more_pod
from tests.scheduling.world import fresh, nodes_of


@pytest.mark.parametrize("level", ["rack", "example.com/rack"])
def test_a_further_pod_stays_in_its_gangs_rack_and_on_its_model(world, level):
    world.add_nodes(2)
    world.add_nodes(1, model="l4", per_rack=3)
    world.add_nodes(1)
    gang = world.submit(gpus=8, pods=2, required_level=level)
    world.run()
    further = world.submit()
    update_claim(further, one_more_pod(gang.spec, fresh(gang).slots[0]))
    world.run()
    assert nodes_of(further) == []
    world.add_nodes(1, per_rack=5)
    world.run()
    assert nodes_of(further) == ["n4"]
