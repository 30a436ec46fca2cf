from scheduling.models import Change, Claim, Preemption, Queue
from scheduling.previews import preview_claim
from tests.scheduling.world import demand, fresh, nodes_of


def test_a_preview_foretells_the_placement_and_books_nothing(world):
    world.add_nodes(3)
    world.submit(gpus=4)
    world.run()
    outlook = preview_claim(Queue.objects.get(), demand(8, pods=2))
    assert (outlook.starts, outlook.guaranteed, outlook.victims) == (True, True, [])
    assert Claim.objects.count() == 1 and not Change.objects.exists()

    gang = world.submit(gpus=8, pods=2)
    world.run()
    assert [place["node"] for place in outlook.placement] == nodes_of(gang)


def test_a_preview_names_the_victims_or_the_reason_to_wait(world):
    world.add_nodes(1)
    owner = world.queue("a", 8)
    borrower = world.submit(gpus=8)
    world.run()

    (victim,) = preview_claim(owner, demand(8)).victims
    assert (victim.holder, victim.title) == (str(borrower.holder), borrower.title)
    refused = preview_claim(Queue.objects.get(name="default"), demand(8))
    assert not refused.starts and refused.waiting["position"] == 1
    assert fresh(borrower).state == Claim.State.PLACED and not Preemption.objects.exists()


def test_a_preview_behind_a_long_queue_gives_its_true_position(world):
    world.add_nodes(1)
    for _ in range(120):
        world.submit(gpus=8)
    world.run()
    outlook = preview_claim(Queue.objects.get(), demand(8))
    assert (outlook.starts, outlook.waiting["position"]) == (False, 120)


def test_a_quota_preview_shows_its_cells_what_is_left_and_who_turns_borrower(world, api):
    def preview(name, gpus):
        body = {"spec": {"quota": [{"gpus": gpus}]}}
        return api.post(f"queues/{name}/preview/", body).json()

    world.add_nodes(4)
    world.queue("a", 16)
    claims = [world.submit("a", gpus=8, priority=priority) for priority in (0, 5)]
    world.run()

    lowered = preview("a", 8)
    assert [(cell["level"], cell["gpus"]) for cell in lowered["cells"]] == [("node", 8)]
    assert (lowered["errors"], lowered["leftGpus"]) == ([], {"h100": 24})
    assert [each["uid"] for each in lowered["newBorrowers"]] == [str(claims[0].holder)]
    assert "16" in preview("new", 17)["errors"][0]["message"]
    assert world.status("a")["quotaGpus"] == 16 and Queue.objects.count() == 2
