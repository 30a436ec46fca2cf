"""The worked example of docs/concepts.md, from its files in examples/sharing/."""

from pathlib import Path

from scheduling.models import Claim, Preemption
from tests.scheduling.world import nodes_of

FILES = Path(__file__).parents[2] / "examples" / "sharing"


def claim(name):
    return Claim.objects.get(title__endswith=f"/{name}")


def standing():
    """Each workload's nodes and whether it is guaranteed there, or else why it waits."""
    return {
        each.title.partition("/")[2]: each.waiting["reason"]
        if each.waiting
        else ("guaranteed" if each.guaranteed else "borrowed", *nodes_of(each))
        for each in Claim.objects.all()
    }


def test_the_example_ends_each_step_as_the_page_says(world, api):
    def apply(file):
        reply = api.post("apply/", (FILES / file).read_text())
        assert reply.status_code == 201, reply.content
        world.run()

    def cancel(name):
        ended = claim(name)
        assert api.post(f"workloads/{ended.holder}/cancel/").status_code < 300
        world.finish(ended)
        world.run()

    world.add_nodes(4, per_rack=4)
    apply("queues.yaml")
    for queue in ("research", "vision"):
        assert [cell["level"] for cell in api.items(f"queues/{queue}/cells/")] == ["node", "node"]

    apply("train.yaml")
    train = {"train": ("guaranteed", "n0", "n1")}
    assert standing() == train

    apply("sweep.yaml")
    assert standing() == {**train, "sweep": ("borrowed", "n2", "n3")}

    apply("detect.yaml")
    assert world.stop_victims() == [claim("sweep")]
    world.run()
    assert standing() == {**train, "sweep": "QuotaInUse", "detect": ("guaranteed", "n2")}

    cancel("detect")
    assert standing() == {**train, "sweep": ("borrowed", "n2", "n3")}

    cancel("train")
    sweep = {"sweep": ("guaranteed", "n2", "n3")}
    assert standing() == sweep
    assert claim("sweep").placements == 2, "it became guaranteed without a restart"

    apply("segment.yaml")
    assert standing() == {**sweep, "segment": ("guaranteed", "n0", "n1")}
    assert [each.reason for each in Preemption.objects.all()] == ["Borrowed"]
