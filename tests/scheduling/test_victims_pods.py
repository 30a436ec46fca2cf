"""A victim's pod that the watcher still shows after its claim has been given up."""

from controlplane.cluster import labels
from scheduling.claims import requeue_claim
from scheduling.models import Claim, Preemption
from tests.scheduling.world import fresh


def test_its_gpus_stay_held_for_the_preemptor(world):
    world.add_nodes(1)
    world.queue("owner", 8)
    slow, quick = (world.submit(gpus=4) for _ in range(2))
    world.run()
    pod = world.add_pod("n0", 4, workload_uid=slow.holder, labels={labels.POD_SET: "worker"})
    owner = world.submit("owner", gpus=8)
    world.run()

    for victim in (slow, quick):
        requeue_claim(fresh(victim))
    world.run()
    assert [fresh(each).state for each in (owner, slow, quick)] == [Claim.State.WAITING] * 3

    world.remove_pod(pod)
    world.run()
    assert (fresh(owner).state, Preemption.objects.count()) == (Claim.State.PLACED, 2)
